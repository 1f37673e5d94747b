//go:build !linux

package sys

import "errors"

// YieldCPU does nothing here.
func YieldCPU() {}

// LeaveCPU does nothing here.
func LeaveCPU() {}

// MaxDescriptors returns 0: the limit is unknown here.
func MaxDescriptors() uint64 { return 0 }

// MaxMappings returns 0: the limit is unknown here.
func MaxMappings() uint64 { return 0 }

// PinThread fails.
func PinThread(int) error { return errors.ErrUnsupported }
