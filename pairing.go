package weft

import (
	"bytes"
	"context"
	"errors"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weft/weft/internal/conn"
	"github.com/weft/weft/internal/connect"
	"github.com/weft/weft/internal/wire"
)

// The address vectors of two endpoints share one connection, whoever dials. Each finds out who the other is only by a
// handshake, so there may be several at once. The senior end, which has the lower ID, keeps the first and turns the
// others away before they are admitted. The junior end admits none that the senior has not.

// A pairing is the connections that an endpoint's vectors share. Its lock is taken under the engine's.
type pairing struct {
	mu      sync.Mutex
	peers   map[connect.Identity]*Peer
	chosen  uint64           // how many the other ends have ever admitted
	ids     map[[16]byte]int // how many of them lead to each endpoint
	awaited map[connect.Identity]*awaited
}

// awaited is the calls that wait for a connection to one endpoint.
type awaited struct {
	calls     int
	published chan struct{}
}

// A pair is a peer's part in that.
type pair struct {
	identity   connect.Identity
	order      uint64 // in which the other end admitted it
	published  bool   // both ends have admitted it
	users      int    // the indices that lead to it
	superseded atomic.Bool
}

func (p *Peer) current() bool { return p != nil && p.Err() == nil && !p.pair.superseded.Load() }

// claim makes p the connection to its endpoint, unless there is one, which it returns.
func (t *pairing) claim(p *Peer) (holder *Peer) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if holder = t.peers[p.pair.identity]; holder != nil {
		return holder
	}
	t.set(p)
	return nil
}

// choose notes that the other end has just admitted p. The Accept hook may take long after that.
func (t *pairing) choose(p *Peer) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.chosen++
	p.pair.order = t.chosen
}

// set reports false if p has ended, so that forget has been called or is about to be.
func (t *pairing) set(p *Peer) bool {
	if t.peers == nil {
		t.peers, t.ids = map[connect.Identity]*Peer{}, map[[16]byte]int{}
	}
	if p.Err() != nil {
		return false
	}
	if t.peers[p.pair.identity] == nil {
		t.ids[p.info.ID]++
	}
	t.peers[p.pair.identity] = p
	return true
}

// publish hands p to the vectors. Of two connections to one endpoint, the earlier has ended at the senior end.
func (t *pairing) publish(p *Peer) {
	t.mu.Lock()
	stale := t.peers[p.pair.identity]
	if stale != nil && stale.pair.order > p.pair.order || !t.set(p) {
		stale = p
	} else if stale == p {
		stale = nil
	}
	p.pair.published = true
	if a := t.awaited[p.pair.identity]; a != nil {
		close(a.published)
		a.published = make(chan struct{})
	}
	t.mu.Unlock()
	if stale != nil {
		stale.pair.superseded.Store(true)
		stale.messages.Ping()
	}
}

// hasNamesake reports whether another connection leads to p's endpoint, with other credentials.
func (t *pairing) hasNamesake(p *Peer) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	others := t.ids[p.info.ID]
	if t.peers[p.pair.identity] != nil {
		others--
	}
	return others > 0
}

func (e *Endpoint) publish(p *Peer) {
	if e.pairing.publish(p); e.pairing.hasNamesake(p) {
		e.domain.log(slog.LevelWarn, "weft: address vectors have two connections to one endpoint, with different credentials", p)
	}
}

func (t *pairing) forget(p *Peer) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.peers[p.pair.identity] != p {
		return
	}
	delete(t.peers, p.pair.identity)
	if t.ids[p.info.ID]--; t.ids[p.info.ID] == 0 {
		delete(t.ids, p.info.ID)
	}
}

// find returns the connection to an endpoint, or nil.
func (t *pairing) find(identity connect.Identity) (p *Peer, published bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	p = t.peers[identity]
	return p, p != nil && p.pair.published
}

// await waits a while for a connection that is being made, and returns it or nil.
func (t *pairing) await(ctx context.Context, identity connect.Identity, patience time.Duration) *Peer {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	t.mu.Lock()
	defer t.mu.Unlock()
	a := t.watch(identity)
	defer t.unwatch(identity, a)
	for ctx.Err() == nil {
		if p := t.peers[identity]; p != nil && p.pair.published {
			return p
		}
		published := a.published
		t.mu.Unlock()
		select {
		case <-published:
		case <-ctx.Done():
		}
		t.mu.Lock()
	}
	return nil
}

func (t *pairing) watch(identity connect.Identity) *awaited {
	if t.awaited == nil {
		t.awaited = map[connect.Identity]*awaited{}
	}
	if t.awaited[identity] == nil {
		t.awaited[identity] = &awaited{published: make(chan struct{})}
	}
	t.awaited[identity].calls++
	return t.awaited[identity]
}

func (t *pairing) unwatch(identity connect.Identity, a *awaited) {
	if a.calls--; a.calls == 0 {
		delete(t.awaited, identity)
	}
}

// use changes the number of indices that lead to p, and reports whether none is left.
func (t *pairing) use(p *Peer, change int) (unused bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	p.pair.users += change
	return p.pair.users == 0
}

// senior reports whether this end decides on the connections to p. Of an endpoint that dials itself, the dialler does.
func (e *Endpoint) senior(p *Peer) bool {
	order := bytes.Compare(e.hello.ID[:], p.info.ID[:])
	return order < 0 || order == 0 && !p.info.Inbound
}

// keeps is the senior's decision.
func (e *Endpoint) keeps(p *Peer) bool {
	holder := e.pairing.claim(p)
	if holder != nil {
		p.conn.RefuseDuplicate()
		holder.messages.Ping() // the junior may know better that it has ended
	}
	return holder == nil
}

const (
	firstPairingWait = 20 * time.Millisecond
	lastPairingWait  = time.Second
)

// dialShared returns the one connection to the endpoint at addr.
func (e *Endpoint) dialShared(ctx context.Context, addr string) (*Peer, error) {
	hello := e.hello
	hello.Flags |= wire.Shared
	for patience := firstPairingWait; ; patience = min(2*patience, lastPairingWait) {
		p, err := e.greet(ctx, addr, hello)
		if err != nil {
			return nil, err
		}
		if !e.senior(p) || e.keeps(p) {
			p.messages.Admit()
			if err := p.messages.AwaitAdmission(ctx); err == nil {
				e.pairing.choose(p)
				e.publish(p)
				return p, nil
			} else if !errors.Is(err, conn.ErrDuplicate) {
				return nil, err
			}
		}
		if p = e.pairing.await(ctx, p.pair.identity, patience); p != nil {
			return p, nil
		}
	}
}

// admitShared is the listener's side. It reports whether p is to go on to the Accept hook.
func (e *Endpoint) admitShared(p *Peer) bool {
	if e.senior(p) {
		return e.keeps(p)
	}
	ctx, cancel := context.WithTimeout(e.life, e.domain.cfg.PeerTimeout)
	defer cancel()
	if p.messages.AwaitAdmission(ctx) != nil {
		return false
	}
	if p.info.ID != e.hello.ID {
		e.pairing.choose(p)
		return true
	}
	// The two ends of a connection to this very endpoint appear as one peer.
	if dialled, published := e.pairing.find(p.pair.identity); dialled != nil && !published {
		p.messages.StandFor(&dialled.messages, func() { dialled.inbox = &p.messages; p.memory.Rename(dialled) })
		p.messages.Admit()
	} else {
		p.conn.RefuseDuplicate()
	}
	return false
}
