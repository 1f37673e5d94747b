//go:build !purego && !race

package reduce

// Every arm64 processor that Go supports has NEON. It has no multiplication of 64-bit integers.
func vectorKernels() table { return commonKernels() }
