// Package msg is tagged messaging on a connection: eager and rendezvous messages, credits and cancelling. P is the handle by
// which the caller knows a peer.
//
// A connection's lock guards its sends and its transfers. The endpoint's lock, taken after it, guards matching and budgets.
// Where the endpoint needs something of a connection, it queues an update, which that applies under its own lock.
package msg

import (
	"cmp"
	"context"
	"errors"
	"net"
	"slices"
	"sync/atomic"
	"time"

	"github.com/weft/weft/internal/list"
	"github.com/weft/weft/internal/msg/match"
	"github.com/weft/weft/internal/notify"
	"github.com/weft/weft/internal/progress"
	"github.com/weft/weft/internal/transport"
	"github.com/weft/weft/internal/wait"
	"github.com/weft/weft/internal/wire"
)

// Config is what an endpoint needs to know. Every field but MaxMessage and CannotReceive must be set.
type Config[P any] struct {
	Budget, PeerBudget  int // at least MinBudget and MinPeerBudget
	MaxMessage          int
	MaxPending          int // per peer
	MaxBorrowed         int
	PeerTimeout, Linger time.Duration
	CannotReceive       error // why its capabilities rule out every receive

	// These are called with the connection's lock held.
	OnEnd          func(peer P, err error)
	OnStall        func(peer P)
	OnUnregistered func(peer P, err error) // the first time that a NIC cannot make the key for a message
}

// An Endpoint is a set of connections whose messages match one set of receives.
type Endpoint[P any] struct {
	// Every connection reads these without the lock.
	cfg      Config[P]
	scope    *notify.Scope
	engine   *progress.Engine
	maxEager int
	waiting  atomic.Uint64           // a summary of the matcher, as of the last unlock
	current  atomic.Pointer[Conn[P]] // where wildcard receives look first
	_        [64]byte

	mu        progress.Mutex
	owner     notify.Owner // of the receives
	matcher   match.Matcher[receive[P], arrival[P]]
	wildcards int // how many of the waiting receives name no peer
	budget    budget
	conns     list.List[Conn[P]]
	updated   list.List[Conn[P]] // that have been given updates since the last unlock
	totals    Stats              // of the waiting messages, and of the connections that are gone
	closed    bool
	losses    []error // of the connections that ended after BeginClose

	// The peers that wait for room in the budget: those without a floor, and those with one.
	newcomers, borrowers list.List[Conn[P]]

	// The receives of many messages that are between two: those that start again at the next unlock, and those that wait for their queue.
	continuing, paused list.List[receive[P]]
	manyFrames         *[maxManyReads]transport.Frame // for readMany

	loans   loans
	spares  spares[P]
	sweeper progress.Sweeper
	poller  progress.Poller // for wildcard receives
	tries   wait.Hint[int]  // the calls of TryRecv that have found only empty rings
}

// The bits of Endpoint.waiting.
const (
	receivesWaiting = 1 << iota
	wildcardsWaiting
	messagesWaiting
	endpointClosed
)

// NewEndpoint returns an endpoint without connections.
func NewEndpoint[P any](scope *notify.Scope, cfg Config[P]) *Endpoint[P] {
	e := &Endpoint[P]{
		cfg:      cfg,
		scope:    scope,
		engine:   scope.Engine,
		maxEager: min(cmp.Or(cfg.MaxMessage, wire.EagerSize), wire.EagerSize),
		matcher:  match.New[receive[P], arrival[P]](),
		budget:   budget{limit: cfg.Budget, peerLimit: cfg.PeerBudget},
	}
	e.owner = notify.Owner{Scope: scope, Mutex: &e.mu, Locker: (*endpointLock[P])(e)}
	e.sweeper = progress.Sweeper{Period: e.sweepPeriod(), Lock: &e.mu, Sweep: e.sweep}
	e.poller.Init(e.engine)
	return e
}

func (e *Endpoint[P]) connections() []*Conn[P] {
	e.mu.Lock()
	defer e.mu.Unlock()
	return slices.Collect(e.conns.All())
}

// Peers returns the peers that are admitted and still connected, oldest first.
func (e *Endpoint[P]) Peers() (peers []P) {
	for _, c := range e.connections() {
		c.conn.Lock()
		if c.conn.Established() && c.alias == nil {
			peers = append(peers, c.peer)
		}
		c.conn.Unlock()
	}
	return peers
}

// BeginClose ends every receive, and starts closing every connection. It does not wait for the peers.
func (e *Endpoint[P]) BeginClose() {
	e.mu.Lock()
	e.closed = true
	for _, r := range e.matcher.Receives() {
		r.Value.Abort(net.ErrClosed)
	}
	for r := e.paused.Front(); r != nil; r = e.paused.Front() {
		r.Abort(net.ErrClosed)
	}
	e.unlock()
	for _, c := range e.connections() {
		c.conn.BeginClose()
	}
}

// Drain follows BeginClose. It waits until no connection has an operation left, and cuts off those that do when ctx ends.
func (e *Endpoint[P]) Drain(ctx context.Context) {
	for _, c := range e.connections() {
		c.conn.Drain(ctx)
	}
}

// FinishClose follows Drain. It waits for the connections to end, cuts them off when ctx does, and
// drops the messages that nobody received.
func (e *Endpoint[P]) FinishClose(ctx context.Context) error {
	for _, c := range e.connections() {
		c.conn.AwaitEnd(ctx)
	}
	e.mu.Lock()
	defer e.unlock()
	e.dropMessages(match.Any)
	e.sweeper.Stop()
	e.trim()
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
