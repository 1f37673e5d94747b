package conformance

import (
	"errors"
	"testing"

	"github.com/weft/weft"
	. "github.com/weft/weft/internal/testenv"
)

const noIndex = -1

func indexOf(v *weft.AddressVector, p *weft.Peer) int {
	index, ok := v.Index(p)
	return when(ok, index, noIndex)
}

func TestIndexIsTheLowestThatLeadsToAPeer(t *testing.T) {
	onEveryTransport(t, func(w *world) {
		a, b, other := w.server(nil, nil), w.server(nil, nil), w.server(nil, nil)
		v := a.vectorOf(a, b, b, b)
		peer := Must(v.Peer(w.ctx, 2))
		Equal(w, "the only one dialled", indexOf(v, peer), 2)
		Must(v.Peer(w.ctx, 3))
		Must(v.Peer(w.ctx, 1))
		Equal(w, "the lowest", indexOf(v, peer), 1)
		NoError(w, v.Remove(1))
		Equal(w, "the lowest that is left", indexOf(v, peer), 2)
		NoError(w, errors.Join(v.Remove(2), v.Remove(3)))
		next := Must(v.Peer(w.ctx, Must(v.Insert(other.addr))[0]))
		Equal(w, "the index's new peer", indexOf(v, next), 1)
		Equal(w, "its old peer", indexOf(v, peer), noIndex)

		a.peer = Must(v.Peer(w.ctx, 0))
		a.send(1, small)
		Equal(w, "the endpoint itself", indexOf(v, a.expect(weft.Any(), 1, small).From), 0)
		Equal(w, "nil", indexOf(v, nil), noIndex)
		Equal(w, "a peer from Dial", indexOf(v, Must(a.Dial(w.ctx, other.addr))), noIndex)
		Equal(w, "another endpoint's peer", indexOf(v, Must(b.vectorOf(other).Peer(w.ctx, 0))), noIndex)
		Equal(w, "in another vector", indexOf(a.NewAddressVector(), next), noIndex)
		NoError(w, v.Close())
		Equal(w, "after Close", indexOf(v, next), noIndex)
	})
}

func TestIndexKnowsASenderOnceItsAddressIsDialled(t *testing.T) {
	onEveryTransport(t, func(w *world) {
		for range 6 { // whichever end decides
			a, b, other := w.server(nil, nil), w.server(nil, nil), w.server(nil, nil)
			ofA, ofB := a.vectorOf(other, b), b.vectorOf(a)
			b.peer = Must(ofB.Peer(w.ctx, 0))
			b.send(1, small)
			first := a.expect(weft.Any(), 1, small).From
			Must(ofA.Peer(w.ctx, 0))
			Equal(w, "after dialling the wrong rank", indexOf(ofA, first), noIndex)
			Equal(w, "the right rank's peer", Must(ofA.Peer(w.ctx, 1)), first)
			Equal(w, "after dialling the right rank", indexOf(ofA, first), 1)

			NoError(w, b.peer.Close())
			Await(w, first.Done())
			b.peer = Must(ofB.Peer(w.ctx, 0))
			b.send(2, small)
			second := a.expect(weft.Any(), 2, small).From
			Equal(w, "the connection is new", second != first, true)
			Equal(w, "the indices of both", [2]int{indexOf(ofA, first), indexOf(ofA, second)}, [2]int{1, 1})
		}
	})
}

func TestIndexRemembersTheLastEndpointsAtAnAddress(t *testing.T) {
	onEveryTransport(t, func(w *world) {
		const remembered = 16
		c, s := w.open(nil, nil), w.server(nil, nil)
		v := c.vectorOf(s)
		for i := range uint64(remembered + 1) {
			peer := Must(v.Peer(w.ctx, 0))
			s.meetNewest()
			s.send(i, small)
			NoError(w, s.Close())
			Await(w, peer.Done())
			s.Endpoint = Must(s.domain.NewEndpoint(nil))
			Must(s.Listen(s.addr))
		}
		for i := range uint64(remembered + 1) {
			Equal(w, "the departed sender's index", indexOf(v, c.expect(tag(i), i, small).From), when(i == 0, noIndex, 0))
		}
	})
}
