//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/weft/weft"
)

// The tags.
const (
	numbered  uint64 = iota // a payload with its number, and that of the last before it that must have arrived
	last                    // one more such, which is answered with how many have
	allocated               // a size, answered with the key of a region
	registered
	checksum // of that region, answered if it is right
)

// A call is a visit to an endpoint, from one of its own.
type call struct {
	*visit
	endpoint *weft.Endpoint
	peer     *weft.Peer
}

func (v *visit) call(addresses [len(ways)]string, f func(call) error) error {
	c := call{visit: v, endpoint: must(v.domain.NewEndpoint(nil))}
	defer func() { _ = c.endpoint.Close() }()
	for done := false; !done; {
		var err error
		if done, err = v.impatiently(v.ctx, func(ctx context.Context) (err error) {
			c.peer, err = c.endpoint.Dial(ctx, addresses[v.way])
			return err
		}); err != nil {
			return err
		}
	}
	defer v.mayCut(c.peer)()
	return f(c)
}

func (c call) ask(tag uint64, question []byte) ([]byte, error) {
	if err := c.peer.Send(c.ctx, tag, question); err != nil {
		return nil, err
	}
	answer := make([]byte, weft.MaxKeySize)
	m, err := c.endpoint.Recv(c.ctx, weft.AnyFrom(c.peer), answer)
	return answer[:m.Len], err
}

// A series is the messages of one call.
type series struct {
	call
	number, sent uint64 // of the latest, and of the latest that must arrive before any later one
	succeeded    uint64
}

func (v *visit) sendMessages() error {
	return v.call(v.host.Endpoint, func(c call) (err error) {
		s := &series{call: c}
		for steps := v.IntN(200); steps > 0 && err == nil; steps-- {
			if v.oneIn(10) {
				err = s.postBurst()
			} else {
				err = s.send()
			}
		}
		if err != nil {
			return err
		}
		count, err := c.ask(last, s.next(envelope))
		if err == nil && le.Uint64(count) <= s.succeeded {
			return corrupt("%d sends have succeeded, and %d messages have arrived", s.succeeded+1, le.Uint64(count))
		}
		return err
	})
}

func (s *series) next(limit int) []byte {
	s.number++
	return s.seal(s.number, s.sent, limit)
}

func (s *series) send() error {
	payload := s.next(longest)
	done, err := s.impatiently(s.ctx, func(ctx context.Context) error { return s.peer.Send(ctx, numbered, payload) })
	if clear(payload); done { // which shows if Weft still reads it
		s.sent = s.number
		s.succeeded++
	}
	return err
}

func (s *series) postBurst() (err error) {
	counter := s.domain.NewCounter()
	for left := s.IntN(300); left > 0 && err == nil; left-- {
		payload := s.next(2 * weft.EagerSize)
		if err = s.peer.PostSend(numbered, payload, weft.Notify{Counter: counter}); len(payload) <= weft.EagerSize {
			s.sent = s.number // a longer one is still here, and would die with this process
		}
		s.succeeded++
	}
	return errors.Join(err, counter.Drain(s.ctx), counter.Err())
}

// A guest is what the server knows of one peer.
type guest struct {
	*worker
	peer     *weft.Peer
	region   *weft.Region
	arrived  uint64
	received []uint64 // since the last that had to arrive
}

// serve answers a peer until it has ended. A failure of that peer is for the peer to judge.
func (w *worker) serve(e *weft.Endpoint, p *weft.Peer) {
	g, d := &guest{worker: w, peer: p, received: []uint64{0}}, newDice(*seed, *incarnation, callers+uint64(p.Info().ID[0]))
	defer func() {
		if _ = p.Close(); g.region != nil {
			check(g.region.Close())
		}
	}()
	for buf := make([]byte, envelope); ; {
		var m weft.Message
		done, err := d.impatiently(context.Background(), func(ctx context.Context) (err error) {
			m, err = e.Recv(ctx, weft.AnyFrom(p), buf)
			return err
		})
		switch {
		case done:
			check(g.answer(m.Tag, buf[:m.Len]))
		case errors.Is(err, io.ErrShortBuffer):
			buf = make([]byte, m.Len)
		case errors.Is(err, io.EOF) || errors.Is(err, weft.ErrPeerLost):
			return
		default:
			check(err)
		}
	}
}

func (g *guest) answer(tag uint64, payload []byte) (err error) {
	var answer []byte
	switch tag {
	case numbered:
		return g.count(payload)
	case last:
		err = g.count(payload)
		answer = le.AppendUint64(nil, g.arrived)
	case allocated, registered:
		answer = g.lend(tag, int(le.Uint32(payload)))
	case checksum:
		err = g.compare(le.Uint32(payload))
	default:
		err = fmt.Errorf("the tag %d was never sent", tag)
	}
	if err == nil {
		_ = g.peer.Send(context.Background(), tag, answer)
	}
	return err
}

// count allows a gap only for sends that were cancelled.
func (g *guest) count(payload []byte) error {
	number, sent, err := unseal(payload)
	if err != nil {
		return err
	}
	for len(g.received) > 1 && g.received[0] < sent {
		g.received = g.received[1:]
	}
	if g.received[0] != sent || number <= g.received[len(g.received)-1] {
		return corrupt("message %d has come after %v, and %d was sent before it", number, g.received, sent)
	}
	g.received = append(g.received, number)
	g.arrived++
	return nil
}
