//go:build portable || 386 || arm

package conformance

import "slices"

// With this tag Linux runs the code that macOS and Windows have, which is TCP alone. A 32-bit program too has only TCP.
func init() {
	transports = slices.DeleteFunc(transports, func(w way) bool { return w.transport != "tcp" })
	portable = true
}
