//go:build !linux

package mad

import (
	"errors"
	"fmt"
)

var errNotLinux = fmt.Errorf("%w: management datagrams need Linux", errors.ErrUnsupported)

type dataSocket struct{}

func bindData(string) (*dataSocket, error) { return nil, errNotLinux }

func (*dataSocket) connect(string) error     { return errNotLinux }
func (*dataSocket) write([]byte) error       { return errNotLinux }
func (*dataSocket) read([]byte) (int, error) { return 0, errNotLinux }
func (*dataSocket) close()                   {}

func openDevice(string) (deviceFile, error) { return nil, errNotLinux }
