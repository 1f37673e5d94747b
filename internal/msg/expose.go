package msg

import (
	"slices"
	"time"

	"github.com/weft/weft/internal/errs"
	"github.com/weft/weft/internal/list"
	"github.com/weft/weft/internal/sys"
	"github.com/weft/weft/internal/transport"
	"github.com/weft/weft/internal/wire"
)

// The peer's NIC reads a message by keys, each for one stretch of it and for nothing else. A key is taken back when the receiver says
// that it is done with it, and a send ends only when all its keys are dead. Making a key and taking it back can both take long, so the
// NIC does them in the background. Where it has no key to give, the bytes go in pieces.

// keys is those of one connection.
type keys[P any] struct {
	all     [transport.MaxReadKeys]key[P]
	inUse   int
	waiting list.List[send[P]] // whose Pull waits for one of those
	ending  list.List[send[P]] // that wait only for theirs to be dead
	warned  bool
}

// maxKeysForOffers leaves the rest for messages that are being received, and so will give theirs back. It also bounds what is
// registered for messages that are not.
const maxKeysForOffers = transport.MaxReadKeys / 2

type key[P any] struct {
	transport.ReadKey
	send *send[P] // nil if it is not in use
	told bool     // the receiver has it
}

// exposure is a send's part of that.
type exposure[P any] struct {
	latest, previous *key[P] // that have not begun to end
	alive            int     // those and the others
	triedFirstKey    bool

	token uint64 // of the Pull that is yet to be answered by a Source
	ahead bool   // that was a PullAhead

	cancelled error
	deadline  *time.Timer
	ending    bool
	outcome   error
}

func (c *Conn[P]) startKeys() *keys[P] {
	if c.keys == nil {
		c.keys = new(keys[P])
	}
	return c.keys
}

// startKey starts on the latest key, for the stretch at s.sent, if that pays. One must be free.
func (s *send[P]) startKey() {
	c, bytes := s.conn, s.from.from(s.sent)
	i := slices.IndexFunc(c.keys.all[:], func(k key[P]) bool { return k.send == nil })
	made := c.conn.NIC.NewKey(bytes[:min(len(bytes), stretch)], c.conn.Order(), wire.Header{Kind: wire.Source, A: uint64(i)})
	if made != nil {
		c.keys.all[i], s.latest = key[P]{ReadKey: made, send: s}, &c.keys.all[i]
		c.keys.inUse++
		s.alive++
	}
}

// awaitsKey reports whether the latest key is still being prepared. If not, it is good, or there is none.
func (s *send[P]) awaitsKey() bool {
	if s.latest == nil || s.latest.Pending() {
		return s.latest != nil
	}
	c, k := s.conn, s.latest
	_, err := k.Key()
	if err != nil && !c.keys.warned {
		c.keys.warned = true
		c.ep.cfg.OnUnregistered(c.peer, err)
	}
	if err != nil || sys.CheckOpen(s.from.first) != nil { // the device would have zeros; the first piece fails the send
		s.latest = nil
		k.End()
	}
	return false
}

// awaitsFirstKey reports whether the Offer has to wait for the key that it is to carry.
func (s *send[P]) awaitsFirstKey() bool {
	c := s.conn
	if c.conn.NIC == nil || !c.conn.Has(wire.EarlyKeys) || !s.from.single() || s.from.length <= wire.EagerSize {
		return false
	}
	if !s.triedFirstKey && c.startKeys().inUse < maxKeysForOffers {
		s.triedFirstKey = true
		s.startKey()
	}
	return s.awaitsKey()
}

// tell puts the key in the payload of a frame.
func (k *key[P]) tell(payload []byte) {
	key, _ := k.Key()
	key.Append(payload[:0])
	k.told = true
}

func (s *send[P]) peerHasKey() bool { return s.previous != nil || s.latest != nil && s.latest.told }

// checkToken returns the offset that a Pull is for.
func (s *send[P]) checkToken(token uint64) (offset int, err error) {
	at := token &^ (stretch - 1)
	if token != 0 && (s.conn.conn.NIC == nil || at >= uint64(s.from.length) || at != 0 && !s.from.single()) {
		return 0, errs.Protocolf("a message of %d bytes cannot be pulled from %d", s.from.length, token)
	}
	return int(at), nil
}

// resume answers a Pull.
func (s *send[P]) resume(token uint64) (err error) {
	c := s.conn
	s.conceal()
	if s.sent, err = s.checkToken(token); err != nil {
		return err
	}
	switch {
	case token != 0 && s.from.single():
		s.token = token
		s.place.MoveTo(&c.startKeys().waiting)
		c.startWaitingKeys()
	case s.sent < s.from.length:
		s.stream()
	}
	return nil
}

func (s *send[P]) stream() {
	s.place.MoveTo(&s.conn.streaming)
	s.conn.conn.MarkBacklog()
}

func (c *Conn[P]) startWaitingKeys() {
	for s := c.keys.waiting.Front(); s != nil && c.keys.inUse < transport.MaxReadKeys && c.conn.Writable(); s = c.keys.waiting.Front() {
		s.startKey()
		s.stream()
	}
}

// resumeAhead answers a PullAhead. It waits for no key to be free, since all might belong to sends that do the same.
func (s *send[P]) resumeAhead(token uint64) error {
	c := s.conn
	offset, err := s.checkToken(token)
	switch {
	case err != nil || s.cancelled != nil || !c.conn.Writable():
		return err
	case offset == 0 || s.latest == nil || !s.latest.told:
		return errs.Protocolf("a message is pulled ahead from %d, without a key for what comes before", offset)
	}
	if s.previous != nil {
		s.previous.End()
	}
	s.previous, s.latest, s.sent, s.token, s.ahead = s.latest, nil, offset, token, true
	if c.keys.inUse < transport.MaxReadKeys {
		s.startKey()
	}
	s.stream()
	return nil
}

// writeSource reports false if there is no room for the frame. Without a key it leaves a Pull to be answered by pieces.
func (c *Conn[P]) writeSource(s *send[P]) bool {
	if s.awaitsKey() {
		s.place.MoveTo(nil)
		return true
	}
	if s.latest == nil && !s.ahead {
		s.token = 0
		return true
	}
	size := 0
	if s.latest != nil {
		size = wire.MemoryKeySize
	}
	payload, ok := c.conn.Link.Reserve(wire.Header{Kind: wire.Source, A: s.id, B: s.token}, size)
	if !ok {
		return false
	}
	if s.latest != nil {
		s.latest.tell(payload)
	}
	c.conn.Link.Commit()
	s.token = 0
	s.place.MoveTo(nil)
	return true
}

func (c *Conn[P]) onKeyNews(index, news uint64) {
	k := &c.keys.all[index]
	s := k.send
	if news == transport.KeyPrepared {
		if k == s.latest && s.token != 0 {
			s.stream()
		}
		return
	}
	switch k { // a connection that is ending takes keys back by itself
	case s.latest:
		s.latest = nil
	case s.previous:
		s.previous = nil
	}
	*k = key[P]{}
	c.keys.inUse--
	s.alive--
	if s.ending && s.alive == 0 {
		s.finish(nil)
	}
	c.startWaitingKeys()
}

// conceal starts to take back the keys of s, and answers no Pull that has come.
func (s *send[P]) conceal() {
	for _, k := range [...]*key[P]{s.previous, s.latest} {
		if k != nil {
			k.End()
			s.conn.conn.MarkBacklog()
		}
	}
	s.previous, s.latest, s.token, s.ahead = nil, nil, 0, false
}

// endKeys is the start of finish. It reports whether the keys are dead, and with what the send ends. If not, onKeyNews finishes it.
func (s *send[P]) endKeys(err error) (dead bool, outcome error) {
	c := s.conn
	if s.deadline != nil {
		s.deadline.Stop()
		s.deadline = nil
	}
	if !s.ending {
		s.ending, s.outcome = true, err
	}
	if s.alive == 0 || c.conn.Ended() {
		outcome, s.exposure = s.outcome, exposure[P]{}
		return true, outcome
	}
	s.conceal()
	c.offered.Remove(&s.byID)
	s.place.MoveTo(&c.keys.ending)
	if err != nil { // whoever has given up must not wait for ever
		c.conn.NIC.PauseMoves()
	}
	return false, nil
}

// recall cancels a send that the receiver may be reading. It ends when that has let go, or after Linger, when a read
// would break the link.
func (s *send[P]) recall(err error) {
	c := s.conn
	if s.cancelled != nil {
		return
	}
	var deadline *time.Timer
	deadline = time.AfterFunc(c.ep.cfg.Linger, func() {
		c.conn.Lock()
		defer c.conn.Unlock()
		if s.deadline == deadline {
			s.finish(err)
			c.conn.TransmitLater()
		}
	})
	s.cancelled, s.deadline, s.token = err, deadline, 0
	s.place.MoveTo(nil)
	s.withdraw(wire.WantsDone)
}
