//go:build !linux

package perf

import "errors"

// PinThread fails.
func PinThread(int) error { return errors.ErrUnsupported }
