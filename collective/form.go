package collective

import (
	"context"
	"errors"
	"strconv"

	"github.com/weft/weft"
	"github.com/weft/weft/internal/coll"
	"github.com/weft/weft/internal/node"
	"github.com/weft/weft/internal/sys"
)

// form makes a new group ready. It counts as the group's first collective, and its error is a RankError.
func (g *Group) form(ctx context.Context) error {
	_ = g.mesh.begin()
	if err := g.setUp(ctx); err != nil {
		return g.fail(ctx, err)
	}
	return nil
}

func (g *Group) setUp(ctx context.Context) error {
	addrs, keys := make([]string, g.Size()), make([]string, g.Size())
	for rank, s := range g.mesh.rankAddrs {
		member := g.job.members[s.JobRank]
		addrs[rank], keys[rank] = member.addr(s.Port), member.Memory
		if member.Memory == "" { // it is a host of its own
			keys[rank] = strconv.Itoa(rank)
		}
	}
	if _, err := g.mesh.vector.Insert(addrs...); err != nil {
		return err
	}
	// Notices go round this ring, so they reach every rank even if one other is stopped.
	for _, rank := range []int{(g.Rank() + 1) % g.Size(), (g.Rank() + g.Size() - 1) % g.Size()} {
		if rank != g.Rank() {
			if _, err := g.mesh.connect(ctx, rank); err != nil {
				return err
			}
		}
	}
	layout := coll.NewLayout(keys)
	hostRanks := layout.Hosts[layout.HostOf[g.Rank()]]
	memory, unmap, err := g.shareMemory(ctx, hostRanks)
	if err != nil {
		return err
	}
	g.node, g.unmap = node.New(memory, layout.Local(g.Rank()), len(hostRanks), node.Capacity, g.job.domain.MaxSpin), unmap
	context.AfterFunc(g.mesh.interrupted, func() {
		g.node.Abort()
		g.mesh.cancelAll()
	})
	g.comm = coll.New(layout, g.Rank(), g.node, g.mesh, coll.Defaults)
	return g.comm.Do(ctx, &coll.Call{Kind: coll.Barrier})
}

// shareMemory returns the memory of this host's ranks. The first of them allocates it.
func (g *Group) shareMemory(ctx context.Context, hostRanks []int) (memory []byte, unmap func(), err error) {
	size := node.MemorySize(len(hostRanks), node.Capacity)
	switch {
	case len(hostRanks) == 1:
		return sys.AsBytes(make([]uint64, size/8)), func() {}, nil
	case g.Rank() != hostRanks[0]:
		return g.attachMemory(ctx, hostRanks[0], size)
	}
	region, err := g.job.shared.Alloc(size, weft.RemoteRead|weft.RemoteWrite)
	if err != nil {
		return nil, nil, err
	}
	for _, rank := range hostRanks[1:] {
		if err := g.offerMemory(ctx, rank, region); err != nil {
			_ = region.Close()
			return nil, nil, err
		}
	}
	memory, release := region.Retain() // the program can close the domain
	return memory, func() {
		release()
		_ = region.Close()
	}, nil
}

func (g *Group) offerMemory(ctx context.Context, rank int, region *weft.Region) error {
	l, err := g.mesh.connect(ctx, rank)
	if err != nil {
		return err
	}
	if err := l.peer.Send(ctx, tagMemory, region.Key()); err != nil {
		return g.mesh.fail(ctx, rank, err)
	}
	return nil
}

func (g *Group) attachMemory(ctx context.Context, leader, size int) (memory []byte, unmap func(), err error) {
	l, err := g.mesh.connect(ctx, leader)
	if err != nil {
		return nil, nil, err
	}
	running, cancel := g.mesh.whileRunning(ctx)
	defer cancel()
	key := make([]byte, maxKeySize)
	m, err := g.mesh.endpoint.Recv(running, weft.Match{From: l.peer, Tag: tagMemory}, key)
	if err != nil {
		return nil, nil, g.mesh.fail(ctx, leader, err)
	}
	remote, err := l.peer.Attach(running, key[:m.Len])
	if err != nil {
		return nil, nil, g.mesh.fail(ctx, leader, err)
	}
	if memory, unmap = remote.Retain(); len(memory) != size {
		unmap()
		return nil, nil, errors.New("cannot map the memory of the ranks of this host: " + l.peer.Info().Route)
	}
	return memory, unmap, nil
}

// maxKeySize is that of a region's key.
const maxKeySize = 64
