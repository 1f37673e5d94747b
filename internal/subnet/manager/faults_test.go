package manager

import (
	"testing"
	"time"

	. "github.com/weft/weft/internal/testenv"
)

func TestAFloodOfFaultsIsBounded(t *testing.T) {
	var log faultLog
	var n news
	start, logged := time.Now(), 0
	for i := range 3 * faultsWaiting {
		f := fault{trap: 257, senderLID: uint16(i / 2)}
		n.addFault(f)
		if log.admits(f, start) {
			logged++
		}
	}
	Equal(t, "faults that wait", len(n.faults), faultsWaiting)
	Equal(t, "lines", logged, faultsLogged)
	Equal(t, "one is logged a minute later", log.admits(fault{trap: 257}, start.Add(time.Minute)), true)
}
