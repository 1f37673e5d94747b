package notify

import (
	"context"
	"errors"
	"net"

	"github.com/weft/weft/internal/progress"
	"github.com/weft/weft/internal/ready"
)

// A PollSet reports which of its queues and counters are ready.
type PollSet struct {
	Engine  *progress.Engine
	ready   ready.List[uint64]
	arrival progress.Cond
	closed  bool
}

// A Member is the part of a queue or counter that a PollSet knows.
type Member struct {
	engine *progress.Engine
	set    *PollSet
	entry  ready.Entry[uint64]
}

var errTaken = errors.New("weft: the CQ or Counter is in a PollSet already")

// mark says that the member may be ready.
func (m *Member) mark() {
	if s := m.set; s != nil {
		s.ready.Mark(&m.entry)
		s.Engine.Signal(&s.arrival)
	}
}

// Add makes m a member, to be reported as id.
func (s *PollSet) Add(m *Member, id uint64) error {
	switch {
	case m.engine != s.Engine:
		return errOtherDomain
	case s.closed || s.Engine.Closed():
		return net.ErrClosed
	case m.set != nil && !m.set.closed:
		return errTaken
	case m.set != nil:
		m.set.Remove(m)
	}
	m.set, m.entry.Value = s, id
	m.mark()
	return nil
}

// Remove undoes Add, if m is a member.
func (s *PollSet) Remove(m *Member) {
	if m.engine == s.Engine && m.set == s {
		s.ready.Unmark(&m.entry)
		m.set = nil
	}
}

// Poll fills out with the members that are ready. It always drives the links, so that a member that stays ready
// does not keep the others from becoming so.
func (s *PollSet) Poll(out []uint64) int {
	if s.closed {
		return 0
	}
	s.Engine.Poll()
	return s.take(out)
}

func (s *PollSet) take(out []uint64) int {
	n := s.ready.Take(out)
	if !s.ready.Empty() {
		s.Engine.Signal(&s.arrival)
	}
	return n
}

// Wait is Poll that waits for at least one member.
func (s *PollSet) Wait(ctx context.Context, out []uint64) (n int, err error) {
	for n = s.Poll(out); n == 0; n = s.take(out) {
		if err == nil && !s.closed {
			err = s.Engine.Await(ctx, &s.arrival)
		}
		if s.closed {
			return 0, net.ErrClosed
		} else if err != nil {
			return 0, err
		}
	}
	return n, nil
}

// Close ends the waits, and frees the members for other sets.
func (s *PollSet) Close() {
	s.closed = true
	s.Engine.Broadcast(&s.arrival)
}
