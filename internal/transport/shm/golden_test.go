package shm

import (
	"testing"

	. "github.com/weft/weft/internal/testenv"
	"github.com/weft/weft/internal/transport"
	"github.com/weft/weft/internal/wire"
)

// Every later build must go on speaking this.
func TestTheFileOfLayout1(t *testing.T) {
	a, b, file := pair(cursor{})
	long := append([]byte("long"), make([]byte, 596)...)
	for _, l := range []*Link{a, b} {
		l.Write(wire.Header{Kind: wire.Eager, A: 7}, []byte("hi"))
		_, _ = l.Flush()
		l.Write(wire.Header{Kind: wire.Eager, A: 8}, long)
		_, _ = l.Flush()
	}
	take(b, false)
	take(b, false)
	b.Arm(frames)
	a.Shutdown(transport.Leave)
	a.Shutdown(transport.EndFrames)
	const ring, secondLane, bulk, secondBulk = 768, 34048, 128 << 10, 1216 << 10
	for offset, want := range map[int]string{
		128:               "80020000 02000000", // taken
		256:               "00000000 01000000", // freed
		384:               "0100000000000000",  // wantData
		640:               "0100000000000000",  // left
		ring:              "020000 01 00000000 0700000000000000 0000000000000000 6869",
		ring + 64:         "580200 01 01000000 0800000000000000 0000000000000000",
		ring + 128:        "000000 ff 02000000",
		secondLane + ring: "020000 01 00000000 0700000000000000 0000000000000000 6869",
		bulk:              "6c6f6e67",
		secondBulk:        "6c6f6e67",
	} {
		SameBytes(t, "the file", file[offset:][:len(Unhex(want))], want)
	}
}

// Every later build must go on speaking this too.
func TestTheRequestToReportWhatIsTaken(t *testing.T) {
	a, _, file := pair(cursor{})
	a.AwaitTaken(6)
	SameBytes(t, "wantTaken and reports", file[648:664], "0700000000000000 0100000000000000")
}

// And this.
func TestTheCountOfWithdrawals(t *testing.T) {
	a, b, file := pair(cursor{})
	a.CountWithdrawal()
	a.CountWithdrawal()
	b.CountWithdrawal()
	SameBytes(t, "the dialler's count", file[664:672], "0200000000000000")
	SameBytes(t, "the listener's count", file[34048+664:][:8], "0100000000000000")
	Equal(t, "what each end reads", [2]uint64{a.Withdrawals(), b.Withdrawals()}, [2]uint64{1, 2})
}
