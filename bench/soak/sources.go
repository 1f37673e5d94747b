//go:build linux

package main

import (
	"context"
	"errors"
	"syscall"
	"time"

	"github.com/weft/weft"
)

// On shared memory, the receiver of these messages reads the sender's own buffer.

// sendFromRegion overwrites each buffer as soon as its send has ended or been cancelled.
func (v *visit) sendFromRegion() error {
	return v.call(v.host.Endpoint, func(c call) error {
		s := &series{call: c}
		var region *weft.Region
		defer func() {
			if region != nil {
				check(region.Close())
			}
		}()
		return s.run(func() error {
			if region == nil || region.Bytes() == nil {
				region = must(v.domain.Alloc(longest, weft.RemoteRead))
				if _, err := c.ask(attach, region.Key()); err != nil {
					return err
				}
			}
			length := s.largeLength(longest)
			m := s.next(region.Bytes()[v.IntN(longest-length+1):][:length])
			if v.oneIn(20) {
				return s.sendWhileClosing(m, region)
			}
			done, err := s.sendOrWithdraw(m)
			clear(m.Buf[len(m.Buf)/2:]) // first the part that the receiver reads last
			clear(m.Buf[:len(m.Buf)/2])
			regionSends.ranIf(done)
			cancelledRegion.ranIf(!done && err == nil)
			return err
		})
	})
}

// largeLength is mostly over EagerSize, if limit is.
func (s *series) largeLength(limit int) int {
	return max(s.length(limit), s.length(limit), s.length(limit))
}

// sendOrWithdraw is send with many more cancels.
func (s *series) sendOrWithdraw(m weft.Outgoing) (done bool, err error) {
	if s.oneIn(2) {
		return s.send(s.ctx, m)
	}
	ctx, cancel := context.WithTimeout(s.ctx, s.soon())
	defer cancel()
	return s.send(ctx, m)
}

// sendWhileClosing lets the send fail, unless the region's bytes are retained.
func (s *series) sendWhileClosing(m weft.Outgoing, region *weft.Region) error {
	retained := s.oneIn(2)
	if retained {
		_, release := region.Retain()
		defer release()
	}
	closed := make(chan error)
	time.AfterFunc(s.soon()/8, func() { closed <- region.Close() })
	_, err := s.send(s.ctx, m)
	check(<-closed)
	if !retained && errors.Is(err, syscall.EFAULT) {
		err = nil
	}
	closedRegion.ranIf(err == nil)
	return err
}

// sendFromPool refills each buffer as soon as the pool hands it out again. In the end, all must be free.
func (v *visit) sendFromPool() error {
	return v.call(v.host.Endpoint, func(c call) error {
		s, count := &series{call: c}, 1+v.IntN(4)
		pool, err := c.peer.NewPool(s.largeLength(longest/2)+weft.EagerSize, count)
		if err != nil {
			return err
		}
		defer func() { check(pool.Close()) }()
		posts := weft.Notify{Counter: v.domain.NewCounter()}
		err = s.run(func() error { return s.sendPooled(pool, posts) })
		for ; count > 0 && err == nil; count-- {
			var buf []byte
			if buf, err = pool.Get(v.ctx); err == nil {
				defer func() { check(pool.Put(buf)) }()
			}
		}
		return err
	})
}

func (s *series) sendPooled(pool *weft.Pool, posts weft.Notify) error {
	var buf []byte
	done, err := s.impatiently(s.ctx, func(ctx context.Context) (err error) {
		buf, err = pool.Get(ctx)
		return err
	})
	if !done {
		return err
	}
	defer func() { check(pool.Put(buf)) }()
	m := s.next(buf[:s.largeLength(len(buf))])
	if m.Lend = !s.oneIn(4); m.Lend {
		m.Tag = lent
	} else {
		defer clear(m.Buf)
	}
	if m.Lend && s.oneIn(3) { // it is put back while in flight, and a later step may cancel it
		return s.peer.PostSendMessage(m, posts)
	} else if s.oneIn(4) {
		s.endpoint.Cancel(posts)
	}
	done, err = s.sendOrWithdraw(m)
	poolSends.ranIf(done)
	cancelledLoans.ranIf(m.Lend && !done && err == nil)
	return err
}
