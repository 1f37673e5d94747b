package collective

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weft/weft"
)

// A notice says that a rank takes no part in a group's collectives from some point on. Each rank passes it on to those that it
// is connected to, whether or not it is in a collective itself.
type notice struct {
	rank    int
	cause   cause
	after   uint64 // the last collective, counting from 1, that the others can still complete
	awaited int    // for whom the rank was waiting, or the rank itself

	detail error // if it has happened in this process
}

type cause uint64

const (
	lost cause = iota + 1
	closed
	gaveUp
	shrinks
	failed
	greets // the sender watches this connection; the notice rules out nothing
)

// A rank whose connection has failed waits for a notice before it blames the peer, which may only have left because of another.
const (
	// noticeGrace is long enough for a busy host. It does not delay the news of a death, which the dead rank's neighbours announce.
	noticeGrace = 2 * time.Second
	// formingGrace applies while the group forms, when a rank may have no neighbour that watches it.
	formingGrace = 100 * time.Millisecond
)

type noticeWords [4]uint64

func (n notice) words() *noticeWords {
	return &noticeWords{uint64(n.rank), uint64(n.cause), n.after, uint64(n.awaited)}
}

func (w *noticeWords) notice() notice {
	return notice{rank: int(w[0]), cause: cause(w[1]), after: w[2], awaited: int(w[3])}
}

func (n notice) err() error {
	reason := n.detail
	switch {
	case reason != nil:
	case n.cause == lost:
		reason = errLost
	case n.cause == closed:
		reason = errors.New("it has closed the group")
	case n.cause == gaveUp:
		reason = errors.New("its context has ended")
	case n.cause == shrinks:
		reason = errors.New("it has called Shrink")
	default:
		reason = errors.New("it has had an error")
	}
	if n.cause == gaveUp && n.awaited != n.rank {
		reason = fmt.Errorf("%w while waiting for rank %d", reason, n.awaited)
	}
	return &RankError{Rank: n.rank, Err: reason}
}

// A monitor keeps a group's notices, and interrupts the collective that one of them rules out. A rank that has left after its last
// collective does not interrupt those that are still finishing it.
type monitor struct {
	// A collective raises begun and then reads last, and a notice lowers last and then reads begun. So one sees the other.
	begun, last atomic.Uint64
	// interrupted ends when the collective in progress cannot complete.
	interrupted context.Context
	interrupt   context.CancelFunc
	// stopped ends when this rank leaves the group.
	stopped context.Context
	stop    context.CancelFunc

	endpoint *weft.Endpoint
	sent     *weft.Counter
	watchers sync.WaitGroup

	mu      sync.Mutex
	notices []notice // in the order of arrival; each rules out more than those before it
	peers   []*weft.Peer
}

func newMonitor(d *weft.Domain, e *weft.Endpoint) *monitor {
	m := &monitor{endpoint: e, sent: d.NewCounter()}
	m.last.Store(math.MaxUint64)
	m.interrupted, m.interrupt = context.WithCancel(context.Background())
	m.stopped, m.stop = context.WithCancel(context.Background())
	return m
}

// begin counts a collective, and returns the error that rules it out, if any.
func (m *monitor) begin() error {
	if m.begun.Add(1) > m.last.Load() {
		return m.firstCause()
	}
	return nil
}

// firstCause returns the error of the first notice that rules out the latest collective, or nil. Later ones tend to be its consequences.
func (m *monitor) firstCause() error {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, n := range m.notices {
		if n.after < m.begun.Load() {
			return n.err()
		}
	}
	return nil
}

// announce takes a notice, and passes it on if it is news. It does that first, since the program may exit once it is interrupted.
func (m *monitor) announce(n notice) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.stopped.Err() != nil || n.after >= m.last.Load() {
		return
	}
	for _, p := range m.peers {
		m.tell(p, n)
	}
	m.notices = append(m.notices, n)
	m.last.Store(n.after)
	if m.begun.Load() > n.after {
		m.interrupt()
	}
}

// announceAfterGrace announces a notice after the grace period, unless the collective is interrupted or ctx ends first.
func (m *monitor) announceAfterGrace(ctx context.Context, n notice) {
	grace := noticeGrace
	if m.begun.Load() <= 1 {
		grace = formingGrace
	}
	select {
	case <-m.interrupted.Done():
	case <-ctx.Done():
	case <-time.After(grace):
		m.announce(n)
	}
}

// leave tells every peer all that is known, and that this rank has done its part in the collectives that it has begun. Later
// notices are ignored, such as those of the connections that it is about to close.
func (m *monitor) leave(self int) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.stop()
	for _, p := range m.endpoint.Peers() {
		for _, n := range append(m.notices, notice{rank: self, cause: closed, after: m.begun.Load()}) {
			m.tell(p, n)
		}
	}
}

func (m *monitor) tell(p *weft.Peer, n notice) {
	_ = p.PostSend(tagNotice, weft.Bytes(n.words()[:]), weft.Notify{Counter: m.sent}) // a peer that has ended needs none
}

// watch exchanges notices with a rank from now on.
func (m *monitor) watch(rank int, p *weft.Peer, self int) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.peers = append(m.peers, p)
	for _, n := range m.notices {
		m.tell(p, n)
	}
	m.tell(p, notice{rank: self, cause: greets, after: math.MaxUint64})
	m.watchers.Go(func() { m.listenTo(rank, p, self) })
}

// listenTo takes a rank's notices until its connection ends, and then announces that end.
//
// A rank that has sent anything has sent all its notices, so the end of its connection is news. Otherwise the rank may have left
// because of another while it was still dialling, and its notices come through its neighbours.
func (m *monitor) listenTo(rank int, p *weft.Peer, self int) {
	var heard, left bool
	n, err := m.receive(p)
	for ; err == nil; n, err = m.receive(p) {
		m.announce(n)
		heard, left = true, left || n.rank == rank && n.cause != greets
	}
	end := notice{rank: rank, cause: lost}
	if errors.Is(err, io.EOF) {
		end.cause = closed // unless it has left, it has closed its domain and not its group
	}
	switch {
	case errors.Is(err, net.ErrClosed):
		m.announce(notice{rank: self, cause: closed, detail: net.ErrClosed})
	case !heard:
		m.announceAfterGrace(m.stopped, end)
	case end.cause == lost || !left:
		m.announce(end)
	}
}

func (m *monitor) receive(p *weft.Peer) (notice, error) {
	var words noticeWords
	_, err := m.endpoint.Recv(context.Background(), weft.Match{From: p, Tag: tagNotice}, weft.Bytes(words[:]))
	return words.notice(), err
}
