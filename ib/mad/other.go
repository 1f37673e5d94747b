//go:build !linux

package mad

import (
	"errors"
	"fmt"
	"net"
	"os"
)

var errNotLinux = fmt.Errorf("%w: management datagrams need Linux", errors.ErrUnsupported)

type lossyWriter struct{}

func connectTo(*net.UnixConn, *net.UnixAddr) (*lossyWriter, error) { return nil, errNotLinux }

func (*lossyWriter) write([]byte) error { return errNotLinux }

func registerAgent(*os.File, []byte) error { return errNotLinux }
