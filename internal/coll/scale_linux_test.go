package coll_test

import (
	"context"
	"fmt"
	"math/bits"
	"testing"

	"github.com/weft/weft/internal/coll"
	"github.com/weft/weft/internal/reduce"
	. "github.com/weft/weft/internal/testenv"
)

// A cost is the most that any rank of a job spends on one collective between hosts.
type cost struct{ rounds, messages, bytes, connections int }

// scaled has the thresholds at a sixteenth, so that thousands of ranks with vectors beyond them fit in memory. Nothing is cut
// into segments, which would count as rounds though they overlap.
var scaled = coll.Thresholds{Short: 512, Tree: 4 << 10, ShortBlock: 16, Segment: 64 << 10, Share: 128 << 10}

// costOf runs a collective on vectors, or blocks, of so many bytes.
func costOf(t *testing.T, hosts, ranksEach int, kind coll.Kind, length int) (most cost) {
	size := hosts * ranksEach
	s := newSimulation(spread(size, func(rank int) int { return rank / ranksEach }), scaled, 1<<10)
	s.run(t, func(ctx context.Context, r *simulatedRank) error {
		call := &coll.Call{Kind: kind, Type: reduce.Uint8, Op: reduce.Sum, Dst: make([]byte, length*blocksOf(kind, size))}
		switch call.Src = call.Dst; kind {
		case coll.AllGather, coll.Gather:
			call.Src = call.Dst[r.rank*length:][:length]
		case coll.ReduceScatter, coll.Scatter:
			call.Dst = call.Src[r.rank*length:][:length]
		}
		return r.Do(ctx, call)
	})
	for _, r := range s.ranks {
		most = cost{max(most.rounds, r.rounds), max(most.messages, r.messages), max(most.bytes, r.bytes), max(most.connections, len(r.peers))}
		if r.node.Rank() != 0 && kind != coll.AllToAll && len(r.peers) > 0 {
			t.Fatalf("rank %d, which does not lead its host, has %d connections", r.rank, len(r.peers))
		}
	}
	return most
}

func blocksOf(kind coll.Kind, size int) int {
	if kind == coll.Barrier || kind == coll.Broadcast || kind == coll.Reduce || kind == coll.AllReduce {
		return 1
	}
	return size
}

// docs/collectives.md states these bounds, and the figures that the test logs for 4,096 ranks.
func TestCostsGrowAsTheAlgorithmsPromise(t *testing.T) {
	const long = 64 << 10
	jobs := [][2]int{{2, 1}, {7, 1}, {64, 1}, {100, 3}, {512, 8}, {4096, 1}}
	if Repeated() {
		jobs = jobs[:4]
	}
	for _, job := range jobs {
		hosts, size := job[0], job[0]*job[1]
		log, logRanks := bits.Len(uint(hosts-1)), bits.Len(uint(size-1))
		agree := log // the rounds in which the calls are compared
		if hosts&(hosts-1) != 0 {
			agree++
		}
		headers, rounding := agree*coll.HeaderSize, 2*(((long+hosts-1)/hosts+7)&^7*hosts-long)
		for _, c := range []struct {
			kind   coll.Kind
			length int
			bound  cost
		}{
			{coll.Barrier, 0, cost{agree, agree, headers, agree}},
			{coll.AllReduce, 8, cost{agree, agree, headers + 8*agree, agree}},
			{coll.Broadcast, 8, cost{agree, agree, headers + 8*agree, agree}},
			{coll.Broadcast, 4 << 10, cost{agree + log, agree + log, headers + log*4<<10, 2 * log}},
			{coll.Broadcast, long, cost{agree + 2*log, agree + 3*log, headers + 2*long + rounding, 2 * log}},
			{coll.AllReduce, long, cost{agree + 2*log, agree + 4*log, headers + 2*long + rounding, 2 * log}},
			{coll.Reduce, long, cost{agree + 2*log, agree + 2*log + 1, headers + 2*long + rounding, 2 * log}},
			{coll.ReduceScatter, 8, cost{agree + log, agree + 2*log, headers + max(8*size, min(8*size, scaled.Short)*agree), 2 * log}},
			{coll.AllGather, 8, cost{agree + log, agree + 2*log, headers + max(8*size, min(8*size, scaled.Short)*agree), 2 * log}},
			{coll.AllToAll, 8, cost{agree + logRanks, agree + logRanks, headers + 8*size*logRanks/2, 2*logRanks + agree}},
		} {
			t.Run(fmt.Sprintf("%d hosts of %d/%v of %d", hosts, job[1], c.kind, c.length), func(t *testing.T) {
				got := costOf(t, hosts, job[1], c.kind, c.length)
				t.Logf("%+v", got)
				if got.rounds > c.bound.rounds || got.messages > c.bound.messages || got.bytes > c.bound.bytes || got.connections > c.bound.connections {
					t.Errorf("the cost is %+v, and should be at most %+v", got, c.bound)
				}
				if got.rounds < bits.Len(uint(hosts))-1 {
					t.Errorf("%d rounds cannot reach %d hosts", got.rounds, hosts)
				}
			})
		}
	}
}
