// Package msg is tagged messaging over any link: eager and rendezvous messages, credits, cancelling and
// closing. P is the handle by which the caller knows a peer.
//
// All state is guarded by the engine's lock, which the exported methods take themselves.
package msg

import (
	"cmp"
	"context"
	"errors"
	"net"
	"slices"
	"time"

	"github.com/weft/weft/internal/list"
	"github.com/weft/weft/internal/msg/match"
	"github.com/weft/weft/internal/notify"
	"github.com/weft/weft/internal/progress"
	"github.com/weft/weft/internal/wire"
)

// Config is what an endpoint needs to know. Every field but MaxMessage and CannotReceive must be set.
type Config[P any] struct {
	Budget, PeerBudget  int // at least MinBudget and MinPeerBudget
	MaxMessage          int
	MaxPending          int // per peer
	PeerTimeout, Linger time.Duration
	CannotReceive       error // why its capabilities rule out every receive

	// These are called with the lock held.
	OnEnd   func(peer P, err error)
	OnStall func(peer P)
}

// An Endpoint is a set of connections whose messages match one set of receives.
type Endpoint[P any] struct {
	cfg       Config[P]
	engine    *progress.Engine
	scope     notify.Scope[P]
	matcher   match.Matcher[receive[P], arrival[P]]
	budget    budget
	conns     list.List[Conn[P]]
	totals    Stats    // of the waiting messages, and of the connections that are gone
	latest    *Conn[P] // had the latest eager message
	direct    *Conn[P] // with the engine's lease, the connection that receives with directFor can read
	directFor Match[P]
	maxEager  int
	closed    bool
	returned  []*match.Message[arrival[P]] // see offerReturned
	losses    []error                      // of the connections that ended after BeginClose

	// The peers that wait for room in the budget: those without a floor, and those with one.
	newcomers, borrowers list.List[Conn[P]]

	spares spares[P]
	sweeper[P]
}

// NewEndpoint returns an endpoint without connections.
func NewEndpoint[P any](hub *notify.Hub[P], cfg Config[P]) *Endpoint[P] {
	return &Endpoint[P]{
		cfg:      cfg,
		engine:   hub.Engine,
		maxEager: min(cmp.Or(cfg.MaxMessage, wire.EagerSize), wire.EagerSize),
		scope:    notify.Scope[P]{Hub: hub},
		matcher:  match.New[receive[P], arrival[P]](),
		budget:   budget{limit: cfg.Budget, peerLimit: cfg.PeerBudget},
	}
}

// Scope returns what the endpoint's operations belong to, for Cancel and Stats.
func (e *Endpoint[P]) Scope() *notify.Scope[P] { return &e.scope }

// Peers returns the peers that are admitted and still connected, oldest first.
func (e *Endpoint[P]) Peers() []P {
	e.engine.Lock()
	defer e.engine.Unlock()
	var peers []P
	for c := range e.conns.All() {
		if c.admitted && c.welcomed() && c.alias == nil {
			peers = append(peers, c.peer)
		}
	}
	return peers
}

// Cancel ends the operations that were posted to t, and returns how many there were.
func (e *Endpoint[P]) Cancel(t notify.Target[P]) int {
	e.engine.Lock()
	defer e.engine.Unlock()
	return e.scope.Cancel(t)
}

// BeginClose ends every receive, and starts closing every connection. It does not wait.
func (e *Endpoint[P]) BeginClose() {
	e.engine.Lock()
	defer e.engine.Unlock()
	e.closed = true
	for _, r := range slices.Collect(e.matcher.Receives()) {
		r.Value.Abort(net.ErrClosed)
	}
	for c := range e.conns.All() {
		for r := c.pulls.Front(); r != nil; r = c.pulls.Front() {
			r.Abort(net.ErrClosed)
		}
		c.beginClose()
	}
}

// Drain follows BeginClose. It waits until no connection has an operation left, and cuts off those that do when ctx ends.
func (e *Endpoint[P]) Drain(ctx context.Context) {
	e.engine.Lock()
	defer e.engine.Unlock()
	for _, c := range slices.Collect(e.conns.All()) {
		c.drain(ctx)
	}
}

// FinishClose follows Drain. It waits for the connections to end, cuts them off when ctx does, and
// drops the messages that nobody received.
func (e *Endpoint[P]) FinishClose(ctx context.Context) error {
	e.engine.Lock()
	defer e.engine.Unlock()
	for c := e.conns.Front(); c != nil; c = e.conns.Front() {
		c.awaitEnd(ctx)
	}
	e.dropMessages(match.Any)
	e.stopSweeping()
	losses := e.losses
	e.losses = nil
	return errors.Join(losses...)
}

func (e *Endpoint[P]) dropMessages(from match.Source) {
	for _, m := range slices.Collect(e.matcher.Messages(from)) {
		e.matcher.RemoveMessage(m)
		m.Value.free()
	}
}
