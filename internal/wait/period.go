package wait

import (
	"time"

	"github.com/weft/weft/internal/sys"
)

// periodSteps is how many times in a period such timers can go off.
const periodSteps = 16

// Aligned lengthens a period by up to a sixteenth, so that the timers of many connections go off together. A thread that
// wakes for each costs ten times what their work does.
func Aligned(period time.Duration) time.Duration {
	step := max(period/periodSteps, 1)
	return period + step - sys.Now()%step
}
