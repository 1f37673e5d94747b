package provider

import (
	"os"
	"slices"
	"sync"
	"testing"

	. "github.com/weft/weft/internal/testenv"
	"github.com/weft/weft/libfabric/internal/fi"
)

func TestWhatWasInjectedLeavesAtClose(t *testing.T) {
	eachTransport(t, func(t *testing.T, cfg Config) {
		a, b := newPair(t, cfg)
		mem, closeRegion := b.register(8)
		NoError(t, a.e.Send(&Request{Kind: fi.Tagged | fi.Send, Tag: 2, Buf: make([]byte, 2*InjectSize)}))
		a.write("12345678", 0)
		a.inject(0, 1, "written")
		a.close()
		b.expect(0, 1, "written")
		closeRegion()
		Equal(t, "memory", string(mem), "12345678")
	})
}

func TestCloseDuringDialsLeavesNoDescriptor(t *testing.T) {
	descriptors := func() int { return len(Must(os.ReadDir("/proc/self/fd"))) }
	round := func() {
		a, b := newPair(t, Config{})
		Must(a.cq.Descriptor())
		for _, n := range []*node{a, b} {
			n.post(0, 1, 1)
			n.post(fi.AddrUnspec, 1, 2)
			n.deferred.add(taggedReceive(0, 1, 3))
		}
		var closers sync.WaitGroup
		closers.Go(a.close)
		closers.Go(b.close)
		closers.Wait()
		Equal(t, "unfinished operations", unfinished(a.e)+unfinished(b.e), 0)
	}
	round()
	before := descriptors()
	for range 10 {
		round()
	}
	Eventually(t, "the descriptors are closed", func() bool { return descriptors() <= before })
}

func TestCloseStopsTheTimer(t *testing.T) {
	n := newNode(t, Config{})
	n.d.lock()
	n.d.pollSoon(new(link))
	n.d.retries.timer.Reset(Patience)
	n.d.unlock()
	n.close()
	Equal(t, "whether the timer was still set", n.d.retries.timer.Stop(), false)
}

func TestNoSendPassesAWriteThatCloseDrops(t *testing.T) {
	t.Parallel() // it waits for a timer
	a, b := connectedPair(t, Config{})
	b.register(8)
	resume := b.stall()
	a.d.lock()
	slices.Sort(a.d.ops.unused)
	slices.Reverse(a.d.ops.unused) // the write gets the lower ID
	a.d.unlock()
	a.write("data", 0)
	a.inject(0, 1, "written")
	a.close()
	resume()
	b.awaitDisconnect(0)
	Equal(t, "messages", b.e.weft.Stats().Unmatched, 0)
}
