package conn

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"sync/atomic"

	"github.com/weft/weft/internal/errs"
	"github.com/weft/weft/internal/progress"
	"github.com/weft/weft/internal/transport"
)

// A phase is how far a connection has come. Goodbye is the link's Shutdown, and the other end answers it with its own.
//
//	         Close, once nothing                        the peer's
//	         is left to send                            goodbye
//	open ─────────────────────────▶ saidGoodbye ─────────────────────▶ confirming
//	  │                                                                  ▲   │ the peer has every message,
//	  └───────────── the peer's goodbye, which is answered ──────────────┘   ▼ and the answer has left
//	                                                                       ended
//
// A crash, a protocol error or the end of Linger leads from any phase straight to ended.
type phase uint8

const (
	open        phase = iota // frames pass both ways
	saidGoodbye              // this end writes no more frames
	confirming               // neither end does
	ended                    // the link is closed, and no operation is left
)

// lifecycle is the state of a connection from its handshake to its end.
type lifecycle struct {
	phase      phase
	admission  admission
	closed     bool // Close was called, which can happen in any phase
	cuttingOff bool // cutOff was called, and may be waiting for the NIC
	broken     bool // the peer has broken the protocol, and the NIC is being destroyed; nothing more is read
	changed    progress.Cond

	interrupted int   // blocking operations that Close ended
	unconfirmed bool  // it ended before the peer had taken every message
	sendErr     error // what a send gets once it is closed or no longer open
	loss        error // what Close has yet to report

	// These need no lock.
	ending atomic.Bool // done is closed, or is about to be
	done   chan struct{}
	err    error // why it ended; it is set before done is closed
}

func (l *lifecycle) init(dialled bool) {
	l.done = make(chan struct{})
	if dialled {
		l.admission = dialler
	}
}

var (
	errGoodbye = fmt.Errorf("%w: it has closed the connection", errs.ErrPeerLost)
	errLinger  = fmt.Errorf("the time to linger has passed: %w", context.DeadlineExceeded)
)

// Done is closed when the connection has ended. It needs no lock.
func (c *Conn) Done() <-chan struct{} {
	if c.ending.Load() { // the caller may have seen an operation fail already
		<-c.done
	}
	return c.done
}

// Err returns why the connection ended, or nil. It is called without the lock.
func (c *Conn) Err() error {
	if !c.ending.Load() {
		return nil
	}
	<-c.done
	return c.err
}

// Ending reports whether the connection has ended, or is about to. It needs no lock.
func (c *Conn) Ending() bool { return c.ending.Load() }

// Writable reports whether frames may still be sent.
func (c *Conn) Writable() bool { return c.phase == open }

// Ended reports whether the link is closed.
func (c *Conn) Ended() bool { return c.phase == ended }

// Closed reports whether Close was called.
func (c *Conn) Closed() bool { return c.closed }

// SendErr returns why no operation can start, or nil.
func (c *Conn) SendErr() error { return c.sendErr }

// ReceiveErr returns what a receive from this peer gets once the connection has ended.
func (c *Conn) ReceiveErr() error {
	if !c.closed && errors.Is(c.err, io.EOF) {
		return io.EOF
	}
	return c.sendErr
}

// Changed wakes the calls that wait for the connection's state.
func (c *Conn) Changed() { c.changed.Broadcast(&c.Mutex) }

func (c *Conn) awaitChange(ctx context.Context) error {
	return c.Poller.WaitOpen(ctx, &c.Mutex, &c.changed)
}

// Close takes the lock. It sends what is posted, calls unmap, says goodbye and waits for the answer, all within Linger. It
// reports, once, whether anything sent may not have arrived.
//
// Goodbye waits until the peer's memory is no longer mapped, which unmap sees to without the lock: once the peer has heard it,
// it may give that memory to another.
func (c *Conn) Close(unmap func()) error {
	ctx, cancel := context.WithTimeout(context.Background(), c.linger)
	defer cancel()
	c.BeginClose()
	c.Drain(ctx)
	unmap()
	c.AwaitEnd(ctx)
	c.Lock()
	defer c.Unlock()
	loss := c.loss
	c.loss = nil
	return loss
}

// BeginClose takes the lock, and ends the blocking operations.
func (c *Conn) BeginClose() {
	c.Lock()
	defer c.Unlock()
	c.closed, c.clear, c.sendErr = true, false, net.ErrClosed
	c.interrupted += c.messages.BeginClose() + c.memory.BeginClose()
	c.Transmit(0)
}

// Drain takes the lock, and waits until a closed connection has no operation left. It cuts it off when ctx ends.
func (c *Conn) Drain(ctx context.Context) { c.awaitOrCutOff(ctx, c.drained) }

// AwaitEnd is Drain that waits for the end.
func (c *Conn) AwaitEnd(ctx context.Context) { c.awaitOrCutOff(ctx, c.Ended) }

func (c *Conn) awaitOrCutOff(ctx context.Context, reached func() bool) {
	c.Lock()
	defer c.Unlock()
	for c.phase != ended && !reached() {
		if c.awaitChange(ctx) != nil {
			ctx = context.WithoutCancel(ctx)
			c.cutOff()
		}
	}
}

// Loss returns what Close would report.
func (c *Conn) Loss() error { return c.loss }

// drained reports whether the connection is closed, and has nothing of its own left to wait for.
func (c *Conn) drained() bool {
	return c.closed && !c.messages.Busy() && !c.memory.Busy() && !c.sentBeforeAdmitting()
}

func (c *Conn) mayLeave() bool {
	return c.phase == open && c.drained() && !c.memory.Owing() && !c.memory.Maps()
}

// sayGoodbye first stops using the peer's memory and keys, which the peer may reuse as soon as it sees the goodbye.
func (c *Conn) sayGoodbye() {
	if c.phase != open {
		return
	}
	c.memory.Refuse(cmp.Or(c.sendErr, errGoodbye))
	c.phase, c.clear, c.backlog = saidGoodbye, false, true
	c.AfterMoves(func() { c.Link.Shutdown(transport.EndFrames) })
}

// cutOff ends the connection without waiting for the peer, after reading once more what the peer has sent. If a NIC still has some
// of the program's memory, a later turn does that.
func (c *Conn) cutOff() {
	if c.phase == ended || c.broken {
		return
	}
	c.cuttingOff = true
	if !c.releaseNIC() {
		c.sayGoodbye()
		return
	}
	c.turn = turn{framesLeft: turnFrames}
	err := c.receiveFrames()
	c.memory.EndBatch()
	c.end(cmp.Or(c.cause(err), net.ErrClosed))
}

// cause returns why the connection is ending, given the error of its link, which may be nil.
func (c *Conn) cause(err error) error {
	if c.phase == confirming && (err == nil || errors.Is(err, errs.ErrPeerLost)) {
		return io.EOF
	}
	return err
}

// endIfDue follows a turn in which the link gave an error, or which came after the peer's goodbye or cutOff.
func (c *Conn) endIfDue(err error) {
	if errors.Is(err, io.EOF) {
		c.sayGoodbye()
		c.phase, c.sendErr, err = confirming, cmp.Or(c.sendErr, errGoodbye), nil
	}
	switch {
	case err != nil && c.NIC != nil && !c.NIC.EndKeys():
		c.failNIC(err)
	case err != nil:
		c.end(c.cause(err))
	case c.cuttingOff:
		c.cutOff()
	// The peer's goodbye may have crossed messages that it is still going to take, and the answer may need room.
	case c.releaseNIC() && c.peerHasAll() && c.Flush():
		c.end(io.EOF)
	}
}

func (c *Conn) peerHasAll() bool { return c.Link.State().Taken >= c.messages.LastMessage() }

// end ends every operation that depends on the peer, and closes the link. No NIC may have any of the program's memory.
func (c *Conn) end(cause error) {
	c.afterMoves = nil // what follows ends all that has waited for those
	if !errors.Is(cause, errs.ErrProtocol) {
		c.sayGoodbye()
	}
	c.ending.Store(true)
	c.phase, c.clear, c.err, c.sendErr = ended, false, cause, lost(cause)
	if c.closed {
		c.err, c.sendErr = net.ErrClosed, net.ErrClosed
	}
	c.unconfirmed = !c.peerHasAll()
	if !c.unconfirmed {
		c.sent = c.messages.LastMessage()
		c.messages.Flushed() // the peer has the messages whose sends still wait to hear that they have left
	}
	droppedSends, _ := c.messages.End(c.sendErr)
	dropped, failed := c.memory.End(c.sendErr)
	why := lost(cause)
	if c.cuttingOff {
		why = errLinger
	}
	c.loss = c.describeLoss(dropped+droppedSends, failed, why)
	c.Stats()
	c.sweeper.Stop()
	c.CloseLink()
	c.guarded.Link = nil
	close(c.done)
	c.Changed()
	c.messages.Ended()
}

// describeLoss returns what Close has to report, or nil.
func (c *Conn) describeLoss(dropped int, failed, why error) error {
	switch {
	case c.closed && dropped > 0:
		return fmt.Errorf("weft: closing dropped %d posted operations: %w", dropped, why)
	case failed != nil:
		return fmt.Errorf("weft: a posted operation failed during closing: %w", failed)
	case c.sentBeforeAdmitting():
		return fmt.Errorf("weft: the peer was never accepted, and drops the messages sent: %w", net.ErrClosed)
	case c.unconfirmed:
		return fmt.Errorf("weft: the peer has not confirmed the last messages sent: %w", why)
	case c.interrupted > 0:
		return fmt.Errorf("weft: closing interrupted %d operations: %w", c.interrupted, net.ErrClosed)
	}
	return nil
}

// lost returns what an operation gets from a connection that ended for this cause.
func lost(cause error) error {
	switch {
	case errors.Is(cause, io.EOF):
		return errGoodbye
	case errors.Is(cause, errs.ErrPeerLost), errors.Is(cause, net.ErrClosed):
		return cause
	}
	return fmt.Errorf("%w: %w", errs.ErrPeerLost, cause)
}

// AwaitDelivery waits until the frames up to a position outlive this process. It returns an error unless the connection is
// then open, or the peer has closed it with every message taken.
func (c *Conn) AwaitDelivery(ctx context.Context, position uint64) error {
	for c.phase != ended && !c.delivered(position) {
		c.Transmit(0)
		if c.delivered(position) {
			break
		}
		if err := c.awaitChange(ctx); err != nil {
			return err
		}
	}
	if errors.Is(c.err, io.EOF) && !c.unconfirmed && !c.closed {
		return nil
	}
	return c.sendErr
}

func (c *Conn) delivered(position uint64) bool {
	switch {
	case c.phase == confirming:
		return false
	case c.Socket != nil:
		return c.Link.State().Taken >= position
	}
	return c.Flush()
}
