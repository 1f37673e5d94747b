package conformance

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/weft/weft"
	. "github.com/weft/weft/internal/testenv"
	"github.com/weft/weft/internal/wire"
)

// abilities is what a set of capabilities lets an end do, spelt out.
type abilities struct {
	send, receive bool
	// By class: 0 is RMA and 1 atomics.
	reads, writes, isRead, isWritten [2]bool
}

func abilitiesOf(c weft.Caps) (a abilities) {
	has := func(caps weft.Caps) bool { return c == 0 || c&caps != 0 }
	if has(weft.CapMessages) {
		a.send, a.receive = has(weft.CapSend) || !has(weft.CapRecv), has(weft.CapRecv) || !has(weft.CapSend)
	}
	none := !has(weft.CapRead | weft.CapWrite | weft.CapRemoteRead | weft.CapRemoteWrite)
	for i, class := range []weft.Caps{weft.CapRMA, weft.CapAtomics} {
		if has(class) {
			a.reads[i], a.writes[i] = none || has(weft.CapRead), none || has(weft.CapWrite)
			a.isRead[i], a.isWritten[i] = none || has(weft.CapRemoteRead), none || has(weft.CapRemoteWrite)
		}
	}
	return a
}

// checkAbilities has c try everything on its peer, which has a region with every right.
func checkAbilities(c *end, local, peer weft.Caps, region *weft.Region) {
	w, mine, theirs := c.w, abilitiesOf(local), abilitiesOf(peer)
	w.Helper()
	verdict := func(what string, err error, allowed bool) {
		w.Helper()
		if allowed && err != nil || !allowed && !errors.Is(err, weft.ErrDenied) {
			w.Fatalf("%s, by %v to %v: got %v, want allowed = %v", what, local, peer, err, allowed)
		}
	}
	verdict("Send", c.peer.Send(w.ctx, 0, nil), mine.send && theirs.receive)
	n := weft.Notify{Counter: c.domain.NewCounter()}
	verdict("PostSend", c.peer.PostSend(0, nil, n), mine.send && theirs.receive)
	verdict("a wildcard receive", c.PostRecv(tag(9), nil, n), mine.receive)
	verdict("a directed receive", c.PostRecv(weft.Match{From: c.peer, Tag: 9}, nil, n), mine.receive && theirs.send)
	verdict("a receive of notices", c.PostRecvNotice(n), mine.isWritten[0])
	c.Cancel(n)

	checkMemoryAbilities(c, mine, theirs, region, verdict)
}

func checkMemoryAbilities(c *end, mine, theirs abilities, region *weft.Region, verdict func(what string, err error, allowed bool)) {
	w := c.w
	var reads, writes [2]bool
	for i := range 2 {
		reads[i], writes[i] = mine.reads[i] && theirs.isRead[i], mine.writes[i] && theirs.isWritten[i]
	}
	Equal(w, "support of OpSum", weft.Supports[int64](c.peer, weft.OpSum), writes[1])
	Equal(w, "support of OpSwap", weft.Supports[int64](c.peer, weft.OpSwap), writes[1] && reads[1])
	r, err := c.peer.Attach(w.ctx, region.Key())
	if verdict("Attach", err, reads[0] || reads[1] || writes[0] || writes[1]); err != nil {
		return
	}
	Equal(w, "whether it is mapped", r.Bytes() != nil, reads[0] && writes[0] && c.sharesMemory())
	for name, a := range (&exposed{Remote: r, w: w, client: c}).attempts(0) {
		class := when(strings.HasPrefix(name, "atomic"), 1, 0)
		verdict(name, a.do(), (a.needs&weft.RemoteRead == 0 || reads[class]) && (a.needs&weft.RemoteWrite == 0 || writes[class]))
	}
}

// Package caps has every pair of sets. Here each set meets a peer that allows everything, and two that do not,
// all at once and from both sides.
func TestEverySetOfCapabilities(t *testing.T) {
	onEveryTransport(t, func(w *world) {
		others := []weft.Caps{0, weft.CapMessages | weft.CapRecv | weft.CapRMA | weft.CapWrite | weft.CapRemoteRead,
			weft.CapAtomics | weft.CapRMA | weft.CapRead | weft.CapRemoteWrite}
		var servers []*end
		var regions []*weft.Region
		for _, caps := range others {
			s := w.server(nil, &weft.EndpointConfig{Caps: caps})
			servers, regions = append(servers, s), append(regions, Must(s.domain.Alloc(8, readWrite)))
		}
		home := w.open(nil, nil).domain
		own := Must(home.Alloc(8, readWrite))
		step := when(InGuest(), 29, when[weft.Caps](Repeated(), 5, 1))
		for caps := weft.Caps(0); caps < weft.CapRemoteWrite<<1; caps += step {
			c := &end{Endpoint: Must(home.NewEndpoint(&weft.EndpointConfig{Caps: caps})), w: w, domain: home}
			for i, s := range servers {
				c.peer = Must(c.Dial(w.ctx, s.addr))
				s.meetNewest()
				checkAbilities(c, caps, others[i], regions[i])
				checkAbilities(s, others[i], caps, own)
			}
			NoError(w, c.Close())
		}
	})
}

func TestADenialNamesTheSideAndTheCapability(t *testing.T) {
	onEveryTransport(t, func(w *world) {
		declared := weft.CapMessages | weft.CapSend | weft.CapRMA | weft.CapAtomics | weft.CapRemoteRead
		c, s := w.pair(&weft.EndpointConfig{Caps: declared})
		Equal(w, "the peer's capabilities", fmt.Sprint(c.peer.Info().Caps), "CapMessages|CapRMA|CapAtomics|CapSend|CapRemoteRead")
		r := c.attach(Must(s.domain.Alloc(8, readWrite)))
		ErrorSays(w, c.peer.Send(w.ctx, 0, nil), "the peer lacks CapRecv")
		ErrorSays(w, errorOf(weft.FetchAdd[int8](w.ctx, r, 0, 1)), "the peer lacks CapRemoteWrite")
		ErrorSays(w, errorOf(s.Recv(w.ctx, weft.Any(), nil)), "this endpoint lacks CapRecv")
		ErrorSays(w, errorOf(s.peer.Attach(w.ctx, Must(c.domain.Alloc(8, readWrite)).Key())), "this endpoint lacks CapRead")
		ErrorSays(w, errorOf(s.domain.NewEndpoint(&weft.EndpointConfig{Caps: 1 << 20})), "unknown bits")
	})
}

func TestTheTargetRefusesAMessageThatItCannotReceive(t *testing.T) {
	onEveryTransport(t, func(w *world) {
		s := w.server(nil, &weft.EndpointConfig{Caps: weft.CapRMA})
		for _, h := range []wire.Header{{Kind: wire.Eager}, {Kind: wire.Offer, B: large}, {Kind: wire.Starved, A: 500}} {
			s.raw().write(h.Kind, h.A, h.B, nil)
			Await(w, s.peer.Done())
			ErrorIs(w, s.peer.Err(), weft.ErrProtocol)
		}
		Equal(w, "messages received", s.Stats().MessagesReceived, 0)
	})
}
