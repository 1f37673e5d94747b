//go:build !portable

package tcp

import (
	"net"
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

// stalledSocket returns a socket with bytes that wait behind a closed window.
func stalledSocket(t *testing.T, timeout time.Duration) *socket {
	l := Must(net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)}))
	conn := Must(net.DialTCP("tcp", nil, l.Addr().(*net.TCPAddr)))
	var h handover
	NoError(t, h.prepare(conn))
	s := Must(h.takeOver(conn, timeout)).(*socket)
	t.Cleanup(func() { _, _ = s.Close(), l.Close() })
	bytes := make([]byte, 1<<20)
	Eventually(t, "the window is closed", func() bool {
		_, full, err := s.Write(bytes, nil)
		NoError(t, err)
		return full && !sys.TCPStateOf(s.fd).InFlight
	})
	return s
}

func TestACheckOfTheWatchdogDoesNotAllocate(t *testing.T) {
	s := stalledSocket(t, time.Hour)
	Equal(t, "allocations", Allocations(100, s.watchdog.check), 0)
	Equal(t, "the checks have read the kernel's counts", s.watchdog.silence.last.SegmentsOut > 0, true)
}

func TestChecksAreRareBehindAClosedWindowAndStillKeepTheTime(t *testing.T) {
	const timeout, probeEvery = 10 * time.Second, 2 * time.Second
	for death := 100 * time.Second; death < 110*time.Second; death += 300 * time.Millisecond {
		var s silence
		at, checks, lastAnswer := time.Duration(0), 0, death.Truncate(probeEvery)
		for ; ; at += s.nextCheck(timeout) {
			answered := min(at.Truncate(probeEvery), lastAnswer)
			state := sys.TCPState{Silent: at - answered, SegmentsIn: uint32(answered / probeEvery), SegmentsOut: uint32(at / probeEvery)}
			if checks++; s.observe(state, at) >= timeout-2*timeout/checksPerTimeout {
				break
			}
		}
		Equal(t, "the peer is lost in the last tenth of the timeout", at-lastAnswer >= timeout*9/10 && at-lastAnswer <= timeout, true)
		Equal(t, "there are fewer checks than seconds", checks < 100, true)
	}
}
