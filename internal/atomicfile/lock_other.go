//go:build !(linux || darwin || dragonfly || freebsd || netbsd || openbsd)

package atomicfile

import "os"

// These systems have no flock, and there the lock excludes nobody.

func tryLock(*os.File) error { return nil }
func unlock(*os.File) error  { return nil }
