//go:build !linux

package perf

func kernelRelease() string     { return unknown }
func lockedMemoryLimit() string { return unknown }
