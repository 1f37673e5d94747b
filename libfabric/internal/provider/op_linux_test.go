package provider

import (
	"fmt"
	"math/rand/v2"
	"sync"
	"testing"

	. "github.com/weft/weft/internal/testenv"
	"github.com/weft/weft/libfabric/internal/fi"
)

// Each goroutine starts operations of every kind and cancels some, while the peer closes and reuses its key.
func TestEveryOperationEndsOnce(t *testing.T) {
	const goroutines, each = 4, 200
	eachTransport(t, func(t *testing.T, cfg Config) {
		a, b := newPair(t, cfg)
		var callers sync.WaitGroup
		defer callers.Wait()
		for g := range uintptr(goroutines) {
			callers.Go(func() { startAndCancel(a, 1+g*each, each) })
		}
		ended, closeRegion := map[uintptr]bool{}, func() {}
		for len(ended) < goroutines*each {
			if len(ended)%50 == 0 {
				closeRegion()
				_, closeRegion = b.register(8)
				b.inject(0, 1, "message")
			}
			id := a.next().Context
			Equal(t, fmt.Sprint("whether operation ", id, " had ended"), ended[id], false)
			ended[id] = true
		}
		a.eventually("nothing is left", func() bool { return unfinished(a.e) == noticesPosted && a.cq.unread() == 0 })
	})
}

func startAndCancel(n *node, first, count uintptr) {
	random := rand.New(rand.NewPCG(uint64(first), 0))
	for id := first; id < first+count; id++ {
		r, cancel := &Request{Buf: make([]byte, 8), Context: id}, random.IntN(4) == 0
		switch random.IntN(5) {
		case 0:
			r.Kind, r.Flags = fi.Tagged|fi.Send, fi.TransmitComplete*random.Uint64N(2)
			Must(0, n.e.Send(r))
		case 1:
			r.Kind, r.Flags, cancel = fi.Tagged|fi.Send, fi.MatchComplete, true
			Must(0, n.e.Send(r))
		case 2:
			r.Kind = fi.RMA | fi.Read<<random.IntN(2)
			Must(0, n.e.Access(r, Target{Key: testKey, Len: 8}))
		case 3:
			r.Kind, r.Tag, cancel = fi.Tagged|fi.Recv, 1, true
			Must(0, n.e.Receive(r))
		case 4:
			r.Kind, r.Tag, r.Addr, cancel = fi.Tagged|fi.Recv, 1, fi.AddrUnspec, true
			n.deferred.add(r)
		}
		if cancel {
			n.e.Cancel(id)
		}
	}
}

// unfinished counts the operations of an endpoint.
func unfinished(e *Endpoint) (n int) {
	e.domain.ops.each(e, func(*op) { n++ })
	return n
}
