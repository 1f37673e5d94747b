package collective

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"sync"
	"time"

	"github.com/weft/weft"
	"github.com/weft/weft/internal/coll"
	"github.com/weft/weft/internal/sys"
)

// The tags of the messages on a group's endpoint.
const (
	tagData = iota + 1
	tagNotice
	tagMemory
	tagSurvivor
	tagProposal
	tagCommit
)

// defaultPeerTimeout is that of weft.Config.
const defaultPeerTimeout = 10 * time.Second

// A mesh is a group's endpoint and its connections, which it makes when they are first needed. It is the Network of the
// group's algorithms, and belongs to the goroutine that is in a collective.
type mesh struct {
	*monitor
	job       *job
	id, port  string
	rankAddrs []rankAddr // by rank
	rank      int
	vector    *weft.AddressVector
	links     []link // by rank

	peerTimeout time.Duration
	dials       sync.WaitGroup

	cq *weft.CQ
	// cancelAll returns once the buffers of all exchanges are free.
	cancelAll         func()
	started, finished uint64
	window            [coll.Window]exchange
	completions       [2 * coll.Window]weft.Completion
}

type link struct {
	peer *weft.Peer
	// confirmed is true once the other rank is known to have the peer too. Until then this one must not leave, or the other could
	// not find the connection.
	confirmed bool
}

// An exchange has a send and a receive, whose IDs are twice its place in the window, and one more.
type exchange struct {
	ranks   [2]int
	pending [2]bool
}

const sending, receiving = 0, 1

func (j *job) newMesh(id string) (*mesh, error) {
	e, port, err := j.listen(id)
	if err != nil {
		return nil, err
	}
	cq, err := j.shared.NewCQ(2 * coll.Window)
	if err != nil {
		return nil, errors.Join(err, e.Close())
	}
	m := &mesh{monitor: newMonitor(j.shared, e), job: j, id: id, port: port, vector: e.NewAddressVector(), cq: cq}
	m.peerTimeout = cmp.Or(j.domain.PeerTimeout, defaultPeerTimeout)
	m.cancelAll = sync.OnceFunc(func() { _ = cq.Close() })
	return m, nil
}

func (m *mesh) close() error {
	if m.rankAddrs != nil { // it has a rank only once it belongs to a group
		m.leave(m.rank)
	}
	err := m.endpoint.Close()
	m.dials.Wait()
	m.watchers.Wait()
	m.cancelAll()
	_ = m.sent.Close()
	return err
}

// whileRunning returns a context that also ends when the collective is interrupted.
func (m *mesh) whileRunning(ctx context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(ctx)
	stop := context.AfterFunc(m.interrupted, cancel)
	return ctx, func() {
		stop()
		cancel()
	}
}

func (m *mesh) connect(ctx context.Context, rank int) (*link, error) {
	l := &m.links[rank]
	if l.peer != nil {
		return l, nil
	}
	running, cancel := m.whileRunning(ctx)
	defer cancel()
	p, err := m.reach(running, rank)
	if err != nil {
		return nil, m.fail(ctx, rank, err)
	}
	l.peer = p
	m.watch(rank, p, m.rank)
	return l, nil
}

// reach returns the peer of a rank. If ctx ends, the dial goes on until the mesh is closed: the other rank may be using the
// connection already, and would blame this one if it were dropped.
func (m *mesh) reach(ctx context.Context, rank int) (*weft.Peer, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	var p *weft.Peer
	dialled := make(chan error, 1)
	m.dials.Go(func() {
		var err error
		p, err = m.dial(rank)
		dialled <- err
	})
	select {
	case err := <-dialled:
		return p, err
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// localDialTimeout is in effect no limit. Only a network can lose a handshake without a sign, and an attempt that times out leaves
// a dead connection, which a stopped rank can take for a live one when it continues.
const localDialTimeout = 24 * time.Hour

// dial connects to a rank. It waits for a process that is stopped, as all of Weft does, but not for a host that is silent.
func (m *mesh) dial(rank int) (*weft.Peer, error) {
	addr, _ := m.vector.Lookup(rank)
	timeout := m.peerTimeout
	if isLocal(addr) {
		timeout = localDialTimeout
	}
	for {
		start := time.Now()
		attempt, cancel := context.WithTimeout(context.Background(), timeout)
		p, err := m.job.dial(attempt, m.vector, rank, m.id, m.rankAddrs[rank].JobRank)
		cancel()
		// A slow attempt has timed out here, or at a listener that has waited for this process while it was stopped.
		if err == nil || time.Since(start) < m.peerTimeout {
			return p, err
		}
		if !m.hostAnswers(addr) {
			return nil, errSilent
		}
	}
}

var errSilent = errors.New("its host does not answer")

// hostAnswers reports whether the kernel of a rank's host takes a connection for it.
func (m *mesh) hostAnswers(addr string) bool {
	if isLocal(addr) {
		return true
	}
	conn, err := (&net.Dialer{Timeout: m.peerTimeout}).DialContext(m.stopped, "tcp", addr)
	if err == nil {
		_ = conn.Close()
	}
	return err == nil
}

// Start implements coll.Network.
func (m *mesh) Start(ctx context.Context, x coll.Exchange) error {
	place := m.started % coll.Window
	m.window[place] = exchange{[2]int{x.To, x.From}, [2]bool{len(x.Send) > 0, len(x.Recv) > 0}}
	m.started++
	if len(x.Send) > 0 {
		l, err := m.connect(ctx, x.To)
		if err != nil {
			return err
		}
		message := weft.Outgoing{Tag: tagData, Buf: x.Send, Sync: !l.confirmed}
		if err := l.peer.PostSendMessage(message, weft.Notify{CQ: m.cq, ID: 2*place + sending}); err != nil {
			return m.fail(ctx, x.To, err)
		}
		l.confirmed = true
	}
	if len(x.Recv) > 0 {
		l, err := m.connect(ctx, x.From)
		if err != nil {
			return err
		}
		if err := m.endpoint.PostRecv(weft.Match{From: l.peer, Tag: tagData}, x.Recv, weft.Notify{CQ: m.cq, ID: 2*place + receiving}); err != nil {
			return m.fail(ctx, x.From, err)
		}
	}
	return nil
}

// Finish implements coll.Network.
func (m *mesh) Finish(ctx context.Context) error {
	oldest := &m.window[m.finished%coll.Window]
	for oldest.pending != [2]bool{} {
		n, err := m.cq.Wait(ctx, m.completions[:])
		if err != nil && oldest.pending[receiving] {
			return m.fail(ctx, oldest.ranks[receiving], err)
		} else if err != nil {
			return m.fail(ctx, oldest.ranks[sending], err)
		}
		for _, c := range m.completions[:n] {
			x, direction := &m.window[c.ID/2], c.ID%2
			x.pending[direction] = false
			if c.Err != nil {
				return m.fail(ctx, x.ranks[direction], c.Err)
			}
		}
	}
	m.finished++
	return nil
}

// fail ends all exchanges after an error in one with a rank. It announces that rank as lost, unless there is another cause.
func (m *mesh) fail(ctx context.Context, rank int, err error) error {
	m.cancelAll()
	if sys.OutOfDescriptors(err) {
		return err
	}
	m.announceAfterGrace(ctx, notice{rank: rank, cause: lost, detail: fmt.Errorf("%w: %w", errLost, err)})
	return &coll.Interruption{Awaited: rank}
}
