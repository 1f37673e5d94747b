//go:build !(amd64 || arm64) || purego || race

package reduce

func vectorKernels() table { return table{} }
