package weft

import (
	"context"
	"errors"

	"github.com/weft/weft/internal/notify"
)

// A PollSet lets one goroutine wait on many CQs and counters, at a cost that follows the number that are ready.
//
// A CQ is ready for as long as it holds a completion. A counter is ready when it has counted something since a set
// last reported it. Members are reported in the order in which they became ready, and one that stays so goes
// behind the others.
type PollSet struct{ inner notify.PollSet }

// A Pollable is a [*CQ] or a [*Counter].
type Pollable interface{ member() *notify.Member }

func (q *CQ) member() *notify.Member {
	if q == nil {
		return nil
	}
	return &q.inner.Member
}

func (c *Counter) member() *notify.Member {
	if c == nil {
		return nil
	}
	return &c.inner.Member
}

var errNilMember = errors.New("weft: a PollSet cannot have a nil CQ or Counter")

// NewPollSet returns an empty set.
func (d *Domain) NewPollSet() *PollSet { return &PollSet{notify.PollSet{Engine: d.engine}} }

// Add makes p a member, which is reported as id. It must be of the set's domain, and in no other open set.
func (s *PollSet) Add(p Pollable, id uint64) error {
	if p == nil || p.member() == nil {
		return errNilMember
	}
	return s.inner.Add(p.member(), id)
}

// Remove undoes Add, and does nothing if p is no member. A member that is closed and empty costs nothing, so it need
// not be removed.
func (s *PollSet) Remove(p Pollable) {
	if p == nil || p.member() == nil {
		return
	}
	s.inner.Remove(p.member())
}

// Poll puts the IDs of members that are ready in out, each once, and returns their number. It never blocks, and
// takes no completion.
func (s *PollSet) Poll(out []uint64) int {
	return s.inner.Poll(out)
}

var errNoRoomForID = errors.New("weft: PollSet.Wait needs room for at least one ID")

// Wait is [PollSet.Poll] that waits for at least one member.
func (s *PollSet) Wait(ctx context.Context, out []uint64) (int, error) {
	if len(out) == 0 {
		return 0, errNoRoomForID
	}
	return s.inner.Wait(ctx, out)
}

// Close ends the set's waits with [net.ErrClosed]. Its members stay open, and can join another.
func (s *PollSet) Close() error {
	s.inner.Close()
	return nil
}
