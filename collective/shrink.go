package collective

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"sync"

	"github.com/weft/weft"
	"github.com/weft/weft/internal/launch"
	"github.com/weft/weft/internal/sys"
)

// Shrink returns a new group of the ranks that call it, in their old order, and closes g even if it fails. It waits until each
// other rank has called it too, has closed g, or has died. So a rank whose context has ended a collective chooses whether it stays.
//
// Ranks that a broken network keeps apart each form a group of their own, so check that enough remain.
func (g *Group) Shrink(ctx context.Context) (*Group, error) {
	next, err := g.shrink(ctx)
	if err != nil {
		return nil, fmt.Errorf("collective: Shrink: %w", err)
	}
	return next, nil
}

func (g *Group) shrink(ctx context.Context) (*Group, error) {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	defer context.AfterFunc(g.closing, func() { cancel(net.ErrClosed) })()
	for latest := g; ; {
		var err error
		if latest, err = latest.successor(ctx, g); err != nil {
			return nil, err
		}
		e, failed := errors.AsType[*RankError](latest.form(ctx))
		if !failed {
			return latest, nil
		}
		if e.Rank == latest.Rank() { // otherwise another rank has gone meanwhile
			_ = latest.Close()
			return nil, cmp.Or(context.Cause(ctx), e.Err)
		}
	}
}

// successor closes g, and returns a group that has yet to form. Its errors have the ranks of the group that the program knows.
func (g *Group) successor(ctx context.Context, known *Group) (*Group, error) {
	if err := g.lock(); err != nil {
		return nil, err
	}
	defer g.running.Unlock()
	defer func() { _ = g.close() }() // those that have not decided yet must not wait for this rank
	g.mesh.announce(notice{rank: g.Rank(), cause: shrinks, after: g.mesh.begun.Load()})
	m, err := g.job.newMesh(digest(g.mesh.id, "shrunk"))
	if err != nil {
		return nil, err
	}
	e := &consensus{Group: g, known: known, own: rankAddr{g.job.Rank, m.port}}
	if err := e.run(ctx); err != nil {
		_ = m.close()
		return nil, err
	}
	return g.job.newGroup(m, e.proposal), nil
}

// A consensus has the survivors agree on who they are, even if more die meanwhile.
//
// The lowest rank that is alive collects their addresses, proposes the list to all, and commits once all have it. A rank decides when
// it gets the commit. If the collector dies, the next takes over, and proposes the list that it has, if it has one. So once any
// rank has decided, no other list is proposed.
type consensus struct {
	*Group
	known    *Group
	own      rankAddr
	proposal []rankAddr
}

// maxAsked bounds the ranks that the collector dials or waits for at a time.
const maxAsked = 64

func (e *consensus) run(ctx context.Context) error {
	silent := map[string]bool{} // hosts, so that each costs the time only once
	for collector := range e.Rank() {
		host := e.job.members[e.mesh.rankAddrs[collector].JobRank].Host
		if silent[host] {
			continue
		}
		err := e.follow(ctx, collector)
		switch {
		case err == nil:
			return nil
		case ctx.Err() != nil:
			return fmt.Errorf("%w while waiting for rank %d to collect the survivors", context.Cause(ctx), e.known.translateRank(e.Group, collector))
		case !isGone(err):
			return err
		}
		silent[host] = errors.Is(err, errSilent)
	}
	return e.collect(ctx)
}

// isGone reports whether an error in talking to a rank is due to that one, and not to this process.
func isGone(err error) bool {
	return !sys.OutOfDescriptors(err) && !errors.Is(err, net.ErrClosed) && !errors.Is(err, errLeftOut)
}

var errLeftOut = errors.New("the other ranks have gone on without this one")

func (e *consensus) follow(ctx context.Context, collector int) error {
	p, err := e.mesh.reach(ctx, collector)
	if err != nil {
		return err
	}
	if err := sendJSON(ctx, p, tagSurvivor, e.own); err != nil {
		return err
	}
	proposal, _, err := recvJSON[[]rankAddr](ctx, e.mesh.endpoint, weft.Match{From: p, Tag: tagProposal})
	if err != nil {
		return err
	}
	if !slices.Contains(proposal, e.own) || slices.ContainsFunc(proposal, e.isUnknown) {
		return errLeftOut
	}
	e.proposal = proposal
	_, err = e.mesh.endpoint.Recv(ctx, weft.Match{From: p, Tag: tagCommit}, nil)
	return err
}

func (e *consensus) isUnknown(s rankAddr) bool {
	_, ok := e.ranks[s.JobRank]
	return !ok
}

// A follower is what the collector has from a higher rank.
type follower struct {
	rank     int
	peer     *weft.Peer
	rankAddr rankAddr
	err      error
}

func (e *consensus) collect(ctx context.Context) error {
	var followers []*follower
	for rank := e.Rank() + 1; rank < e.Size(); rank++ {
		followers = append(followers, &follower{rank: rank})
	}
	followers, err := e.askAll(ctx, followers, func(f *follower) (err error) {
		if f.peer, err = e.mesh.reach(ctx, f.rank); err == nil {
			f.rankAddr, _, err = recvJSON[rankAddr](ctx, e.mesh.endpoint, weft.Match{From: f.peer, Tag: tagSurvivor})
		}
		return err
	})
	if err != nil {
		return err
	}
	if e.proposal == nil {
		e.proposal = []rankAddr{e.own}
		for _, f := range followers {
			e.proposal = append(e.proposal, f.rankAddr)
		}
	}
	if followers, err = e.askAll(ctx, followers, func(f *follower) error { return sendJSON(ctx, f.peer, tagProposal, e.proposal) }); err == nil {
		_, err = e.askAll(ctx, followers, func(f *follower) error { return f.peer.Send(ctx, tagCommit, nil) })
	}
	return err
}

// askAll returns the followers that are not gone.
func (e *consensus) askAll(ctx context.Context, followers []*follower, ask func(*follower) error) (alive []*follower, err error) {
	var asking sync.WaitGroup
	turns := make(chan struct{}, maxAsked)
	for _, f := range followers {
		turns <- struct{}{}
		asking.Go(func() {
			f.err = ask(f)
			<-turns
		})
	}
	asking.Wait()
	var awaited []int
	for _, f := range followers {
		switch {
		case f.err == nil:
			alive = append(alive, f)
		case ctx.Err() != nil && errors.Is(f.err, ctx.Err()):
			awaited = append(awaited, e.known.translateRank(e.Group, f.rank))
		case !isGone(f.err):
			return nil, f.err
		}
	}
	if len(awaited) > 0 {
		return nil, fmt.Errorf("%s: %w", launch.Missing(awaited), context.Cause(ctx))
	}
	return alive, nil
}
