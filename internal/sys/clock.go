package sys

import "time"

var epoch = time.Now().Add(-time.Second)

// Now returns a monotonic time that is never 0. It costs half of what time.Now does, which reads two clocks.
func Now() time.Duration { return time.Since(epoch) }
