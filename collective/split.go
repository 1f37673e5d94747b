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
	err := errBusy
	var part *Group
	if g.running.TryLock() {
		part, err = g.split(ctx, color, key)
		g.running.Unlock()
	}
	if err == nil && part != nil {
		if err = part.form(ctx); err != nil {
			_ = part.Close()
			err = g.renumber(err, part)
		}
	}
	if err != nil {
		return nil, fmt.Errorf("collective: Split: %w", err)
	}
	return part, nil
}

// split returns a group that has yet to form.
func (g *Group) split(ctx context.Context, color, key int) (*Group, error) {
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
	seats := make([]seat, len(ranks))
	for i, rank := range ranks {
		seats[i] = seat{g.seats[rank].JobRank, string(bytes.TrimRight(all[rank].port[:], "\x00"))}
	}
	return g.job.newGroup(m, seats), nil
}

// renumber has the error of a group that the caller never gets name a rank of g.
func (g *Group) renumber(err error, part *Group) error {
	if e, ok := errors.AsType[*RankError](err); ok && e.Rank >= 0 && e.Rank < part.Size() {
		return &RankError{Rank: g.ranks[part.seats[e.Rank].JobRank], Err: e.Err}
	}
	return err
}
