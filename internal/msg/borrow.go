package msg

import (
	"context"
	"fmt"
	"math/bits"
	"slices"

	"github.com/weft/weft/internal/errs"
	"github.com/weft/weft/internal/list"
	"github.com/weft/weft/internal/sys"
	"github.com/weft/weft/internal/wire"
)

// A loan has the bytes of a borrowed message that was offered: where the sender has lent them, or else in a copy.
type loan struct {
	bytes []byte
	file  *sys.Shared // in which they lie, or nil
	own   []byte      // for a copy
}

// loans is an endpoint's.
type loans struct {
	borrowed   int // bytes
	spares     *[bits.UintSize + 1]list.Spares[loan]
	spareBytes int
}

// loanClass returns the exponent of the power of two that a copy of n bytes takes.
func loanClass(n int) int { return bits.Len(uint(max(n, 1) - 1)) }

// Borrow copies the start of the message to header, and returns the rest, which stays valid until Discard.
func (c Claim[P]) Borrow(ctx context.Context, header [][]byte) ([]byte, error) {
	e, a, ended, start := c.ep, c.arrival, ctx.Err(), totalLength(nil, header)
	if e == nil {
		return nil, errUsedUp
	}
	e.mu.Lock()
	defer e.unlock()
	switch err := c.begin(ended); {
	case err != nil:
		return nil, err
	case start > a.length:
		return nil, fmt.Errorf("%w: a message of %d bytes has no header of %d", errs.ErrOutOfRange, a.length, start)
	case !a.offered:
		return a.borrowEager(header)
	}
	if err := c.borrowOffered(ctx, header, start); err != nil {
		return nil, err
	}
	return slices.Clip(a.loan.bytes), nil
}

func (a *arrival[P]) borrowEager(header [][]byte) ([]byte, error) {
	rest := slices.Clip(a.data)
	for _, buf := range header {
		if err := sys.CopyTo(buf, rest); err != nil {
			return nil, err
		}
		rest = rest[len(buf):]
	}
	a.borrowed = true
	return rest, nil
}

// borrowOffered receives the message from start on into a loan. It unlocks the endpoint meanwhile.
func (c Claim[P]) borrowOffered(ctx context.Context, header [][]byte, start int) error {
	e, a := c.ep, c.arrival
	l, err := e.newLoan(a, start)
	if err != nil {
		return err
	}
	if err = c.begin(nil); err == nil {
		r := c.newReceive(nil, header, true)
		if r.loan = l; l.file == nil {
			r.into.add([][]byte{l.bytes})
		}
		err = r.receiveClaimed(ctx, a)
	}
	switch {
	case err != nil:
		e.endLoan(l)
	case c.usedUp(): // another goroutine has discarded it, and the loan with it
		return errUsedUp
	}
	return err
}

// newLoan returns a loan that has the message from start on if that can stay where it lies, and otherwise room for it. It unlocks the
// endpoint meanwhile.
func (e *Endpoint[P]) newLoan(a *arrival[P], start int) (*loan, error) {
	length, sender, limit := a.length-start, a.conn, e.cfg.MaxBorrowed
	switch {
	case length > limit:
		return nil, fmt.Errorf("%w: a message of %d bytes is over MaxBorrowed, which is %d", errs.ErrOutOfRange, length, limit)
	case length > limit-e.loans.borrowed:
		return nil, fmt.Errorf("%w: %d bytes are borrowed, and MaxBorrowed is %d", errs.ErrFull, e.loans.borrowed, limit)
	}
	e.loans.borrowed += length
	if extent := wire.ExtentFrom(a.data, uint64(start)); a.lent && length > 0 && extent.Length == uint64(length) && extent.Inline == nil {
		e.unlock()
		bytes, file := sender.retain(extent)
		e.mu.Lock()
		if file != nil {
			l := e.loans.get(0)
			l.bytes, l.file = bytes, file
			return l, nil
		}
	}
	l := e.loans.get(length)
	if len(l.own) < length {
		e.unlock()
		l.own = make([]byte, e.copySize(length))
		e.mu.Lock()
	}
	l.bytes = l.own[:length]
	return l, nil
}

// retain returns the bytes of an extent and keeps their file mapped, or returns nil. It takes the connection's lock.
func (c *Conn[P]) retain(extent wire.Extent) ([]byte, *sys.Shared) {
	c.conn.Lock()
	defer c.conn.Unlock()
	m := c.conn.Mapped().Resolve(extent.Place, extent.Length)
	if m.File != nil {
		m.File.Retain()
	}
	return m.Bytes, m.File
}

// maxSpareLoans is the most bytes of copies that are kept for later ones.
func (e *Endpoint[P]) maxSpareLoans() int { return e.cfg.MaxBorrowed / 4 }

// copySize rounds up the length of a copy that can be used again.
func (e *Endpoint[P]) copySize(length int) int {
	if length > e.maxSpareLoans() {
		return length
	}
	return 1 << loanClass(length)
}

func (ls *loans) get(length int) *loan {
	if ls.spares != nil {
		if l := ls.spares[loanClass(length)].Get(); l != nil {
			ls.spareBytes -= len(l.own)
			return l
		}
	}
	return new(loan)
}

// endLoan unlocks the endpoint while it lets go of a mapping, which can take long. No connection is locked.
func (e *Endpoint[P]) endLoan(l *loan) {
	ls, file := &e.loans, l.file
	ls.borrowed -= len(l.bytes)
	l.bytes, l.file = nil, nil
	if len(l.own) <= e.maxSpareLoans()-ls.spareBytes && !e.closed {
		if ls.spares == nil {
			ls.spares = new([bits.UintSize + 1]list.Spares[loan])
		}
		ls.spares[loanClass(len(l.own))].Put(l)
		ls.spareBytes += len(l.own)
		e.markSparesUsed()
	}
	if file != nil {
		e.unlock()
		file.Release()
		e.mu.Lock()
	}
}

// keepAsLoan ends the transfer of a message that stays claimed. It needs both locks.
func (a *arrival[P]) keepAsLoan(l *loan) {
	var flags uint64
	if l.file != nil {
		flags = wire.Borrowed
	}
	a.acknowledge(flags)
	a.conn.announced.Remove(&a.byID)
	a.borrowed, a.loan = true, l
}
