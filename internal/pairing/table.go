package pairing

import (
	"context"
	"sync"
	"time"

	"github.com/weft/weft/internal/connect"
)

// A Table is the connections that the vectors of one endpoint share. Its lock is taken after a connection's.
type Table[P any] struct {
	ID [16]byte // of this endpoint
	// OnSecondIdentity is called for a connection to an endpoint that another reaches with other credentials.
	OnSecondIdentity func(P)

	mu       sync.Mutex
	members  map[connect.Identity]*Member[P]
	numbered uint64           // how many the other ends have ever admitted
	ids      map[[16]byte]int // how many members lead to each endpoint
	waiters  map[connect.Identity]*waiters
}

// waiters is the calls that wait for a connection to one endpoint.
type waiters struct {
	calls     int
	published chan struct{}
}

// claim makes m the connection to its endpoint, unless there is one, which it returns.
func (t *Table[P]) claim(m *Member[P]) (holder *Member[P]) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if holder = t.members[m.Identity]; holder == nil {
		t.set(m)
	}
	return holder
}

// number notes that the other end has just admitted m. The Accept hook may take long after that.
func (t *Table[P]) number(m *Member[P]) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.numbered++
	m.order = t.numbered
}

// set reports false if m has ended, so that Forget has been called or is about to be.
func (t *Table[P]) set(m *Member[P]) bool {
	if t.members == nil {
		t.members, t.ids = map[connect.Identity]*Member[P]{}, map[[16]byte]int{}
	}
	if m.Conn.Ending() {
		return false
	}
	if t.members[m.Identity] == nil {
		t.ids[m.ID]++
	}
	t.members[m.Identity] = m
	return true
}

// Publish hands the vectors a connection that both ends have admitted.
func (t *Table[P]) Publish(m *Member[P]) {
	stale, otherIdentities := t.replace(m)
	if stale != nil {
		stale.superseded.Store(true)
		stale.Messages.Ping()
	}
	if otherIdentities > 0 {
		t.OnSecondIdentity(m.Peer)
	}
}

// replace returns the earlier of m and the connection that was there, if there was one. It has ended at the leader.
func (t *Table[P]) replace(m *Member[P]) (stale *Member[P], otherIdentities int) {
	t.mu.Lock()
	defer t.mu.Unlock()
	stale = t.members[m.Identity]
	if stale != nil && stale.order > m.order || !t.set(m) {
		stale = m
	} else if stale == m {
		stale = nil
	}
	m.published = true
	if w := t.waiters[m.Identity]; w != nil {
		close(w.published)
		w.published = make(chan struct{})
	}
	if t.members[m.Identity] != nil {
		return stale, t.ids[m.ID] - 1
	}
	return stale, t.ids[m.ID]
}

// Forget follows the end of a connection.
func (t *Table[P]) Forget(m *Member[P]) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.members[m.Identity] != m {
		return
	}
	delete(t.members, m.Identity)
	t.ids[m.ID]--
	if t.ids[m.ID] == 0 {
		delete(t.ids, m.ID)
	}
}

// unpublished returns the connection to an endpoint if that is still being admitted, or else nil.
func (t *Table[P]) unpublished(identity connect.Identity) *Member[P] {
	t.mu.Lock()
	defer t.mu.Unlock()
	if m := t.members[identity]; m != nil && !m.published {
		return m
	}
	return nil
}

// await waits for a connection that is being made, and returns it, or nil after the timeout.
func (t *Table[P]) await(ctx context.Context, identity connect.Identity, timeout time.Duration) *Member[P] {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	t.mu.Lock()
	defer t.mu.Unlock()
	w := t.addWaiter(identity)
	defer t.removeWaiter(identity, w)
	for ctx.Err() == nil {
		if m := t.members[identity]; m != nil && m.published && !m.Conn.Ending() {
			return m
		}
		published := w.published
		t.mu.Unlock()
		select {
		case <-published:
		case <-ctx.Done():
		}
		t.mu.Lock()
	}
	return nil
}

func (t *Table[P]) addWaiter(identity connect.Identity) *waiters {
	if t.waiters == nil {
		t.waiters = map[connect.Identity]*waiters{}
	}
	if t.waiters[identity] == nil {
		t.waiters[identity] = &waiters{published: make(chan struct{})}
	}
	t.waiters[identity].calls++
	return t.waiters[identity]
}

func (t *Table[P]) removeWaiter(identity connect.Identity, w *waiters) {
	w.calls--
	if w.calls == 0 {
		delete(t.waiters, identity)
	}
}

// Use changes the number of indices that lead to m, and reports whether none is left.
func (t *Table[P]) Use(m *Member[P], change int) (unused bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	m.users += change
	return m.users == 0
}
