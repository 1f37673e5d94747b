package testenv

import "testing"

// Allocations returns how many allocations the whole process makes during so many calls of f together. The runtime and
// Weft's timers allocate now and then, and queues grow at first, so it returns the lowest count of several batches.
func Allocations(calls int, f func()) int {
	const batches = 10
	batch := func() {
		for range calls {
			f()
		}
	}
	lowest := testing.AllocsPerRun(1, batch)
	for i := 1; i < batches && lowest > 0; i++ {
		lowest = min(lowest, testing.AllocsPerRun(1, batch))
	}
	return int(lowest)
}
