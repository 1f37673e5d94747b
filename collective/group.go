package collective

import (
	"context"
	"errors"
	"fmt"
	"net"
	"sync"

	"github.com/weft/weft"
	"github.com/weft/weft/internal/coll"
	"github.com/weft/weft/internal/node"
)

// A Group is some ranks of a job, numbered from 0. It runs one collective at a time, and a call that finds another in progress
// fails. Its other methods are safe for concurrent use.
type Group struct {
	job   *job
	mesh  *mesh
	ranks map[int]int // by rank in the job

	closing     context.Context // ends when Close is called
	markClosing context.CancelFunc
	closeOnce   sync.Once

	running sync.Mutex // held during a collective
	comm    *coll.Comm
	node    *node.Node
	unmap   func()
	closed  bool
}

// A rankAddr says which rank of the job a rank of a group is, and where it listens for that group.
type rankAddr struct {
	JobRank int    `json:"rank"`
	Port    string `json:"port"` // of the group's endpoint, from portOf
}

// newGroup returns a group that has yet to form. It owns the mesh.
func (j *job) newGroup(m *mesh, rankAddrs []rankAddr) *Group {
	j.references.Add(1)
	g := &Group{job: j, mesh: m, ranks: make(map[int]int, len(rankAddrs))}
	g.closing, g.markClosing = context.WithCancel(context.Background())
	for rank, s := range rankAddrs {
		g.ranks[s.JobRank] = rank
	}
	m.rank, m.rankAddrs, m.links = g.ranks[j.Rank], rankAddrs, make([]link, len(rankAddrs))
	return g
}

// Rank returns this process's rank in the group.
func (g *Group) Rank() int { return g.mesh.rank }

// Size returns the number of ranks.
func (g *Group) Size() int { return len(g.mesh.rankAddrs) }

// Domain returns the domain of [Group.Endpoint], in which the program can make regions for the other ranks. All groups that
// descend from one Join share it, and closing the last of them closes it.
func (g *Group) Domain() *weft.Domain { return g.job.shared }

// Endpoint returns the endpoint of the peers that [Group.Peer] returns. It is for the program's own messages, and no collective
// uses it. All groups that descend from one Join share it.
func (g *Group) Endpoint() *weft.Endpoint { return g.job.endpoint }

// Peer returns the peer of a rank, and connects to it if need be. Two ranks share one connection, whichever asks first. As with
// a [weft.AddressVector], only a wildcard receive gets a message whose sender has closed before this call.
func (g *Group) Peer(ctx context.Context, rank int) (*weft.Peer, error) {
	if rank < 0 || rank >= g.Size() {
		return nil, fmt.Errorf("collective: Peer: %w: rank %d of %d", weft.ErrOutOfRange, rank, g.Size())
	}
	jobRank := g.mesh.rankAddrs[rank].JobRank
	p, err := g.job.dial(ctx, g.job.vector, jobRank, g.job.id, jobRank)
	if err != nil {
		return nil, fmt.Errorf("collective: Peer of rank %d: %w", rank, err)
	}
	return p, nil
}

// RankOf returns the rank of a peer of [Group.Endpoint], such as the sender of a message, if it is in this group.
func (g *Group) RankOf(p *weft.Peer) (rank int, ok bool) {
	if p == nil {
		return 0, false
	}
	if rank, _, ok = parseName(g.job.id, p); ok {
		rank, ok = g.ranks[rank]
	}
	return rank, ok
}

// Close leaves the group. It is no collective: the other ranks can finish those that this one has completed, and their later ones
// fail. A collective that is in progress here ends with net.ErrClosed. A second call returns nil.
//
// A rank that exits without Close looks dead to those that have not finished yet.
func (g *Group) Close() error {
	var err error
	g.closeOnce.Do(func() {
		g.markClosing()
		if !g.running.TryLock() {
			g.mesh.announce(notice{rank: g.Rank(), cause: closed, detail: net.ErrClosed})
			g.running.Lock()
		}
		defer g.running.Unlock()
		err = g.close()
	})
	return err
}

func (g *Group) close() error {
	if g.closed {
		return nil
	}
	g.closed = true
	if g.node != nil {
		g.node.Close()
		g.unmap()
	}
	// What the group's own endpoint could not deliver was for ranks that have left. The others notice what they lack.
	_ = g.mesh.close()
	return g.job.release()
}

// translateRank turns a rank of other, which descends from g, into that process's rank in g.
func (g *Group) translateRank(other *Group, rank int) int {
	return g.ranks[other.mesh.rankAddrs[rank].JobRank]
}

// lock takes g.running, unless it returns an error.
func (g *Group) lock() error {
	switch locked := g.running.TryLock(); {
	case locked && !g.closed:
		return nil
	case locked:
		g.running.Unlock()
	case g.closing.Err() == nil:
		return errBusy
	}
	return net.ErrClosed
}

// run runs a collective.
func (g *Group) run(ctx context.Context, call *coll.Call) error {
	err := g.lock()
	if err == nil {
		err = g.runLocked(ctx, call)
		g.running.Unlock()
	}
	if err != nil {
		return fmt.Errorf("collective: %v: %w", call.Kind, err)
	}
	return nil
}

func (g *Group) runLocked(ctx context.Context, call *coll.Call) error {
	if err := g.mesh.begin(); err != nil {
		return err
	}
	err := g.comm.Do(ctx, call)
	if err == nil || coll.Recoverable(err) {
		return err
	}
	return g.fail(ctx, err)
}

// fail ends the group after an error, and returns its first cause. If no notice has that, it is this rank.
func (g *Group) fail(ctx context.Context, err error) error {
	n := notice{rank: g.Rank(), cause: failed, after: g.mesh.begun.Load() - 1, awaited: g.Rank(), detail: err}
	if ctx.Err() != nil {
		n.cause, n.detail = gaveUp, ctx.Err()
	}
	if i, ok := errors.AsType[*coll.Interruption](err); ok {
		n.awaited = i.Awaited
	}
	g.mesh.announce(n)
	return g.mesh.firstCause()
}
