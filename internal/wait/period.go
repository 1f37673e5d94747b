package wait

import (
	"time"

	"github.com/weft/weft/internal/sys"
)

// periodSteps is how many times in a period aligned timers can go off.
const periodSteps = 16

// Aligned lengthens a period by up to a sixteenth, so that the timers of many connections go off together. Waking a thread
// for each timer costs more than the timer's work.
func Aligned(period time.Duration) time.Duration {
	step := max(period/periodSteps, 1)
	return period + step - sys.Now()%step
}
