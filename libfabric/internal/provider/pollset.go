//go:build linux

package provider

import (
	"slices"

	"github.com/weft/weft/libfabric/internal/fi"
)

// A PollSet is a fid_poll.
type PollSet struct {
	domain  *Domain
	members []member
	next    int // the member that is looked at first, so that none is starved
}

// Pollable is a *CQ or a *Counter.
type Pollable interface{ base() *waitable }

type member struct {
	Pollable
	context uintptr
	seen    Counts // of a counter, when the set last reported it
}

// OpenPollSet is fi_poll_open.
func (d *Domain) OpenPollSet() *PollSet {
	d.lock()
	defer d.unlock()
	d.children++
	return &PollSet{domain: d}
}

// Close is fi_close.
func (s *PollSet) Close() error {
	s.domain.lock()
	defer s.domain.unlock()
	for _, m := range s.members {
		m.base().users--
	}
	return s.domain.release(0)
}

func (s *PollSet) indexOf(p Pollable) int {
	return slices.IndexFunc(s.members, func(m member) bool { return m.Pollable == p })
}

// Add is fi_poll_add. The set reports p by its context.
func (s *PollSet) Add(p Pollable, context uintptr) error {
	if p.base().domain != s.domain {
		return fi.EDOMAIN
	}
	s.domain.lock()
	defer s.domain.unlock()
	if s.indexOf(p) < 0 {
		s.members = append(s.members, member{Pollable: p, context: context})
		p.base().users++
	}
	return nil
}

// Remove is fi_poll_del.
func (s *PollSet) Remove(p Pollable) error {
	s.domain.lock()
	defer s.domain.unlock()
	i := s.indexOf(p)
	if i < 0 {
		return fi.EINVAL
	}
	s.members = slices.Delete(s.members, i, i+1)
	p.base().users--
	return nil
}

// Poll is fi_poll. A queue is ready while it has an entry, and a counter if it has changed since the set last reported it.
func (s *PollSet) Poll(contexts []uintptr) (n int) {
	s.domain.lock()
	yield := s.domain.poll()
	for left := len(s.members); left > 0 && n < len(contexts); left-- {
		s.next = (s.next + 1) % len(s.members)
		if m := &s.members[s.next]; m.check() {
			contexts[n] = m.context
			n++
		}
	}
	s.domain.unlock()
	if yield && n == 0 {
		s.domain.idle.yield()
	}
	return n
}

func (m *member) check() (ready bool) {
	c, isCounter := m.Pollable.(*Counter)
	if !isCounter {
		return m.base().ready()
	}
	before := m.seen
	m.seen = c.value()
	return m.seen != before
}
