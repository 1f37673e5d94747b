package collective

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/weft/weft/internal/coll"
	"github.com/weft/weft/internal/reduce"
	"github.com/weft/weft/internal/sys"
)

// A choice is what a rank tells the others in a Split.
type choice struct {
	color, key int64
	port       [64]byte // padded with zeros
}

// Split is a collective that divides the group. Ranks that give the same color get a new group, in which they are ordered by key,
// and then by their rank in g. A rank with a negative color gets nil.
//
// The new groups and g are independent: each can run its collectives while the others do, fails by itself, and must be closed.
func (g *Group) Split(ctx context.Context, color, key int) (*Group, error) {
	part, err := g.split(ctx, color, key)
	if err != nil {
		return nil, fmt.Errorf("collective: Split: %w", err)
	}
	return part, nil
}

func (g *Group) split(ctx context.Context, color, key int) (*Group, error) {
	if err := g.lock(); err != nil {
		return nil, err
	}
	defer g.running.Unlock()
	part, err := g.choose(ctx, color, key)
	if err == nil {
		err = g.formPart(ctx, part)
	}
	if err == nil { // no rank may use or close its part while g is needed for forming it
		err = g.runLocked(ctx, &coll.Call{Kind: coll.Split, Type: reduce.Uint8})
	}
	if err != nil && part != nil {
		_ = part.Close()
	}
	return part, err
}

// formPart counts as a collective of g. The connections of a part are incomplete until it has formed, so its failure is announced in g.
func (g *Group) formPart(ctx context.Context, part *Group) error {
	if err := g.mesh.begin(); err != nil || part == nil {
		return err
	}
	running, cancel := g.mesh.whileRunning(ctx)
	defer cancel()
	e, failed := errors.AsType[*RankError](part.form(running))
	switch {
	case !failed:
		return nil
	case e.Rank == part.Rank() || e.Rank < 0 || e.Rank >= part.Size():
		return g.fail(ctx, e.Err)
	}
	return g.fail(ctx, g.mesh.fail(ctx, g.translateRank(part, e.Rank), e.Err))
}

// choose returns a group that has yet to form.
func (g *Group) choose(ctx context.Context, color, key int) (*Group, error) {
	own, all := []choice{{color: int64(color), key: int64(key)}}, make([]choice, g.Size())
	call := &coll.Call{Kind: coll.Split, Type: reduce.Uint8, Dst: sys.AsBytes(all), Src: sys.AsBytes(own)}
	if color < 0 {
		return nil, g.runLocked(ctx, call)
	}
	m, err := g.job.newMesh(digest(g.mesh.id, fmt.Sprint(g.mesh.begun.Load(), color)))
	if err != nil {
		call.Invalid = err
		return nil, g.runLocked(ctx, call)
	}
	copy(own[0].port[:], m.port)
	if err := g.runLocked(ctx, call); err != nil {
		_ = m.close()
		return nil, err
	}
	var ranks []int
	for rank, c := range all {
		if c.color == int64(color) {
			ranks = append(ranks, rank)
		}
	}
	slices.SortStableFunc(ranks, func(a, b int) int { return cmp.Compare(all[a].key, all[b].key) })
	rankAddrs := make([]rankAddr, len(ranks))
	for i, rank := range ranks {
		rankAddrs[i] = rankAddr{g.mesh.rankAddrs[rank].JobRank, string(bytes.TrimRight(all[rank].port[:], "\x00"))}
	}
	return g.job.newGroup(m, rankAddrs), nil
}
