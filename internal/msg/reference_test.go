//go:build linux && !portable

package msg_test

import (
	"cmp"
	"io"
	"slices"

	"github.com/weft/weft/internal/enginetest"
	"github.com/weft/weft/internal/errs"
	"github.com/weft/weft/internal/wire"
)

// This file is the reference for the model test: the receiving side of docs/messages.md, with linear searches.

// An outcome is how the reference expects an operation to end.
type outcome struct {
	op      *enginetest.Op
	ended   bool
	err     error
	message *message // that a receive has got, or was too short for
	checked bool
}

func (o *outcome) end(m *message, err error) { o.ended, o.message, o.err = true, m, err }

type message struct {
	from *sender
	tag  uint64
	word uint64 // its Data
	sync bool
	data []byte
	send outcome

	order    int      // of its arrival
	tooLong  bool     // a receive has failed because of its length
	receive  *receive // that pulls it
	got      int
	consumed bool
	claim    *enginetest.Claim
	truncate bool  // says its claim
	gone     error // why a claimed message can no longer be had
}

func (m *message) large() bool { return m.sync || len(m.data) > wire.EagerSize }

func (m *message) cost() int {
	if m.large() {
		return wire.Overhead
	}
	return wire.Cost(len(m.data))
}

func (m *message) describe() enginetest.Message {
	return enginetest.Message{From: m.from.inbound, Tag: m.tag, Len: len(m.data), Data: m.word}
}

type receive struct {
	outcome
	from        *sender // nil for any
	tag, ignore uint64
	size        int
	truncate    bool
	claim       *enginetest.Claim // where it puts the message, if it only claims
	ofClaim     bool
	order       int
	pulling     *message
}

func (r *receive) wants(m *message) bool {
	return (r.from == nil || r.from == m.from) && (r.tag^m.tag)&^r.ignore == 0
}

func (r *receive) fits(m *message) bool { return r.claim != nil || r.truncate || r.size >= len(m.data) }

func (r *receive) succeed(m *message) {
	if r.size < len(m.data) {
		r.end(m, errs.ErrTruncated)
	} else {
		r.end(m, nil)
	}
}

type reference struct {
	clock    int
	receives []*receive // that wait, oldest first
	messages []*message // that wait, oldest first
	held     []*message // that count against the budget: waiting, being pulled or claimed
	pulls    []*message // in the order in which they began
}

func without[T comparable](s []T, v T) []T {
	return slices.DeleteFunc(s, func(x T) bool { return x == v })
}

func olderReceive(a, b *receive) int { return cmp.Compare(a.order, b.order) }

func (ref *reference) arrive(m *message) {
	ref.clock++
	m.order, ref.held = ref.clock, append(ref.held, m)
	ref.placeMessage(m)
}

// placeMessage gives m to the oldest receive that wants it. Only one receive fails for being too short.
func (ref *reference) placeMessage(m *message) {
	ref.messages = append(ref.messages, m)
	slices.SortFunc(ref.messages, func(a, b *message) int { return cmp.Compare(a.order, b.order) })
	for _, r := range slices.Clone(ref.receives) {
		if slices.Contains(ref.messages, m) && r.wants(m) && (r.fits(m) || !m.tooLong) {
			ref.receives = without(ref.receives, r)
			ref.pair(r, m)
		}
	}
}

func (ref *reference) post(r *receive) {
	ref.clock++
	r.order = ref.clock
	ref.placeReceive(r)
}

// placeReceive gives r the oldest message that it wants.
func (ref *reference) placeReceive(r *receive) {
	switch m := ref.find(r); {
	case m != nil:
		ref.pair(r, m)
	case r.from != nil && r.from.ended != nil:
		r.end(nil, r.from.ended)
	default:
		ref.receives = append(ref.receives, r)
		slices.SortFunc(ref.receives, olderReceive)
	}
}

func (ref *reference) find(r *receive) *message {
	if i := slices.IndexFunc(ref.messages, r.wants); i >= 0 {
		return ref.messages[i]
	}
	return nil
}

func (ref *reference) pair(r *receive, m *message) {
	if !r.fits(m) {
		m.tooLong = true
		r.end(m, io.ErrShortBuffer)
		return
	}
	ref.messages = without(ref.messages, m)
	switch {
	case r.claim != nil:
		m.claim, m.truncate = r.claim, r.truncate
		r.end(m, nil)
	case m.large():
		m.receive, r.pulling, m.got = r, m, 0
		ref.pulls = append(without(ref.pulls, m), m)
	default:
		ref.consume(m)
		r.succeed(m)
	}
}

func (ref *reference) consume(m *message) {
	m.consumed, ref.held = true, without(ref.held, m)
}

// detach returns the receive that pulled m.
func (m *message) detach() *receive {
	r := m.receive
	m.receive, r.pulling = nil, nil
	return r
}

// piece takes the bytes of m from offset to end, if they continue what its receive has.
func (ref *reference) piece(m *message, offset, end int) {
	if m.receive == nil || offset > m.got {
		return
	}
	m.got = max(m.got, end)
}

// finishPulls ends the receives that have all their bytes. Those of one sender end in the order in which they began.
func (ref *reference) finishPulls() {
	ref.pulls = slices.DeleteFunc(ref.pulls, func(m *message) bool { return m.receive == nil })
	waiting := map[*sender]bool{}
	for _, m := range ref.pulls {
		if waiting[m.from] = waiting[m.from] || m.got < min(len(m.data), m.receive.size); !waiting[m.from] {
			ref.consume(m)
			m.detach().succeed(m)
		}
	}
}

// abort ends r. A message that it was pulling returns to its place, or stays claimed.
func (ref *reference) abort(r *receive, err error) {
	ref.receives = without(ref.receives, r)
	r.end(nil, err)
	if m := r.pulling; m != nil {
		if m.detach(); m.claim == nil {
			ref.placeMessage(m)
		}
	}
}

// withdraw ends large messages that will never be sent. Their receives return to their places.
func (ref *reference) withdraw(why error, messages ...*message) {
	var orphans []*receive
	for _, m := range messages {
		switch {
		case !slices.Contains(ref.held, m):
			continue
		case m.claim != nil && m.receive == nil:
			m.gone = cmp.Or(m.gone, why)
			continue
		case m.claim != nil:
			m.detach().end(nil, why)
		case m.receive != nil:
			orphans = append(orphans, m.detach())
		}
		ref.messages, ref.held = without(ref.messages, m), without(ref.held, m)
	}
	slices.SortFunc(orphans, olderReceive)
	for _, r := range orphans {
		ref.placeReceive(r)
	}
}

// depart ends the connection of s. Its eager messages stay.
func (ref *reference) depart(s *sender, why error) {
	s.ended = why
	ref.withdraw(why, s.offers...)
	for _, r := range slices.Clone(ref.receives) {
		if r.from == s {
			ref.abort(r, why)
		}
	}
}

// usage returns how many messages of s count against the budget, and their cost.
func (ref *reference) usage(s *sender) (messages, cost int) {
	for _, m := range ref.held {
		if m.from == s {
			messages, cost = messages+1, cost+m.cost()
		}
	}
	return messages, cost
}
