//go:build linux

package main

import (
	"context"
	"errors"

	"github.com/weft/weft"
)

// A series is the messages of one call.
type series struct {
	call
	number, sent uint64 // of the latest, and of the latest that must arrive before any later one
	succeeded    uint64
}

// longestMedium is the longest message that may be sent before the receiver asks for it.
const longestMedium = 128 << 10

// dataOf returns the Data of a message. It is 0 for long runs, since those take other paths.
func dataOf(number uint64) uint64 {
	if number%128 < 16 {
		return ^number
	}
	return 0
}

func (v *visit) sendMessages() error {
	return v.call(v.host.Endpoint, func(c call) error {
		s := &series{call: c}
		return s.run(func() error {
			switch v.IntN(20) {
			case 0:
				return s.postBurst()
			case 1:
				return s.postBatch()
			case 2:
				return s.tryBurst()
			}
			m := s.next(make([]byte, s.length(longest)))
			defer clear(m.Buf) // which shows if Weft still reads it
			_, err := s.send(v.ctx, m)
			return err
		})
	})
}

// run takes some steps, and then asks how many messages have arrived.
func (s *series) run(step func() error) error {
	for range s.IntN(200) {
		if err := step(); err != nil {
			return err
		}
	}
	count, err := s.ask(last, s.next(make([]byte, envelope)).Buf)
	if err == nil && le.Uint64(count) <= s.succeeded {
		return corrupt("%d sends have succeeded, and %d messages have arrived", s.succeeded+1, le.Uint64(count))
	}
	return err
}

func (s *series) length(limit int) int {
	if limit >= longestMedium && s.oneIn(4) {
		return weft.EagerSize + s.IntN(longestMedium-weft.EagerSize+1)
	}
	return envelope + s.size(limit-envelope)
}

// next fills buf with the next message.
func (s *series) next(buf []byte) weft.Outgoing {
	s.number++
	return weft.Outgoing{Tag: numbered, Data: dataOf(s.number), Buf: sealInto(buf, s.number, s.sent)}
}

// send sends the latest message, blocking or posted, in one buffer or several. Only a blocking send heeds ctx.
func (s *series) send(ctx context.Context, m weft.Outgoing) (done bool, err error) {
	var more [][]byte
	if m.Sync = s.oneIn(8); !m.Lend && s.oneIn(4) {
		m.Buf, more = s.scatter(m.Buf)
	}
	if s.oneIn(4) {
		_, done, err = s.await(s.domain, s.endpoint, func(n weft.Notify) error { return s.peer.PostSendMessage(m, n, more...) })
	} else {
		done, err = s.impatiently(ctx, func(ctx context.Context) error {
			if m.Data == 0 && !m.Sync && !m.Lend && more == nil {
				return s.peer.Send(ctx, m.Tag, m.Buf)
			}
			return s.peer.SendMessage(ctx, m, more...)
		})
	}
	if done {
		s.noteSent()
		syncSends.ranIf(m.Sync)
	} else if ctx.Err() != nil && errors.Is(err, ctx.Err()) {
		err = nil
	}
	return done, err
}

func (s *series) noteSent() {
	s.sent = s.number
	s.succeeded++
}

// notePosted is for the latest message, if the call fails unless that send succeeds.
func (s *series) notePosted(m weft.Outgoing) {
	if len(m.Buf) <= weft.EagerSize && !m.Sync { // any other is still here, and would die with this process
		s.sent = s.number
	}
	s.succeeded++
}

func (s *series) postBurst() (err error) {
	counter := s.domain.NewCounter()
	for left := s.IntN(300); left > 0 && err == nil; left-- {
		m := s.next(make([]byte, s.length(2*weft.EagerSize)))
		s.notePosted(m)
		if n := (weft.Notify{Counter: counter}); m.Data == 0 {
			err = s.peer.PostSend(m.Tag, m.Buf, n)
		} else {
			err = s.peer.PostSendMessage(m, n)
		}
	}
	return errors.Join(err, counter.Drain(s.ctx), counter.Err())
}

// postBatch posts to a CQ that may be too small for the batch. Each message must complete once, with its own ID.
func (s *series) postBatch() error {
	batch, limit := make([]weft.Outgoing, s.IntN(300)), envelope+s.size(2*weft.EagerSize)
	for i := range batch {
		batch[i] = s.next(make([]byte, s.length(limit)))
		batch[i].Sync = s.oneIn(100)
		s.notePosted(batch[i])
	}
	out := make([]weft.Completion, 1+s.IntN(300))
	cq := must(s.domain.NewCQ(len(out)))
	defer func() { check(cq.Close()) }()
	for posted, ended := 0, 0; ended < len(batch); {
		n, err := s.peer.PostBatch(batch[posted:], weft.Notify{CQ: cq, ID: uint64(posted)})
		if posted += n; err != nil && !errors.Is(err, weft.ErrFull) {
			return err
		}
		for _, end := range out[:must(cq.Wait(s.ctx, out))] {
			if end.Err != nil {
				return end.Err
			} else if end.ID >= uint64(posted) || batch[end.ID].Buf == nil || len(batch[end.ID].Buf) != end.Len {
				return corrupt("%+v is repeated, or is not of the %d messages posted", end, posted)
			}
			clear(batch[end.ID].Buf)
			batch[end.ID].Buf = nil
			batchedSends.ran()
			ended++
		}
	}
	return nil
}

func (s *series) tryBurst() error {
	buf := make([]byte, envelope+s.size(weft.EagerSize-envelope))
	for range s.IntN(300) {
		m := s.next(buf[:s.length(len(buf))])
		var more [][]byte
		if s.oneIn(8) {
			m.Buf, more = s.scatter(m.Buf)
		}
		switch err := s.peer.TrySend(m, more...); {
		case errors.Is(err, weft.ErrFull):
			s.number-- // so that it is a repeat if it arrives all the same
		case err != nil:
			return err
		default:
			s.noteSent()
			triedSends.ran()
		}
	}
	return nil
}
