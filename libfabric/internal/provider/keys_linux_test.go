package provider

import (
	"fmt"
	"net/netip"
	"testing"

	"github.com/weft/weft"
	. "github.com/weft/weft/internal/testenv"
	"github.com/weft/weft/libfabric/internal/fi"
)

func TestOrderSurvivesTheReuseOfAKey(t *testing.T) {
	eachTransport(t, func(t *testing.T, cfg Config) {
		a, b := newPair(t, cfg)
		for round := range 5 {
			mem, closeRegion := b.register(8)
			a.write("aaaaaaaa", 0)
			a.write("bbbbbb", 0)
			add := &Request{Kind: fi.Atomic | fi.Write, Flags: fi.Inject | Silent, Buf: []byte{1, 1, 1, 1}}
			NoError(t, a.e.Atomic(add, Target{Key: testKey, Len: 4}, &Atomic{Type: fi.Uint8, Op: fi.Sum}))
			a.write(fmt.Sprint(round), 0)
			a.inject(0, 1, "written")
			b.expect(0, 1, "written")
			closeRegion()
			Equal(t, "memory", string(mem), fmt.Sprint(round, "cccbbaa"))
		}
		a.write("x", 1)
		a.expectEnd(1, fi.EKEYREJECTED)
	})
}

func TestALoneWriteIsRetriedWithoutACall(t *testing.T) {
	a, b := newPair(t, Config{})
	_, closeRegion := b.register(8)
	a.write("old", 1)
	a.expectEnd(1, 0)
	closeRegion()
	b.register(8)
	a.write("new", 0)
	Eventually(t, "the write arrives", func() bool { return b.e.weft.Stats().BytesWrittenByPeer == 6 })
}

func TestAFailedLookupSparesALaterOperation(t *testing.T) {
	a, b := connectedPair(t, Config{})
	b.register(8)
	resume := b.stall()
	a.write("first", 1)
	a.e.Cancel(1)
	a.expectEnd(1, fi.ECANCELED)
	a.write("second", 2)

	a.d.lock()
	l := Must(a.e.linkAt(0))
	l.lookedUp(l.peer, testKey, nil, weft.ErrNoRegion)
	a.d.unlock()
	resume()
	a.expectEnd(2, 0)
}

func TestSweepSparesALinkWithALookup(t *testing.T) {
	n := newNode(t, Config{})
	n.d.lock()
	defer n.d.unlock()
	l := n.e.linkTo(netip.MustParseAddrPort("127.0.0.1:1"))
	l.keys.lookingUp, n.e.sweepAt = true, 0
	n.e.sweep()
	Equal(t, "link", n.e.links[l.addr], l)
}

func TestDefaultInjectDoesNotLimitARead(t *testing.T) {
	a, b := newPair(t, Config{})
	mem, _ := b.register(2 * InjectSize)
	Must(a.e.OpFlags(fi.Send|fi.Inject, true))
	NoError(t, a.e.Access(&Request{Kind: fi.RMA | fi.Read, Flags: UseDefaults, Buf: make([]byte, len(mem)), Context: 1}, Target{Key: testKey, Len: len(mem)}))
	a.expectEnd(1, 0)
}
