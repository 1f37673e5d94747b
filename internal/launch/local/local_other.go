//go:build !linux

package local

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
)

var errNotLinux = fmt.Errorf("%w: starting ranks needs Linux", errors.ErrUnsupported)

// Launch needs Linux.
func Launch(context.Context, Job, *os.File, io.Writer, io.Writer) (status int, err error) {
	return 0, errNotLinux
}

// Supervise needs Linux.
func Supervise() error { return errNotLinux }
