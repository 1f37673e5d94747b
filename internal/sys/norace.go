//go:build !race

package sys

// Race reports whether the race detector is on.
const Race = false

// RaceRelease does nothing without the race detector.
func RaceRelease(uint64) {}

// RaceAcquire does nothing without the race detector.
func RaceAcquire(uint64) {}
