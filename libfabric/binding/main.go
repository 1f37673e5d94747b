//go:build linux && libfabric

// Command binding is libweft-go.so, the part of the libfabric provider that is in Go. It converts between libfabric's C types and
// those of package provider, and is the project's only cgo. build.sh builds it.
//
// The exported functions have the types of the entries in libfabric's tables, and C's names.
package main

// #cgo CFLAGS: -Wall -Wextra -Wno-unused-parameter
// #cgo LDFLAGS: -lfabric
// #include "binding.h"
import "C"

import (
	"runtime"
	"unsafe"

	"github.com/weft/weft"
	"github.com/weft/weft/libfabric/internal/provider"
)

func main() {}

// These fail to compile if C and Go disagree.
var (
	_ = [1]struct{}{}[C.WEFT_INJECT_SIZE-weft.EagerSize]
	_ = [1]struct{}{}[C.WEFT_TAG_BITS-provider.TagBits]
	_ = [1]struct{}{}[C.WEFT_USE_DEFAULTS-provider.UseDefaults]
	_ = [1]struct{}{}[C.WEFT_SILENT-provider.Silent]
	_ = [1]struct{}{}[unsafe.Sizeof(C.struct_iovec{})-unsafe.Sizeof(C.struct_fi_ioc{})]
)

// weft_init returns once Go's runtime has started. A rank that is bound to one core would get one P, and its own polling would
// then keep the goroutines that dial from running.
//
//export weft_init
func weft_init() {
	const least = 2
	if runtime.GOMAXPROCS(0) < least {
		runtime.GOMAXPROCS(least)
	}
}
