//go:build !linux

package connect

import (
	"errors"
	"fmt"
	"net"
)

var errCannotInherit = fmt.Errorf("%w: inherited sockets need Linux", errors.ErrUnsupported)

func listeningAddr(int) (net.Addr, error) { return nil, errCannotInherit }

func adopt(int) (net.Listener, error) { return nil, errCannotInherit }
