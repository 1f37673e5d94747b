//go:build !portable

package tcp

import (
	"testing"
	"time"

	"github.com/weft/weft/internal/sys"
	. "github.com/weft/weft/internal/testenv"
)

// Kernels before 6.15 probe a closed window as seldom as every two minutes.
func TestSilenceCountsOnlyOnceThePeerWasAsked(t *testing.T) {
	var s silence
	state, at := sys.TCPState{}, time.Hour
	wait := func(seconds int) (length time.Duration) {
		for range seconds {
			at, state.Silent = at+time.Second, state.Silent+time.Second
			length = s.observe(state, at)
		}
		return length
	}
	Equal(t, "between two probes", wait(100), 0)
	state.SegmentsOut++
	Equal(t, "while the answer may be on its way", wait(1), 0)
	state.SegmentsIn, state.Silent = state.SegmentsIn+1, 0
	Equal(t, "after it", wait(100), 0)

	state.SegmentsOut++
	state.SegmentsIn++ // the probe is lost, but one of the peer's comes
	Equal(t, "with other signs of life", wait(100), 0)
	state.SegmentsOut++
	Equal(t, "without", wait(2), 101*time.Second)
}
