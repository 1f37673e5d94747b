// Package enginetest runs messages and remote memory over in-memory links whose frames move only when a test says so.
// It needs Linux, without the portable tag.
//
// A test decides when frames arrive, but not which goroutine handles them: a caller or the background goroutine may
// do so at any time after their delivery. [Rig.Settle] returns once all of that work is done.
//
// The tests use the packages conn, msg, rma, notify and progress only through this one.
package enginetest
