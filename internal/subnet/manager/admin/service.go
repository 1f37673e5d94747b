// Package admin is the subnet administrator: it tells hosts of nodes, ports and paths, and keeps the multicast groups that they
// join. It has no port of its own, and only turns requests into replies.
//
// Requests come from any host and are not trusted. The published stations are.
package admin

import (
	"slices"
	"sync"
)

// Config is how a Service answers.
type Config struct {
	// Key is the SM_Key. A request that carries it may see the members of groups, and one with another is ignored. A request
	// with 0 is always answered and never trusted.
	Key uint64
	// MaxReply is how many bytes the port can send. Above 256 it has to split a table into packets itself, as the kernel does.
	// Otherwise tables are cut to one packet.
	MaxReply int
	// Changed, if not nil, is called without locks held when Groups would give something else.
	Changed func()
}

// A Group is a multicast group, as the switches need to know it.
type Group struct {
	MLID    uint16
	Members []uint16 // the LIDs that the tree must reach, sorted; those that only send are among them
}

// A Service answers for one subnet. It is safe to use from any goroutine.
type Service struct {
	cfg Config

	mu        sync.Mutex
	dir       *directory // nil while nothing is published
	groups    groups
	broadcast Broadcast
}

// New returns a Service that is silent until something is published.
func New(cfg Config) *Service {
	s := &Service{cfg: cfg}
	s.SetBroadcast(DefaultBroadcast)
	return s
}

// SetBroadcast is for the time before Publish, or after Withdraw. The settings have passed their Check.
func (s *Service) SetBroadcast(b Broadcast) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.broadcast, s.groups = b, newGroups(b)
}

// Publish replaces the directory. The slices are shared from then on, and must not change. Members whose port GUID is gone are
// dropped, and others keep their groups under a new LID. multicastLIDs is how many MLIDs from 0xc000 every switch can hold;
// groups beyond that end, except for the broadcast group.
func (s *Service) Publish(stations []Station, multicastLIDs int) {
	s.replace(newDirectory(stations), multicastLIDs)
}

// Withdraw forgets the directory and the members, for a manager that is no longer the master.
func (s *Service) Withdraw() { s.replace(nil, 0) }

func (s *Service) replace(dir *directory, multicastLIDs int) {
	s.mu.Lock()
	before := s.groups.list(s.dir)
	if s.dir = dir; dir == nil {
		s.groups = newGroups(s.broadcast)
	} else {
		s.groups.fit(dir, multicastLIDs)
	}
	after := s.groups.list(s.dir)
	s.mu.Unlock()
	s.notify(!slices.EqualFunc(before, after, func(a, b Group) bool { return a.MLID == b.MLID && slices.Equal(a.Members, b.Members) }))
}

func (s *Service) notify(changed bool) {
	if changed && s.cfg.Changed != nil {
		s.cfg.Changed()
	}
}

// Groups returns the groups, sorted by MLID. IPoIB's broadcast group exists even without members.
func (s *Service) Groups() []Group {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.groups.list(s.dir)
}

// Answer returns the whole reply to a request from a LID, in new memory. It returns nil if there is to be none: while nothing
// is published, and for a response, a wrong key, or what is no request of this class.
func (s *Service) Answer(request []byte, fromLID uint16) []byte {
	q := readQuery(request, fromLID, s.cfg)
	if q == nil {
		return nil
	}
	s.mu.Lock()
	dir := s.dir
	if dir != nil && q.isAboutGroups() {
		reply, changed := s.groups.answer(q, dir)
		s.mu.Unlock()
		s.notify(changed)
		return reply
	}
	s.mu.Unlock() // a directory never changes, so a long table need hold up nobody
	if dir == nil {
		return nil
	}
	return dir.answer(q)
}
