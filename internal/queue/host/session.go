package host

import (
	"errors"
	"fmt"

	"github.com/weft/weft"
	"github.com/weft/weft/internal/queue/codec"
)

// A session is all that the host knows of one client. None of it is in shared memory.
type session struct {
	host       *Host
	peer       *weft.Peer // nil if the client is local
	expelled   chan struct{}
	id, name   string // see queue.Holder
	over       bool
	sendFailed bool // the client may lack a reply

	requests []*request // by tag, from 1
	handles  map[uint64]*handle
	orphans  map[uint64]*handle  // those that have ended and still hold items
	evicted  map[uint64]struct{} // for the requests that cross the notice of an eviction
	latest   *handle             // spares a lookup
	holds    holds
	pools    map[*pool]struct{} // those whose key it has
}

func (h *Host) newSession() *session {
	return &session{
		host: h, id: randomID(),
		handles: map[uint64]*handle{}, orphans: map[uint64]*handle{}, evicted: map[uint64]struct{}{}, pools: map[*pool]struct{}{},
	}
}

// request returns nil for a tag that no call can have.
func (s *session) request(tag uint64) *request {
	if tag-1 < uint64(len(s.requests)) {
		return s.requests[tag-1]
	}
	return s.newRequest(tag)
}

func (s *session) newRequest(tag uint64) *request {
	if tag == codec.NoticeTag || tag > codec.ReserveTag {
		return nil
	}
	for uint64(len(s.requests)) < tag {
		s.requests = append(s.requests, &request{session: s, tag: uint64(len(s.requests) + 1), reply: make(codec.Encoder, codec.ReplyStart)})
	}
	return s.requests[tag-1]
}

// whyGone takes an ID that it does not know for that of a destroyed queue: a client uses none twice.
func (s *session) whyGone(handle uint64) error {
	if _, evicted := s.evicted[handle]; evicted {
		return codec.ErrEvicted
	}
	return codec.ErrDestroyed
}

func (s *session) handle(id uint64, needs codec.Rights) (*handle, error) {
	if s.latest == nil || s.latest.id != id {
		if s.latest = s.handles[id]; s.latest == nil {
			return nil, s.whyGone(id)
		}
	}
	if s.latest.rights&needs != needs {
		return nil, codec.Because(weft.ErrDenied, fmt.Sprintf("the right to %v needs a token of %q", needs, s.latest.queue.name))
	}
	return s.latest, nil
}

func (s *session) checkNewHandle(id uint64) error {
	if id == 0 || s.handles[id] != nil {
		return codec.ErrMalformed
	}
	if len(s.handles) >= codec.MaxHandles {
		return codec.Because(weft.ErrOutOfRange, fmt.Sprintf("a client can have %d handles", codec.MaxHandles))
	}
	return nil
}

// end fails the client's calls, and takes back all that it holds.
func (s *session) end(cause error) {
	s.over = true
	for _, h := range s.handles {
		h.forget(cause)
	}
	for p := range s.pools {
		delete(p.known, s)
	}
	clear(s.pools)
	s.holds.returnAll()
	s.requests = nil
	s.host.settle()
}

// send never waits for the client. One that lets more pile up than all its calls and handles can cause is expelled.
func (s *session) send(tag uint64, message []byte) {
	if err := s.peer.PostSend(tag, message, weft.Notify{Counter: s.host.sent}); err != nil {
		s.sendFailed = true
		if errors.Is(err, weft.ErrFull) {
			s.expel()
		}
	}
}

func (s *session) notify(kind byte, id uint64, detail ...byte) {
	notice := codec.Encoder{kind}
	notice.Uint64(id)
	notice = append(notice, detail...)
	if s.peer == nil {
		s.host.locals[s].Notice(notice)
	} else {
		s.send(codec.NoticeTag, notice)
	}
}

func (s *session) expel() {
	select {
	case s.expelled <- struct{}{}:
	default:
	}
}
