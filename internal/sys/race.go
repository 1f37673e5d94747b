//go:build race

package sys

import (
	"runtime"
	"unsafe"
)

// Race reports whether the race detector is on.
const Race = true

// The race detector cannot see that two mappings are one memory, so a hand-over through them is repeated
// on an address that it does see. Channels that share a point can hide a race, but never invent one.
var racePoints [4096]uint64

func racePoint(channel uint64) unsafe.Pointer {
	return unsafe.Pointer(&racePoints[channel%uint64(len(racePoints))])
}

// RaceRelease tells the race detector that all the caller has done precedes a later RaceAcquire of channel.
func RaceRelease(channel uint64) { runtime.RaceReleaseMerge(racePoint(channel)) }

// RaceAcquire is the other half of RaceRelease.
func RaceAcquire(channel uint64) { runtime.RaceAcquire(racePoint(channel)) }
