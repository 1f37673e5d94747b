//go:build !linux || !(amd64 || arm64)

package ibv

// Calls returns 0: the library is never loaded here.
func Calls() uint64 { return 0 }
