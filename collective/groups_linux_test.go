package collective_test

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"testing"

	"github.com/weft/weft"
	"github.com/weft/weft/collective"
	. "github.com/weft/weft/internal/testenv"
)

// split returns each rank's part, or nil.
func split(t *testing.T, groups []*collective.Group, choose func(rank int) (color, key int)) []*collective.Group {
	t.Helper()
	parts := make([]*collective.Group, len(groups))
	closeLater(t, parts)
	all(t, groups, func(ctx context.Context, g *collective.Group) (err error) {
		color, key := choose(g.Rank())
		parts[g.Rank()], err = g.Split(ctx, color, key)
		return err
	})
	return parts
}

func TestSplitOrdersRanksByKeyAndLeavesOutNegativeColors(t *testing.T) {
	onEveryTransport(t, func(t *testing.T, transport string) {
		colors, keys := []int{7, 0, 7, -1, 7, 0, 3}, []int{5, 1, -2, 0, 5, 1, 0}
		parts := split(t, newJob(t, transport, 7), func(rank int) (int, int) { return colors[rank], keys[rank] })
		Equal(t, "the group of a negative color", parts[3], nil)
		want := map[int][]int32{7: {2, 0, 4}, 0: {1, 5}, 3: {6}}
		all(t, without(parts, 3), func(ctx context.Context, g *collective.Group) error {
			old, got := slices.Index(parts, g), make([]int32, g.Size())
			if err := collective.AllGather(ctx, g, got, []int32{int32(old)}); err != nil || slices.Equal(got, want[colors[old]]) {
				return err
			}
			return fmt.Errorf("rank %d is in a group of %v", old, got)
		})
	})
}

func TestGroupsRunAtOnceAndFailApart(t *testing.T) {
	onEveryTransport(t, func(t *testing.T, transport string) {
		whole := newJob(t, transport, 4)
		rows := split(t, whole, func(rank int) (int, int) { return rank / 2, 0 })
		columns := split(t, whole, func(rank int) (int, int) { return rank % 2, 0 })
		all(t, slices.Concat(whole, rows, columns), func(ctx context.Context, g *collective.Group) (err error) {
			for i := 0; i < 20 && err == nil; i++ {
				err = works(ctx, g)
			}
			return err
		})
		ErrorIs(t, rows[0].Barrier(Briefly(t)), context.DeadlineExceeded)
		for _, g := range whole {
			NoError(t, g.Close())
		}
		all(t, append(columns, rows[2:]...), works)
		for _, g := range slices.Concat(rows, columns) {
			NoError(t, g.Close())
		}
		_, err := rows[0].Domain().Alloc(8, 0)
		ErrorIs(t, err, net.ErrClosed)
	})
}

func TestPeersCarryTheProgramsMessagesAndMemoryBesideCollectives(t *testing.T) {
	onEveryTransport(t, func(t *testing.T, transport string) {
		reversed := split(t, newJob(t, transport, 3), func(rank int) (int, int) { return 0, -rank })
		all(t, reversed, func(ctx context.Context, g *collective.Group) error {
			region := Must(g.Domain().Alloc(1, weft.RemoteRead))
			region.Bytes()[0] = byte(g.Rank())
			var m weft.Message
			key := make([]byte, 64)
			received := Go(func() (err error) {
				m, err = g.Endpoint().Recv(ctx, weft.Any(), key)
				return err
			})
			next := Must(g.Peer(ctx, (g.Rank()+1)%3))
			if err := errors.Join(works(ctx, g), next.Send(ctx, 1, region.Key()), <-received); err != nil {
				return err
			}
			got := make([]byte, 1)
			Must(0, Must(m.From.Attach(ctx, key[:m.Len])).Get(ctx, 0, got))
			if from, ok := g.RankOf(m.From); !ok || from != (g.Rank()+2)%3 || int(got[0]) != from || next.Info().Transport != transport {
				return fmt.Errorf("rank %d has a message from rank %d, whose memory holds %d, over %s", g.Rank(), from, got, next.Info().Transport)
			}
			return g.Barrier(ctx)
		})
		_, err := reversed[0].Peer(Context(t), 3)
		ErrorIs(t, err, weft.ErrOutOfRange)
	})
}

func TestRanksMeetUnderTLS(t *testing.T) {
	addr := freePort()
	NoError(t, errors.Join(together(3, func(rank int) error {
		cfg := configOf("tcp", addr, rank, 3)
		cfg.TLS = Authority("job").Mutual(fmt.Sprint("rank", rank))
		g, err := collective.Join(Context(t), cfg)
		if err != nil {
			return err
		}
		return errors.Join(works(Context(t), g), g.Close())
	})...))
}
