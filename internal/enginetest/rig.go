//go:build linux && !portable

package enginetest

import (
	"cmp"
	"context"
	"errors"
	"math"
	"runtime"
	"sync"
	"time"

	"github.com/weft/weft/internal/msg"
	"github.com/weft/weft/internal/notify"
	"github.com/weft/weft/internal/progress"
	"github.com/weft/weft/internal/rma"
	"github.com/weft/weft/internal/rma/amo"
	"github.com/weft/weft/internal/testenv"
	"github.com/weft/weft/internal/wire"
)

// The types and methods in this file do what those of the same names in package weft do.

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
			r.until("an engine can be polled", d.pollOnce)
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
	hub       notify.Hub[*Peer]
	regions   *rma.Table[*Peer]
	endpoints []*Endpoint
	marker    *marker
	closing   sync.Once
}

// NewDomain returns a domain without endpoints.
func (r *Rig) NewDomain() *Domain {
	d := &Domain{rig: r, hub: notify.Hub[*Peer]{Engine: testenv.Must(progress.New())}}
	d.regions = rma.NewTable(&d.hub, testenv.Patience, false)
	r.domains = append(r.domains, d)
	return d
}

// lock takes the domain's lock, and returns the function that releases it.
func (d *Domain) lock() (unlock func()) {
	d.hub.Engine.Lock()
	return d.hub.Engine.Unlock
}

// A marker is a source that tells whether Engine.Poll has made a pass, which it does not while another goroutine drives.
// It then leaves the engine, since the fast paths depend on the number of links.
type marker struct {
	handle          progress.Handle
	polling, served bool
}

func (m *marker) Service() progress.Status {
	if m.served = m.polling; m.served {
		return progress.Ended
	}
	return 0
}

// pollOnce tries to give a turn to every link that has work, and reports whether it could.
func (d *Domain) pollOnce() bool {
	defer d.lock()()
	engine := d.hub.Engine
	if engine.Closed() {
		return true
	}
	if d.marker == nil {
		d.marker = new(marker)
		testenv.Must(0, engine.Add(&d.marker.handle, newIdleLink(), d.marker))
	}
	m := d.marker
	engine.Refresh()
	engine.Kick(&m.handle)
	m.polling = true
	engine.Poll()
	if m.polling = false; m.served {
		d.marker = nil
	}
	return m.served
}

func newIdleLink() *Link {
	l := &Link{mu: new(sync.Mutex), in: new(pipe), out: new(pipe), doorbell: newDoorbell()}
	l.other = l
	return l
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
		err = errors.Join(err, d.hub.Engine.Close())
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
	messages *msg.Endpoint[*Peer]
	memory   *rma.Endpoint[*Peer]
}

// NewEndpoint returns an endpoint in a domain of its own.
func (r *Rig) NewEndpoint(cfg Config) *Endpoint { return r.NewDomain().NewEndpoint(cfg) }

// NewEndpoint returns an endpoint without peers.
func (d *Domain) NewEndpoint(cfg Config) *Endpoint {
	cfg.MaxPending, cfg.Linger = cmp.Or(cfg.MaxPending, 16<<10), cmp.Or(cfg.Linger, 2*testenv.Patience)
	e := &Endpoint{Domain: d, cfg: cfg}
	e.messages = msg.NewEndpoint(&d.hub, msg.Config[*Peer]{
		Budget: cmp.Or(cfg.Budget, 256<<20), PeerBudget: cmp.Or(cfg.PeerBudget, 48<<20),
		MaxMessage: cfg.MaxMessage, MaxPending: cfg.MaxPending,
		PeerTimeout: cmp.Or(cfg.PeerTimeout, time.Hour), Linger: cfg.Linger,
		OnEnd: func(*Peer, error) {}, OnStall: func(*Peer) {},
	})
	e.memory = rma.NewEndpoint(d.regions, e.messages.Scope(), rma.Config[*Peer]{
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
	conn     msg.Conn[*Peer]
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
	testenv.Must(0, toB.conn.AwaitWelcome(r.ctx))
	return toB, toA
}

func (e *Endpoint) newPeer(link *Link, other *Endpoint, dialled bool) *Peer {
	p := &Peer{Endpoint: e, Link: link}
	described := msg.Link{
		Link: link, Dialled: dialled, MaxMessage: uint64(other.cfg.MaxMessage), Rider: &p.memory,
		Features: wire.AllFeatures, Footprint: Footprint,
	}
	e.memory.Connect(&p.memory, p, &p.conn, link, described.Caps)
	testenv.Must(0, e.messages.Connect(&p.conn, p, described))
	p.conn.Admit()
	return p
}

// Send sends one message.
func (p *Peer) Send(ctx context.Context, tag uint64, buf []byte) error {
	return p.conn.Send(ctx, tag, buf)
}

// PostSend starts a Send.
func (p *Peer) PostSend(tag uint64, buf []byte, n Notify) error {
	return p.conn.PostSend(tag, buf, n.target())
}

// PostSendBuffers starts sending the concatenation of bufs.
func (p *Peer) PostSendBuffers(tag uint64, bufs [][]byte, n Notify) error {
	return p.conn.PostSendBuffers(tag, bufs, n.target())
}

// Flush waits for the operations that were posted on the peer's memory, and for the completed sends.
func (p *Peer) Flush(ctx context.Context) error {
	if err := p.memory.Flush(ctx); err != nil {
		return err
	}
	return p.conn.Flush(ctx)
}

// StartClose closes the connection. It returns once closing has begun.
func (p *Peer) StartClose() *Op {
	r, live := p.Endpoint.Domain.rig, p.PostSend(0, nil, Notify{})
	op := r.spawn(func(context.Context) (Message, error) { return Message{}, p.conn.Close(p.memory.CloseRemotes) })
	// A post without a CQ or counter is always refused, and for another reason once Close has begun.
	r.until("Close has begun", func() bool { return op.Ended() || !errors.Is(p.PostSend(0, nil, Notify{}), live) })
	return op
}

// Done is closed when the connection has ended.
func (p *Peer) Done() <-chan struct{} { return p.conn.Done() }

// Err returns why the connection has ended, or nil.
func (p *Peer) Err() error { return p.conn.Err() }

// Stats has the fields of weft.Stats.
type Stats msg.Stats

// Stats returns the peer's figures.
func (p *Peer) Stats() Stats { return Stats(p.conn.Stats()) }

// Stats returns the endpoint's figures.
func (e *Endpoint) Stats() Stats { return Stats(e.messages.Stats()) }

// A Match says which messages a receive wants.
type Match struct {
	From        *Peer
	Tag, Ignore uint64
}

// AnyFrom matches every message of p, or of all peers if p is nil.
func AnyFrom(p *Peer) Match { return Match{From: p, Ignore: math.MaxUint64} }

func (m Match) inner() msg.Match[*Peer] {
	inner := msg.Match[*Peer]{Tag: m.Tag, Ignore: m.Ignore}
	if m.From != nil {
		inner.From = &m.From.conn
	}
	return inner
}

// A Message describes a message, or a notice whose value is Tag.
type Message struct {
	From *Peer
	Tag  uint64
	Len  int
}

// Recv receives one message.
func (e *Endpoint) Recv(ctx context.Context, m Match, buf []byte) (Message, error) {
	message, err := e.messages.Recv(ctx, m.inner(), buf)
	return Message(message), err
}

// PostRecv starts a Recv.
func (e *Endpoint) PostRecv(m Match, buf []byte, n Notify) error {
	return e.messages.PostRecv(m.inner(), buf, n.target())
}

// Probe describes the message that a receive would get.
func (e *Endpoint) Probe(m Match) (Message, bool) {
	message, ok := e.messages.Probe(m.inner())
	return Message(message), ok
}

// Cancel ends the operations that were posted with n, and returns their number.
func (e *Endpoint) Cancel(n Notify) int { return e.messages.Cancel(*n.target()) }

// A Claim is a message that no receive can match any more.
type Claim struct {
	Message
	inner msg.Claim[*Peer]
}

// Claim takes a message without its bytes.
func (e *Endpoint) Claim(ctx context.Context, m Match) (Claim, error) {
	inner, message, err := e.messages.Claim(ctx, m.inner())
	return Claim{Message(message), inner}, err
}

// Recv receives the claimed message.
func (c Claim) Recv(ctx context.Context, buf []byte) error { return c.inner.Recv(ctx, buf) }

// Discard drops the claimed message.
func (c Claim) Discard() { c.inner.Discard() }

// Notify says where a posted operation reports its end.
type Notify struct {
	CQ      *CQ
	Counter *Counter
	ID      uint64
}

func (n Notify) target() *notify.Target[*Peer] {
	t := &notify.Target[*Peer]{ID: n.ID, Counter: n.Counter.unwrap()}
	if n.CQ != nil {
		t.CQ = &n.CQ.inner
	}
	return t
}

// A Completion is the end of an operation.
type Completion struct {
	ID uint64
	Message
	Err error
}

// A CQ is a completion queue.
type CQ struct {
	domain *Domain
	inner  notify.CQ[*Peer]
}

// NewCQ returns a queue of depth entries.
func (d *Domain) NewCQ(depth int) *CQ {
	q := &CQ{domain: d}
	q.inner.Init(&d.hub, depth)
	return q
}

// Poll takes up to n completions.
func (q *CQ) Poll(n int) []Completion {
	defer q.domain.lock()()
	return q.take(q.inner.Poll(n))
}

// Wait is Poll that waits for at least one completion.
func (q *CQ) Wait(ctx context.Context, n int) ([]Completion, error) {
	engine := q.domain.hub.Engine
	if !engine.TryLock() { // as in package weft, this keeps the lease
		engine.Lock()
	}
	defer engine.Unlock()
	n, err := q.inner.Wait(ctx, n)
	return q.take(n), err
}

func (q *CQ) take(n int) (out []Completion) {
	first, rest := q.inner.Pop(n)
	for _, part := range [][]notify.Completion[*Peer]{first, rest} {
		for _, c := range part {
			out = append(out, Completion{c.ID, Message(c.Message), c.Err})
		}
	}
	return out
}

// Close ends the operations that are posted to q.
func (q *CQ) Close() {
	defer q.domain.lock()()
	q.inner.Close()
}

// A Counter counts the operations that have ended.
type Counter struct {
	domain *Domain
	inner  notify.Counter[*Peer]
}

// NewCounter returns a counter at zero.
func (d *Domain) NewCounter() *Counter {
	c := &Counter{domain: d}
	c.inner.Init(&d.hub)
	return c
}

func (c *Counter) unwrap() *notify.Counter[*Peer] {
	if c == nil {
		return nil
	}
	return &c.inner
}

// Wait waits for threshold successes, or for the first failure.
func (c *Counter) Wait(ctx context.Context, threshold uint64) error {
	defer c.domain.lock()()
	return c.inner.Wait(ctx, threshold)
}

// Drain waits until every operation that was posted to c has ended.
func (c *Counter) Drain(ctx context.Context) error {
	defer c.domain.lock()()
	return c.inner.Drain(ctx)
}

// Count returns how many operations have succeeded and how many have failed.
func (c *Counter) Count() (succeeded, failed uint64) {
	defer c.domain.lock()()
	c.domain.hub.Engine.Poll()
	return c.inner.Successes, c.inner.Failures
}

// Err returns the first failure.
func (c *Counter) Err() error {
	defer c.domain.lock()()
	return c.inner.Err
}

// Close ends the operations that are posted to c.
func (c *Counter) Close() {
	defer c.domain.lock()()
	c.inner.Close()
}

// A PollSet reports which of its CQs and counters are ready.
type PollSet struct {
	domain *Domain
	inner  notify.PollSet
}

// A Pollable is a CQ or a counter.
type Pollable interface{ member() *notify.Member }

func (q *CQ) member() *notify.Member      { return &q.inner.Member }
func (c *Counter) member() *notify.Member { return &c.inner.Member }

// NewPollSet returns an empty set.
func (d *Domain) NewPollSet() *PollSet { return &PollSet{d, notify.PollSet{Engine: d.hub.Engine}} }

// Add makes p a member that is reported as id.
func (s *PollSet) Add(p Pollable, id uint64) error {
	defer s.domain.lock()()
	return s.inner.Add(p.member(), id)
}

// Remove undoes Add.
func (s *PollSet) Remove(p Pollable) {
	defer s.domain.lock()()
	s.inner.Remove(p.member())
}

// Poll returns the IDs of up to n members that are ready.
func (s *PollSet) Poll(n int) []uint64 {
	defer s.domain.lock()()
	ids := make([]uint64, n)
	return ids[:s.inner.Poll(ids)]
}

// Wait is Poll that waits for at least one member.
func (s *PollSet) Wait(ctx context.Context, n int) ([]uint64, error) {
	defer s.domain.lock()()
	ids := make([]uint64, n)
	n, err := s.inner.Wait(ctx, ids)
	return ids[:n], err
}

// Close ends the set's waits.
func (s *PollSet) Close() {
	defer s.domain.lock()()
	s.inner.Close()
}

// Access is the rights that a region's key gives.
type Access uint8

// The rights.
const (
	Read  = Access(rma.Read)
	Write = Access(rma.Write)
)

// A Region is memory that peers reach by frames.
type Region struct{ inner rma.Region[*Peer] }

// Register returns a region that is the concatenation of bufs.
func (d *Domain) Register(a Access, bufs ...[]byte) *Region {
	r := new(Region)
	testenv.Must(0, d.regions.Register(&r.inner, bufs, rma.Access(a)))
	return r
}

// Window returns a region of size bytes of r, from off.
func (r *Region) Window(off, size int64, a Access) *Region {
	w := new(Region)
	testenv.Must(0, r.inner.Window(&w.inner, off, size, rma.Access(a)))
	return w
}

// Key returns what a peer needs for Attach.
func (r *Region) Key() []byte { return r.inner.Key() }

// SetCounters has the operations of peers counted.
func (r *Region) SetCounters(reads, writes *Counter) error {
	return r.inner.SetCounters(reads.unwrap(), writes.unwrap())
}

// Close revokes the keys of r and its windows.
func (r *Region) Close() { r.inner.Close() }

// A Remote is a peer's region.
type Remote struct {
	Peer  *Peer
	inner rma.Remote[*Peer]
}

// Attach returns the peer's region that has this key.
func (p *Peer) Attach(ctx context.Context, key []byte) (*Remote, error) {
	r := &Remote{Peer: p}
	return r, p.memory.Attach(ctx, &r.inner, key)
}

// Work is an operation on a Remote, for Do or Post.
type Work struct{ inner rma.Work }

// Get reads into buf from off.
func Get(off int64, buf []byte) Work {
	return Work{rma.Work{Kind: wire.Get, Off: off, Arrays: amo.Arrays{Old: buf}}}
}

// Put writes buf at off.
func Put(off int64, buf []byte) Work {
	return Work{rma.Work{Kind: wire.Put, Off: off, Arrays: amo.Arrays{Operand: buf}}}
}

// PutWithNotice is a Put after which the owner gets a notice.
func PutWithNotice(off int64, buf []byte, notice uint64) Work {
	w := Put(off, buf)
	w.inner.HasNotice, w.inner.Notice = true, notice
	return w
}

// AddBytes atomically adds each byte of operand to one of the region from off. Unless old is empty, it fetches them.
func AddBytes(off int64, operand, old []byte) Work {
	arrays := amo.Arrays{Operand: operand, Old: old}
	return Work{rma.Work{Kind: wire.Atomic, Off: off, Type: amo.TypeOf[uint8](), Op: amo.Sum, Arrays: arrays}}
}

// Do does w and waits for its end.
func (r *Remote) Do(ctx context.Context, w Work) error { return r.inner.Do(ctx, &w.inner) }

// Post starts w.
func (r *Remote) Post(w Work, n Notify) error { return r.inner.Post(&w.inner, n.target()) }

// FetchAdd adds delta to the value at off.
func (r *Remote) FetchAdd(ctx context.Context, off int64, delta uint64) (old uint64, err error) {
	return rma.Scalar(ctx, &r.inner, off, amo.Sum, delta, 0)
}

// CompareAndSwap stores next at off if the value there is want.
func (r *Remote) CompareAndSwap(ctx context.Context, off int64, want, next uint64) (old uint64, err error) {
	return rma.Scalar(ctx, &r.inner, off, amo.SwapIfEqual, next, want)
}

// Size returns the number of bytes.
func (r *Remote) Size() int64 { return r.inner.Size() }

// Close ends the operations on r.
func (r *Remote) Close() { r.inner.Close() }

// RecvNotice waits for the oldest notice.
func (e *Endpoint) RecvNotice(ctx context.Context) (Message, error) {
	notice, err := e.memory.RecvNotice(ctx)
	return Message(notice), err
}

// PostRecvNotice starts a RecvNotice.
func (e *Endpoint) PostRecvNotice(n Notify) error { return e.memory.PostRecvNotice(n.target()) }
