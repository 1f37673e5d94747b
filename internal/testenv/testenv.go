// Package testenv is what the tests share: real processes, patience, and the rule for skipping.
package testenv

import (
	"encoding/binary"
	"errors"
	"flag"
	"math/rand/v2"
	"net"
	"strconv"
	"strings"
	"testing"
	"time"
	"unicode/utf8"
)

// Patience is how long a test waits for something that must happen. It only turns a hang into a failure.
const Patience = 60 * time.Second

// Eventually waits until holds is true, for things that offer no event.
func Eventually(tb testing.TB, what string, holds func() bool) {
	tb.Helper()
	for deadline := time.Now().Add(Patience); !holds(); time.Sleep(200 * time.Microsecond) {
		if time.Now().After(deadline) {
			tb.Fatalf("gave up waiting until %s", what)
		}
	}
}

// Await returns the next value of c.
func Await[T any](tb testing.TB, c <-chan T) (v T) {
	tb.Helper()
	select {
	case v = <-c:
	case <-time.After(Patience):
		tb.Fatal("gave up waiting on a channel")
	}
	return v
}

// Go runs f on a goroutine, and returns the channel for its result.
func Go(f func() error) <-chan error {
	result := make(chan error, 1)
	go func() { result <- f() }()
	return result
}

// HasIPv6 reports whether loopback has it.
func HasIPv6() bool {
	l, err := net.Listen("tcp", "[::1]:0")
	return err == nil && l.Close() == nil
}

// NoError ends the test if there is an error.
func NoError(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatalf("unexpected error: %v", err)
	}
}

// ErrorIs ends the test unless err is, or wraps, want.
func ErrorIs(tb testing.TB, err, want error) {
	tb.Helper()
	if !errors.Is(err, want) {
		tb.Fatalf("got error %v, want %v", err, want)
	}
}

// ErrorSays ends the test unless there is an error whose text has all these parts.
func ErrorSays(tb testing.TB, err error, parts ...string) {
	tb.Helper()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) {
			tb.Fatalf("got error %v, want one that says %q", err, part)
		}
	}
}

// Equal ends the test unless got is want.
func Equal[T comparable](tb testing.TB, what string, got, want T) {
	tb.Helper()
	if got != want {
		tb.Fatalf("%s: got %v, want %v", what, got, want)
	}
}

// Harmless ends the test unless text is fit for a terminal.
func Harmless(tb testing.TB, text string) {
	tb.Helper()
	harmful := func(r rune) bool { return !strconv.IsPrint(r) && r != '\n' && r != '\t' }
	if !utf8.ValidString(text) || strings.ContainsFunc(text, harmful) {
		tb.Fatalf("not fit for a terminal: %q", text)
	}
}

// Must returns v, and panics if there is an error. It is for setting up, in tests and in their processes.
func Must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// Pattern returns n bytes that differ with the seed and all along their length. Nobody else has them yet, and watching
// each store would be most of what some tests cost.
//
//go:norace
func Pattern(seed uint64, n int) []byte {
	b, x := make([]byte, n+7), rand.NewPCG(seed, seed).Uint64()|1
	for at := 0; at < n; at += 8 {
		x ^= x << 13 // xorshift
		x ^= x >> 7
		x ^= x << 17
		binary.LittleEndian.PutUint64(b[at:], x)
	}
	return b[:n:n]
}

// Seed makes property tests the same in every run, unless -rapid.seed says otherwise. TestMain calls it.
func Seed() { _ = flag.Set("rapid.seed", "1") }
