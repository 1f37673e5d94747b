package coll_test

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"testing"

	"github.com/weft/weft/internal/coll"
	"github.com/weft/weft/internal/node"
	"github.com/weft/weft/internal/sys"
	. "github.com/weft/weft/internal/testenv"
)

// A simulation is a job whose ranks are goroutines. Its network is the strictest that the algorithms may meet: a send lasts until
// it is received, and a receive must be for exactly what is sent, unless it is for the comparison of calls.
type simulation struct {
	ranks []*simulatedRank

	mu      sync.Mutex
	waiting map[[2]int][]*transfer // for each sender and receiver, the sends or the receives that have no partner yet
}

type simulatedRank struct {
	*coll.Comm
	sim     *simulation
	rank    int
	node    *node.Node
	started [][]*transfer

	// rounds is the length of the longest chain of messages, each sent after the one before arrived, that ends here.
	rounds, messages, bytes int
	peers                   map[int]bool
}

type transfer struct {
	sends  bool
	buf    []byte
	rounds int
	done   chan error
}

// newSimulation puts each rank on the host that has its number.
func newSimulation(hosts []int, t coll.Thresholds, capacity int) *simulation {
	s, layout := &simulation{waiting: map[[2]int][]*transfer{}}, coll.NewLayout(hosts)
	memory := make([][]byte, len(layout.Hosts))
	for host, ranks := range layout.Hosts {
		memory[host] = sys.AsBytes(make([]uint64, node.MemorySize(len(ranks), capacity)/8))
	}
	for rank, host := range layout.HostOf {
		r := &simulatedRank{sim: s, rank: rank, peers: map[int]bool{}}
		r.node = node.New(memory[host], layout.Local(rank), len(layout.Hosts[host]), capacity, -1)
		r.Comm = coll.New(layout, rank, r.node, r, t)
		s.ranks = append(s.ranks, r)
	}
	return s
}

// run has all ranks do something, and ends the test if one fails or a message is left over.
func (s *simulation) run(t *testing.T, f func(ctx context.Context, r *simulatedRank) error) {
	t.Helper()
	ctx, cancel := context.WithCancelCause(Context(t))
	defer cancel(nil)
	var running sync.WaitGroup
	for _, r := range s.ranks {
		running.Go(func() {
			if err := f(ctx, r); err != nil {
				cancel(err)
			}
		})
	}
	running.Wait()
	NoError(t, context.Cause(ctx))
	Equal(t, "pairs with messages left over", len(s.waiting), 0)
}

func (r *simulatedRank) do(ctx context.Context) func(*coll.Call) error {
	return func(call *coll.Call) error { return r.Do(ctx, call) }
}

func (r *simulatedRank) Start(_ context.Context, x coll.Exchange) error {
	if len(r.started) == coll.Window {
		return errors.New("the window is full")
	}
	var transfers []*transfer
	if len(x.Send) > 0 {
		r.messages, r.bytes, r.peers[x.To] = r.messages+1, r.bytes+len(x.Send), true
		transfers = append(transfers, r.sim.post(r.rank, x.To, &transfer{true, x.Send, r.rounds + 1, make(chan error, 1)}))
	}
	if len(x.Recv) > 0 {
		r.peers[x.From] = true
		transfers = append(transfers, r.sim.post(x.From, r.rank, &transfer{false, x.Recv, 0, make(chan error, 1)}))
	}
	if r.peers[r.rank] {
		return errors.New("a rank talks to itself")
	}
	r.started = append(r.started, transfers)
	return nil
}

func (s *simulation) post(from, to int, t *transfer) *transfer {
	s.mu.Lock()
	defer s.mu.Unlock()
	pair := [2]int{from, to}
	waiting := s.waiting[pair]
	if len(waiting) == 0 || waiting[0].sends == t.sends {
		s.waiting[pair] = append(waiting, t)
		return t
	}
	if s.waiting[pair] = waiting[1:]; len(waiting) == 1 {
		delete(s.waiting, pair)
	}
	send, recv := waiting[0], t
	if t.sends {
		send, recv = recv, send
	}
	var err error
	if n := copy(recv.buf, send.buf); n != len(send.buf) || n != len(recv.buf) && len(recv.buf) != coll.HeaderSize+s.ranks[to].Short {
		err = fmt.Errorf("rank %d sends %d bytes, and rank %d expects %d", from, len(send.buf), to, len(recv.buf))
	}
	recv.rounds = send.rounds
	send.done <- err
	recv.done <- err
	return t
}

func (r *simulatedRank) Finish(ctx context.Context) error {
	for _, t := range r.started[0] {
		select {
		case err := <-t.done:
			if err != nil {
				return err
			}
			r.rounds = max(r.rounds, t.rounds)
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	r.started = r.started[1:]
	return nil
}

// spread returns the hosts of so many ranks.
func spread(size int, host func(rank int) int) []int {
	hosts := make([]int, size)
	for rank := range hosts {
		hosts[rank] = host(rank)
	}
	return hosts
}
