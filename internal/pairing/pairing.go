// Package pairing lets the address vectors of two endpoints share one connection, whichever of them dials. P is the handle
// by which the caller knows a peer.
//
// An end learns who the other is only from a handshake, so several connections may be under way at once. The end with the
// lower ID is the leader: it keeps the first, and refuses the others before they are admitted. The other end, the
// follower, admits only a connection that the leader has admitted.
package pairing

import (
	"bytes"
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/weft/weft/internal/conn"
	"github.com/weft/weft/internal/connect"
	"github.com/weft/weft/internal/msg"
)

// A Member is a connection that can be in a Table.
type Member[P any] struct {
	Peer     P
	Conn     *conn.Conn
	Messages *msg.Conn[P]
	Identity connect.Identity
	ID       [16]byte // of the other endpoint

	table *Table[P] // set before the program learns of the connection; nil unless a vector dialled it

	// The table's lock guards these.
	order     uint64 // in which the other end admitted it
	published bool   // both ends have admitted it
	users     int    // the indices of vectors that lead to it

	superseded atomic.Bool
}

// Current reports whether the connection is open, and no later one has taken its place. It never waits.
func (m *Member[P]) Current() bool { return !m.Conn.Ending() && !m.superseded.Load() }

// Covers reports whether m is a connection of t's endpoint that a vector dialled, from either end. It may have ended.
func (t *Table[P]) Covers(m *Member[P]) bool { return m.table == t }

// How long a dial whose connection was refused waits for the one that is kept, before it dials again.
const (
	firstWait = 20 * time.Millisecond
	lastWait  = time.Second
)

// Dial returns the one connection to an endpoint. It calls handshake for a new one, which is not yet admitted, as often as
// it takes.
func (t *Table[P]) Dial(ctx context.Context, handshake func() (*Member[P], error)) (*Member[P], error) {
	for timeout := firstWait; ; timeout = min(2*timeout, lastWait) {
		m, err := handshake()
		if err != nil {
			return nil, err
		}
		m.table = t
		if !t.leads(m, true) || t.keepOrRefuse(m) {
			m.Messages.Admit()
			if err := m.Messages.AwaitAdmission(ctx); err == nil {
				t.number(m)
				t.Publish(m)
				return m, nil
			} else if !errors.Is(err, conn.ErrDuplicate) {
				return nil, err
			}
		}
		if m = t.await(ctx, m.Identity, timeout); m != nil {
			return m, nil
		}
	}
}

// Screen is the listener's side. It reports whether m may be admitted, which Publish then follows.
//
// The two ends of a connection to this very endpoint appear as one peer. For such an m, Screen calls merge with the half
// that dialled, and admits m itself.
func (t *Table[P]) Screen(ctx context.Context, m *Member[P], merge func(dialled P)) bool {
	m.table = t
	if t.leads(m, false) {
		return t.keepOrRefuse(m)
	}
	if m.Messages.AwaitAdmission(ctx) != nil {
		return false
	}
	if m.ID != t.ID {
		t.number(m)
		return true
	}
	if dialled := t.unpublished(m.Identity); dialled != nil {
		merge(dialled.Peer)
		m.Messages.Admit()
	} else {
		m.Conn.RefuseDuplicate()
	}
	return false
}

// leads reports whether this end is the leader for m. Where an endpoint dials itself, the dialling half is.
func (t *Table[P]) leads(m *Member[P], dialled bool) bool {
	order := bytes.Compare(t.ID[:], m.ID[:])
	return order < 0 || order == 0 && dialled
}

// keepOrRefuse is the leader's decision.
func (t *Table[P]) keepOrRefuse(m *Member[P]) (kept bool) {
	holder := t.claim(m)
	if holder != nil {
		m.Conn.RefuseDuplicate()
		holder.Messages.Ping() // the follower may have dialled because that connection has ended
	}
	return holder == nil
}
