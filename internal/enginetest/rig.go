//go:build linux && !portable

package enginetest

import (
	"cmp"
	"context"
	"errors"
	"runtime"
	"sync"
	"time"

	"github.com/weft/weft/internal/conn"
	"github.com/weft/weft/internal/msg"
	"github.com/weft/weft/internal/notify"
	"github.com/weft/weft/internal/progress"
	"github.com/weft/weft/internal/rma"
	"github.com/weft/weft/internal/testenv"
	"github.com/weft/weft/internal/wire"
)

// The types and methods of the rig do what those of the same names in package weft do.

const (
	// MinBudget is the smallest budget of an endpoint.
	MinBudget = msg.MinBudget
	// MinPeerBudget is the smallest budget of a peer, and also the share of the endpoint's that each has to itself.
	MinPeerBudget = msg.MinPeerBudget
	// MaxNotices is how many notices an endpoint keeps.
	MaxNotices = rma.MaxNotices
	// Footprint is what a peer that has left counts against the budget while messages of it wait.
	Footprint = 3 << 10
)

// TB is the part of testing.TB that rapid.T has too.
type TB interface {
	Helper()
	Fatalf(format string, args ...any)
	Cleanup(func())
}

// A Rig is the domains and links of one test. Its own methods are for the test's goroutine.
type Rig struct {
	// Sockets makes the links of later connections transport.Sockets.
	Sockets bool
	// Lacking is the features that later connections do without.
	Lacking wire.Features

	tb      TB
	domains []*Domain
	links   []*Link
	ctx     context.Context // of the blocking calls
	calls   sync.WaitGroup
}

// New returns an empty rig, which is closed when the test ends.
func New(tb TB) *Rig {
	ctx, cancel := context.WithCancel(context.Background())
	r := &Rig{tb: tb, ctx: ctx}
	tb.Cleanup(func() {
		for _, l := range r.links {
			l.Crash()
		}
		cancel()
		r.calls.Wait()
		for _, d := range r.domains {
			_ = d.Close() // it reports what the crash has dropped
		}
	})
	return r
}

// Settle drives every engine until nothing moves. It delivers no frame. A blocking call that has ended by then may not
// have returned yet.
func (r *Rig) Settle() {
	r.tb.Helper()
	for _, l := range r.links {
		l.Deliver(0)
	}
	// One quiet round is not enough: a connection can schedule another without touching a link.
	quiet := 0
	r.until("the engines are idle", func() bool {
		before := r.activity()
		for _, d := range r.domains {
			d.serviceAll()
		}
		if quiet++; r.activity() != before {
			quiet = 0
		}
		return quiet == 2
	})
}

func (r *Rig) activity() (sum int) {
	for _, l := range r.links {
		sum += l.activity()
	}
	return sum
}

func (r *Rig) until(what string, holds func() bool) {
	r.tb.Helper()
	for deadline := time.Now().Add(testenv.Patience); !holds(); runtime.Gosched() {
		if time.Now().After(deadline) {
			r.tb.Fatalf("gave up waiting until %s", what)
		}
	}
}

// Deliver lets up to n frames that were sent to p reach the other end, settles, and returns the frames.
func (r *Rig) Deliver(p *Peer, n int) []Frame {
	r.tb.Helper()
	r.Settle()
	frames := p.Link.Deliver(n)
	r.Settle()
	return frames
}

// Exchange delivers all frames, on every link and in both directions, until no more are sent.
func (r *Rig) Exchange() {
	r.tb.Helper()
	r.until("no more frames are sent", func() bool {
		r.Settle()
		delivered := 0
		for _, l := range r.links {
			delivered += len(l.Deliver(All))
		}
		return delivered == 0
	})
}

// A Domain is one engine.
type Domain struct {
	rig       *Rig
	engine    *progress.Engine
	regions   *rma.Table[*Peer]
	endpoints []*Endpoint
	peers     []*Peer
	closing   sync.Once
}

// NewDomain returns a domain without endpoints.
func (r *Rig) NewDomain() *Domain {
	d := &Domain{rig: r, engine: testenv.Must(progress.New(0))}
	d.regions = rma.NewTable[*Peer](d.engine, testenv.Patience, false)
	r.domains = append(r.domains, d)
	return d
}

// serviceAll gives a turn to every link that has work.
func (d *Domain) serviceAll() {
	d.engine.HearDoorbells()
	for _, p := range d.peers {
		p.conn.Lock()
		p.conn.ServiceNow()
		p.conn.Unlock()
	}
}

// Close closes the endpoints, the engine and the regions.
func (d *Domain) Close() (err error) {
	d.closing.Do(func() {
		for _, e := range d.endpoints {
			e.beginClose()
		}
		for _, e := range d.endpoints {
			err = errors.Join(err, e.finishClose())
		}
		err = errors.Join(err, d.engine.Close())
		d.regions.Close()
	})
	return err
}

// Config is the settings of an endpoint. By default its budgets are large, and no timeout passes within a test.
type Config struct {
	Budget, PeerBudget     int
	MaxMessage, MaxPending int
	PeerTimeout, Linger    time.Duration
}

// An Endpoint receives the messages and notices of its peers.
type Endpoint struct {
	Domain   *Domain
	cfg      Config
	scope    notify.Scope
	messages *msg.Endpoint[*Peer]
	memory   *rma.Endpoint[*Peer]
}

// NewEndpoint returns an endpoint in a domain of its own.
func (r *Rig) NewEndpoint(cfg Config) *Endpoint { return r.NewDomain().NewEndpoint(cfg) }

// NewEndpoint returns an endpoint without peers.
func (d *Domain) NewEndpoint(cfg Config) *Endpoint {
	cfg.MaxPending, cfg.Linger = cmp.Or(cfg.MaxPending, 16<<10), cmp.Or(cfg.Linger, 2*testenv.Patience)
	e := &Endpoint{Domain: d, cfg: cfg}
	e.scope.Engine = d.engine
	e.messages = msg.NewEndpoint(&e.scope, msg.Config[*Peer]{
		Budget: cmp.Or(cfg.Budget, 256<<20), PeerBudget: cmp.Or(cfg.PeerBudget, 48<<20),
		MaxMessage: cfg.MaxMessage, MaxPending: cfg.MaxPending, MaxBorrowed: 1 << 30,
		PeerTimeout: cmp.Or(cfg.PeerTimeout, time.Hour), Linger: cfg.Linger,
		OnEnd: func(*Peer, error) {}, OnStall: func(*Peer) {}, OnUnregistered: func(*Peer, error) {},
	})
	e.memory = rma.NewEndpoint(d.regions, &e.scope, rma.Config[*Peer]{
		MaxPending: cfg.MaxPending, OnFault: func(*Peer, error) {}, OnUnpinned: func(*Peer, error) {},
	})
	d.endpoints = append(d.endpoints, e)
	return e
}

// StartClose closes the endpoint. It returns once closing has begun.
func (e *Endpoint) StartClose() *Op {
	e.beginClose()
	return e.Domain.rig.spawn(func(context.Context) (Message, error) { return Message{}, e.finishClose() })
}

func (e *Endpoint) beginClose() {
	e.messages.BeginClose()
	e.memory.BeginClose()
}

func (e *Endpoint) finishClose() error {
	ctx, cancel := context.WithTimeout(context.Background(), e.cfg.Linger)
	defer cancel()
	e.messages.Drain(ctx)
	e.memory.CloseMapped()
	return e.messages.FinishClose(ctx)
}

// A Peer is one end of a connection.
type Peer struct {
	Endpoint *Endpoint // at this end
	Link     *Link     // this end, so Link.Deliver delivers what was sent to the peer
	conn     conn.Conn
	messages msg.Conn[*Peer]
	memory   rma.Link[*Peer]
}

// Connect has a dial b over a link of capacity frames, and delivers the first credits. It returns b as a peer of a, and a as
// a peer of b.
func (r *Rig) Connect(a, b *Endpoint, capacity int) (toB, toA *Peer) {
	r.tb.Helper()
	linkA, linkB := NewLinks(capacity)
	r.links = append(r.links, linkA, linkB)
	toB, toA = a.newPeer(linkA, b, true), b.newPeer(linkB, a, false)
	r.Deliver(toB, All)
	r.Deliver(toA, All)
	testenv.Must(0, toB.messages.AwaitAdmission(r.ctx))
	return toB, toA
}

func (e *Endpoint) newPeer(link *Link, other *Endpoint, dialled bool) *Peer {
	p := &Peer{Endpoint: e, Link: link}
	described := msg.Link{
		Link: link, Dialled: dialled, MaxMessage: uint64(other.cfg.MaxMessage),
		Features: wire.AllFeatures &^ e.Domain.rig.Lacking, Footprint: Footprint,
	}
	if e.Domain.rig.Sockets {
		described.Link = socket{link}
	}
	e.memory.Connect(&p.memory, p, &p.conn, described.Link, described.Caps)
	testenv.Must(0, e.messages.Connect(&p.messages, p, &p.conn, &p.memory, described))
	e.Domain.peers = append(e.Domain.peers, p)
	p.messages.Admit()
	return p
}
