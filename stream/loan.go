package stream

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"slices"

	"github.com/weft/weft"
	"github.com/weft/weft/internal/transport"
	"github.com/weft/weft/internal/wire"
)

// MaxReserve is 64 KiB: the most that [Conn.Reserve] lends at once.
const MaxReserve = wire.MaxPayload

// A loan is the bytes that the program has: in the link itself if that is a Ring. Otherwise they are in a buffer of
// the Conn's, which the link reads to and writes from.
type loan struct {
	bytes []byte
	own   []byte
}

func (l *loan) buffer() []byte {
	if l.own == nil {
		l.own = make([]byte, MaxReserve)
	}
	return l.own
}

func (c *Conn) lend(s *side) {
	s.state |= lent
	c.owned.loans++
}

func (c *Conn) endLoan(s *side, l *loan) {
	if s.state&lent != 0 {
		s.state, l.bytes = s.state&^lent, nil
		c.owned.loans--
	}
}

// Borrow waits as Read does, and returns the next bytes where they lie, for reading only. They are valid until Release
// or Close, and until then other calls that read fail; writes go on. On shared memory, a hostile writer can change them
// meanwhile.
func (c *Conn) Borrow() ([]byte, error) {
	c.mu.Lock()
	r := &c.in
	c.enter(&r.side)
	defer c.leave(&r.side, 0)
	if err := c.awaitData(&r.loan.own); err != nil {
		return nil, err
	}
	r.loan.bytes = r.rest
	if c.ring == nil {
		place := r.loan.buffer()
		r.loan.bytes = place[:copy(place, r.rest)]
		if len(r.loan.bytes) == len(r.rest) {
			r.rest = r.loan.bytes // it may have lain further on in that buffer
		}
	}
	c.lend(&r.side)
	return slices.Clip(r.loan.bytes), nil
}

// Release ends a Borrow, of whose bytes the first n are read. The next Borrow or Read gives the rest again. Any
// goroutine may call it. With an n that is out of range, the loan goes on.
func (c *Conn) Release(n int) error {
	c.mu.Lock()
	if err := c.takeBack(&c.in.side, &c.in.loan, n); err != nil {
		c.mu.Unlock()
		return c.fail("release", err)
	}
	if n > 0 {
		c.consume(n)
	}
	c.serviceUnattended()
	watcher := c.watcher.Value()
	c.unlock(n)
	if watcher != nil {
		watcher.mark()
	}
	return nil
}

var errNothingLent = errors.New("nothing is borrowed or reserved")

// takeBack ends a loan, of which n bytes were used.
func (c *Conn) takeBack(s *side, l *loan, n int) error {
	switch {
	case s.state&closed != 0:
		c.endLoan(s, l)
		c.freeIfDue()
		return net.ErrClosed
	case s.state&lent == 0:
		return errNothingLent
	case n < 0 || n > len(l.bytes):
		return fmt.Errorf("%w: %d of %d bytes", weft.ErrOutOfRange, n, len(l.bytes))
	}
	c.endLoan(s, l)
	return nil
}

var errReserved = errors.New("reserved bytes are not yet committed")

// Reserve waits as Write does for room for n bytes, at most [MaxReserve], and returns it to be filled. It holds anything
// at first, and is valid until Commit or Close. What is written meanwhile goes before it, and a second Reserve fails.
func (c *Conn) Reserve(n int) ([]byte, error) {
	if n < 0 || n > MaxReserve {
		return nil, c.fail("write", fmt.Errorf("%w: cannot reserve %d bytes, only up to %d", weft.ErrOutOfRange, n, MaxReserve))
	}
	c.mu.Lock()
	w := &c.out
	c.enter(&w.side)
	defer c.leave(&w.side, 0)
	if w.state&(lent|closed) == lent {
		return nil, c.fail("write", errReserved)
	}
	c.rewind()
	err := c.awaitRoom(func() (ok bool) {
		if c.ring == nil {
			w.loan.bytes, ok = w.loan.buffer(), true
		} else {
			w.loan.bytes, ok = c.link.Reserve(wire.Header{Kind: wire.Data}, max(n, transport.MaxInline+1))
		}
		return ok
	})
	if err != nil {
		return nil, err
	}
	c.lend(&w.side)
	w.loan.bytes = w.loan.bytes[:n:n]
	return w.loan.bytes, nil
}

// Commit ends a Reserve, and writes the first n of its bytes, which may be none. After an error they may not have been.
// Any goroutine may call it, and the bytes must be left alone from then on. With an n that is out of range, the loan goes on.
func (c *Conn) Commit(n int) error {
	c.mu.Lock()
	w := &c.out
	c.enter(&w.side)
	defer c.leave(&w.side, n)
	if w.state&(lent|closed) != lent || n <= 0 || n > len(w.loan.bytes) {
		if err := c.takeBack(&w.side, &w.loan, n); err != nil {
			return c.fail("write", err)
		}
		return nil
	}
	// The link gives the same place again, so this copies nothing. Until then the loan keeps that place as it is.
	err := c.awaitRoom(func() bool { return c.commit(w.loan.bytes[:n]) })
	if err == nil {
		c.owned.totals.written += uint64(n)
	}
	_ = c.takeBack(&w.side, &w.loan, n) // a Close meanwhile shows in err
	return c.flush(err)
}

func (c *Conn) commit(bytes []byte) bool {
	h := wire.Header{Kind: wire.Data}
	if c.ring == nil {
		position, _ := c.link.Write(h, bytes)
		return position != 0
	}
	place, ok := c.link.Reserve(h, len(bytes))
	if ok {
		copy(place, bytes)
		c.link.Commit()
	}
	return ok
}

// ReadFrom writes all that r gives. On shared memory, r reads straight into the stream, so it must not keep its buffer.
// Other writes can come between its reads, and a Reserve meanwhile fails. As with [io.Copy], what it has last read from r
// is lost if the write of that fails.
func (c *Conn) ReadFrom(r io.Reader) (total int64, err error) {
	if r == nil {
		return 0, c.fail("write", nilArgument("reader"))
	}
	for err == nil {
		var n int
		n, err = c.fillFrom(r)
		total += int64(n)
	}
	switch {
	case err == io.EOF: //nolint:errorlint // as io.Copy takes it
		return total, nil
	case errors.Is(err, errReserved): // by another ReadFrom
		rest, err := io.Copy(struct{ io.Writer }{c}, r)
		return total + rest, err
	}
	return total, err
}

func (c *Conn) fillFrom(r io.Reader) (n int, err error) {
	place, err := c.Reserve(MaxReserve)
	if err != nil {
		// Either end may well close once the last byte has arrived. Finding out takes a byte from r, so it is done only if
		// the stream cannot go on.
		if !errors.Is(err, errReserved) && !errors.Is(err, os.ErrDeadlineExceeded) && exhausted(r) {
			return 0, io.EOF
		}
		return 0, err
	}
	defer func() { // also if r panics
		if n < 0 || n > len(place) {
			n, err = 0, errors.New("weft: the reader has returned an impossible count")
		}
		if commitErr := c.Commit(n); commitErr != nil {
			n, err = 0, commitErr
		}
	}()
	return r.Read(place)
}

func exhausted(r io.Reader) bool {
	_, err := io.ReadFull(r, make([]byte, 1))
	return err == io.EOF
}

// WriteTo gives w all that comes, until [io.EOF]. On shared memory, w gets the bytes where they lie, so it must not
// keep or change them. They are borrowed during each of its writes, and other calls that read then fail.
func (c *Conn) WriteTo(w io.Writer) (total int64, err error) {
	if w == nil {
		return 0, c.fail("read", nilArgument("writer"))
	}
	for {
		bytes, err := c.Borrow()
		if err == io.EOF { //nolint:errorlint // it is never wrapped
			return total, nil
		} else if err != nil {
			return total, err
		}
		n, err := c.drainTo(w, bytes)
		total += int64(n)
		if err != nil {
			return total, err
		}
	}
}

func (c *Conn) drainTo(w io.Writer, bytes []byte) (n int, err error) {
	defer func() {
		if n = min(max(n, 0), len(bytes)); err == nil && n < len(bytes) {
			err = io.ErrShortWrite
		}
		err = cmp.Or(err, c.Release(n))
	}()
	return w.Write(bytes)
}
