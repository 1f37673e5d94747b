// Package ibv is the part of libibverbs that reliable connections need, for Linux on amd64 and arm64.
// It loads the library at run time, without cgo, and keeps to itself all that is unsafe about that.
//
// A program that imports it is linked dynamically against libc. It needs libibverbs only once it calls Ports or Open.
package ibv
