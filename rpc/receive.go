package rpc

import (
	"cmp"
	"context"
	"errors"
	"io"
	"math/bits"
	"net"
	"slices"
	"sync"

	"github.com/weft/weft"
)

// A reader receives the Messages of one direction of a call, one at a time.
type reader struct {
	conn  *conn
	match weft.Match
	buf   []byte // has the head
	head
	unread int // of the body, if that is a part

	// These hold the current Message's memory until release.
	quota   quota
	counted int64
	claim   weft.Claim
	spare   *[]byte
}

// minHeadBuffer is what a buffer for heads starts with. It grows to the longest that it meets.
const minHeadBuffer = 512

var errBrokenOff = errors.New("the sender has given up in the middle of a message")

// receive receives an eager message into r.buf.
func (r *reader) receive(ctx context.Context, match weft.Match) (weft.Message, error) {
	for {
		m, err := r.conn.host.endpoint.Recv(ctx, match, r.buf)
		switch {
		case err == nil || !errors.Is(err, io.ErrShortBuffer):
			return m, err
		case m.Len > weft.EagerSize:
			return m, errMalformed
		}
		r.buf = make([]byte, 1<<bits.Len(uint(m.Len-1)))
	}
}

// next receives the next head.
func (r *reader) next(ctx context.Context) error {
	for {
		m, err := r.receive(ctx, r.match)
		if err != nil {
			return err
		}
		if m.Data != signalMark {
			return r.parse(m.Len)
		}
	}
}

func (r *reader) parse(length int) error {
	err := r.head.parse(r.buf[:length], r.conn.host.cfg.MaxMessage)
	r.unread = r.bodyLen - len(r.Body)
	return err
}

// count waits until the Message's parts fit in q.
func (r *reader) count(ctx context.Context, q quota) error {
	n := r.apart()
	if n == 0 {
		return nil
	}
	if !q.tryTake(n) {
		if err := r.conn.awaitQuota(ctx, q, n); err != nil {
			return r.uncounted(ctx, err)
		}
	}
	r.quota, r.counted = q, n
	return nil
}

// awaitQuota also returns when the connection ends.
func (c *conn) awaitQuota(ctx context.Context, q quota, n int64) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(c.life, cancel)()
	return q.take(ctx, n)
}

// uncounted returns the error of a Message that has got no quota, or nil if it can be read all the same.
func (r *reader) uncounted(ctx context.Context, err error) error {
	switch {
	case ctx.Err() != nil:
		return err
	case r.flags.isEager(): // it may have come whole before the connection ended
		return nil
	}
	return cmp.Or(r.conn.peer.Err(), net.ErrClosed)
}

// copyTo puts the Message in the memory of m, or in new memory where that is too short.
func (r *reader) copyTo(ctx context.Context, m *Message) error {
	if r.flags&flagsApart == 0 {
		m.Header, m.Body = append(m.Header[:0], r.Header...), append(m.Body[:0], r.Body...)
		return nil
	}
	m.Header, m.Body = resize(m.Header, r.headerLen), resize(m.Body, r.bodyLen)
	if err := r.readHeader(ctx, m.Header); err != nil {
		return err
	}
	return r.readBody(ctx, m.Body)
}

func resize(buf []byte, n int) []byte {
	if cap(buf) < n {
		return make([]byte, n)
	}
	return buf[:n]
}

// borrow completes r.Message, which is valid until release.
func (r *reader) borrow(ctx context.Context) error {
	if err := r.borrowHeader(ctx); err != nil {
		return err
	}
	return r.borrowBody(ctx)
}

func (r *reader) borrowHeader(ctx context.Context) error {
	if r.flags&flagHeaderApart == 0 {
		return nil
	}
	header := make([]byte, r.headerLen)
	err := r.readHeader(ctx, header)
	if err == nil {
		r.Header = header
	}
	return err
}

func (r *reader) readHeader(ctx context.Context, dst []byte) error {
	if r.flags&flagHeaderApart == 0 {
		copy(dst, r.Header)
		return nil
	}
	n, err := r.readPiece(ctx, dst)
	if err == nil && n != len(dst) {
		return errMalformed
	}
	return err
}

// readBody fills dst, which has the body's length.
func (r *reader) readBody(ctx context.Context, dst []byte) error {
	if r.unread == 0 {
		copy(dst, r.Body)
	}
	for r.unread > 0 {
		n, err := r.readPiece(ctx, dst[len(dst)-r.unread:])
		if err != nil {
			return err
		}
		r.unread -= n
	}
	return nil
}

func (r *reader) readPiece(ctx context.Context, dst []byte) (int, error) {
	m, err := r.conn.host.endpoint.Recv(ctx, r.match, dst)
	if err != nil && !errors.Is(err, io.ErrShortBuffer) {
		return 0, err
	}
	return m.Len, checkPiece(m, len(dst))
}

func checkPiece(m weft.Message, room int) error {
	switch {
	case m.Data == signalMark:
		return errBrokenOff
	case m.Data != 0 || m.Len == 0 || m.Len > room:
		return errMalformed
	}
	return nil
}

// spares has buffers for the bodies that come in pieces, by the power of two of their length.
var spares [bits.UintSize]sync.Pool

func (r *reader) borrowBody(ctx context.Context) error {
	switch {
	case r.unread == 0:
		return nil
	case r.flags&flagPieces == 0:
		return r.borrowWhole(ctx)
	}
	class := bits.Len(uint(r.bodyLen - 1))
	if r.spare, _ = spares[class].Get().(*[]byte); r.spare == nil {
		r.spare = new(make([]byte, 1<<class))
	}
	body := slices.Clip((*r.spare)[:r.bodyLen])
	err := r.readBody(ctx, body)
	if err == nil {
		r.Body = body
	}
	return err
}

func (r *reader) borrowWhole(ctx context.Context) (err error) {
	if r.claim, err = r.claimPiece(ctx); err != nil {
		return err
	}
	if r.unread > 0 {
		return errMalformed
	}
	body, err := r.claim.Borrow(ctx)
	if errors.Is(err, weft.ErrFull) || errors.Is(err, weft.ErrOutOfRange) { // the quota has allowed what MaxBorrowed does not
		body = make([]byte, r.bodyLen)
		err = r.claim.Recv(ctx, body)
	}
	if err != nil {
		r.claim.Discard() // its sender is waiting
		return err
	}
	r.Body = body
	return nil
}

// claimPiece takes the next piece of the body.
func (r *reader) claimPiece(ctx context.Context) (weft.Claim, error) {
	claim, err := r.conn.host.endpoint.Claim(ctx, r.match)
	if err == nil {
		err = checkPiece(claim.Message, r.unread)
	}
	if err != nil {
		claim.Discard()
		return weft.Claim{}, err
	}
	r.unread -= claim.Len
	return claim, nil
}

// skipBody drops what is unread of the body, whose sender may be waiting.
func (r *reader) skipBody(ctx context.Context) error {
	for r.unread > 0 {
		claim, err := r.claimPiece(ctx)
		if err != nil {
			return err
		}
		claim.Discard()
	}
	return nil
}

// release lets go of the current Message.
func (r *reader) release() {
	if r.flags&flagsApart == 0 {
		return
	}
	r.claim.Discard()
	if r.spare != nil {
		spares[bits.Len(uint(len(*r.spare)-1))].Put(r.spare)
	}
	if r.counted > 0 {
		r.quota.give(r.counted)
	}
	r.head, r.unread, r.quota, r.counted, r.claim, r.spare = head{}, 0, quota{}, 0, weft.Claim{}, nil
}
