//go:build portable

package conformance

import "slices"

// With this tag Linux runs the code that macOS and Windows have, which is TCP alone.
func init() {
	transports = slices.DeleteFunc(transports, func(w way) bool { return w.transport != "tcp" })
	portable = true
}
