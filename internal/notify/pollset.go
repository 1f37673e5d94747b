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
	Engine *progress.Engine

	mu      progress.Mutex
	ready   ready.List[uint64]
	arrival progress.Cond
	closed  bool
}

// A Member is what a queue and a counter have in common, which is their lock and their place in a PollSet.
type Member struct {
	engine *progress.Engine
	mu     progress.Mutex
	set    *PollSet
	entry  ready.Entry[uint64] // the set's lock guards it
}

func (m *Member) init(e *progress.Engine, source ready.Source) { m.engine, m.entry.Source = e, source }

var errTaken = errors.New("weft: the CQ or Counter is in a PollSet already")

// mark says that the member may be ready.
func (m *Member) mark() {
	if s := m.set; s != nil {
		s.mu.Lock()
		s.ready.Mark(&m.entry)
		s.arrival.Signal(&s.mu)
		s.mu.UnlockWithin(&m.mu)
	}
}

func (m *Member) leaveSet() {
	if s := m.set; s != nil {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.ready.Unmark(&m.entry)
		m.set = nil
	}
}

func (s *PollSet) isClosed() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.closed
}

// Add makes m a member, to be reported as id.
func (s *PollSet) Add(m *Member, id uint64) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	switch {
	case m.engine != s.Engine:
		return errOtherDomain
	case s.isClosed() || s.Engine.Closed():
		return net.ErrClosed
	case m.set != nil && !m.set.isClosed():
		return errTaken
	}
	m.leaveSet()
	m.set, m.entry.Value = s, id
	m.mark()
	return nil
}

// Remove undoes Add, if m is a member.
func (s *PollSet) Remove(m *Member) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.set == s {
		m.leaveSet()
	}
}

// Poll fills out with the members that are ready. It always polls the links, so that a member that stays ready
// does not keep the others from becoming so.
func (s *PollSet) Poll(out []uint64) int {
	s.Engine.Poller.Poll()
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed {
		return 0
	}
	return s.take(out)
}

func (s *PollSet) take(out []uint64) int {
	n := s.ready.Take(out)
	if !s.ready.Empty() {
		s.arrival.Signal(&s.mu)
	}
	return n
}

// Wait is Poll that waits for at least one member.
func (s *PollSet) Wait(ctx context.Context, out []uint64) (int, error) {
	s.Engine.Poller.Poll()
	s.mu.Lock()
	defer s.mu.Unlock()
	for !s.closed {
		if n := s.take(out); n > 0 {
			return n, nil
		}
		if err := s.Engine.Poller.Wait(ctx, &s.mu, &s.arrival); err != nil {
			return 0, err
		}
	}
	return 0, net.ErrClosed
}

// Close ends the waits, and frees the members for other sets.
func (s *PollSet) Close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.closed = true
	s.arrival.Broadcast(&s.mu)
}
