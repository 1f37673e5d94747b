package collective

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"sync"

	"github.com/weft/weft"
	"github.com/weft/weft/internal/launch"
)

// A bootstrapServer is rank 0's part of a bootstrap.
type bootstrapServer struct {
	*bootstrap
	members []member
	peers   []*weft.Peer
	waiting int

	lost     context.CancelCauseFunc
	watchers sync.WaitGroup
}

func (m *bootstrap) receiveRanks(ctx context.Context, self member) ([]member, error) {
	r := &bootstrapServer{bootstrap: m, members: make([]member, m.Size), peers: make([]*weft.Peer, m.Size), waiting: m.Size - 1}
	r.members[0] = self
	err := r.collect(ctx)
	_ = m.listener.Close() // a rank that has its answer may come again for another bootstrap
	if err == nil {
		return r.members, r.answer(ctx, welcome{Members: r.members})
	}
	grace, cancel := context.WithTimeout(context.Background(), bootstrapGrace)
	defer cancel()
	_ = r.answer(grace, welcome{Error: err.Error()})
	if ctx.Err() != nil {
		err = fmt.Errorf("%w: %w", err, ctx.Err())
	}
	return nil, err
}

// collect takes hellos until all ranks have sent one.
func (r *bootstrapServer) collect(outer context.Context) error {
	ctx, lost := context.WithCancelCause(outer)
	defer r.watchers.Wait()
	defer lost(nil)
	r.lost = lost
	for r.waiting > 0 {
		h, from, err := recvJSON[hello](ctx, r.endpoint, weft.Match{})
		switch {
		case outer.Err() != nil:
			return errors.New(r.missing())
		case ctx.Err() != nil:
			return context.Cause(ctx)
		case err != nil && from == nil:
			return err
		case err != nil || h.Job != r.Name:
			r.refuse(from, fmt.Sprintf("rank 0 of another job is at %q", r.Addr))
		default:
			if err := r.admit(ctx, h, from); err != nil {
				r.refuse(from, err.Error())
				return err
			}
		}
	}
	return nil
}

func (r *bootstrapServer) admit(ctx context.Context, h hello, from *weft.Peer) error {
	switch {
	case h.Version != protocolVersion:
		return fmt.Errorf("rank %d has version %d of the protocol, and rank 0 has version %d", h.Rank, h.Version, protocolVersion)
	case h.Size != r.Size || h.Rank < 1 || h.Rank >= r.Size:
		return fmt.Errorf("%w: rank 0 counts %d ranks, and rank %d counts %d", ErrMismatch, r.Size, h.Rank, h.Size)
	case h.GivesUp:
		return fmt.Errorf("%s, and rank %d has stopped waiting", r.missing(), h.Rank)
	case r.peers[h.Rank] != nil:
		return fmt.Errorf("%w: two processes have rank %d", ErrMismatch, h.Rank)
	}
	// A rank on this host is to be found wherever rank 0 is.
	if ip := from.Info().RemoteAddr.Addr().Unmap(); ip.IsValid() && !ip.IsLoopback() {
		h.Member.Host = cmp.Or(h.Member.Host, ip.String())
	}
	r.members[h.Rank], r.peers[h.Rank] = h.Member, from
	r.waiting--
	r.watchers.Go(func() {
		select {
		case <-from.Done():
			r.lost(&RankError{Rank: h.Rank, Err: errLost})
		case <-ctx.Done():
		}
	})
	return nil
}

func (r *bootstrapServer) missing() string {
	var ranks []int
	for rank, p := range r.peers {
		if p == nil && rank != 0 {
			ranks = append(ranks, rank)
		}
	}
	return launch.Missing(ranks)
}

func (r *bootstrapServer) refuse(p *weft.Peer, reason string) {
	ctx, cancel := context.WithTimeout(context.Background(), bootstrapGrace)
	defer cancel()
	_ = sendJSON(ctx, p, 0, welcome{Error: reason})
}

// answer sends all ranks the same. One that has gone is noticed when the group forms.
func (r *bootstrapServer) answer(ctx context.Context, w welcome) error {
	text, err := json.Marshal(w)
	var sends sync.WaitGroup
	for _, p := range r.peers {
		if p != nil && err == nil {
			sends.Go(func() { _ = p.Send(ctx, 0, text) })
		}
	}
	sends.Wait()
	return err
}
