package main

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"math/rand/v2"
)

func fail(format string, args ...any) {
	panic(version() + ": " + fmt.Sprintf(format, args...))
}

func check(err error) {
	if err != nil {
		fail("unexpected error: %v", err)
	}
}

func must[T any](v T, err error) T {
	check(err)
	return v
}

func errorIs(err, want error) {
	if !errors.Is(err, want) {
		fail("got error %v, want %v", err, want)
	}
}

func equal[T comparable](what string, got, want T) {
	if got != want {
		fail("%s: got %v, want %v", what, got, want)
	}
}

func sameBytes(what string, got, want []byte) {
	if bytes.Equal(got, want) {
		return
	}
	equal("the length of "+what, len(got), len(want))
	for i := range want {
		if got[i] != want[i] {
			fail("byte %d of %d in %s: got %#x, want %#x", i, len(want), what, got[i], want[i])
		}
	}
}

// pattern returns n bytes that differ with the seed and with n, and that both ends can compute.
func pattern(seed uint64, n int) []byte {
	b, source := make([]byte, 0, n+7), rand.NewPCG(seed, uint64(n))
	for len(b) < n {
		b = binary.LittleEndian.AppendUint64(b, source.Uint64())
	}
	return b[:n]
}
