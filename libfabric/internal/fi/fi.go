// Package fi has libfabric's constants, so that the provider's logic needs neither cgo nor libfabric's headers.
package fi

import "strconv"

//go:generate sh -c "go tool cgo -godefs -objdir ${DOLLAR}(mktemp -d) defs.go | sed 2d | gofmt >constants.go"

// An Errno is one of libfabric's error numbers. Those below 256 are the system's.
type Errno int

func (e Errno) Error() string { return "libfabric error " + strconv.Itoa(int(e)) }
