package conn

import (
	"time"

	"github.com/weft/weft/internal/progress"
	"github.com/weft/weft/internal/sys"
	"github.com/weft/weft/internal/wire"
)

// outbound is what a connection has to send. Control frames go first, then messages in order. The pieces of large messages
// and the frames of remote memory fill what room is left.
type outbound struct {
	clear       bool // nothing has to go before a new message
	backlog     bool // transmit has something to do
	blocked     bool // the link had no room the last time
	held        bool // frames wait in the link for more
	memoryBusy  bool // remote memory may have something to do
	piecesFirst bool
	sent        uint64        // the position of the last message that is known to need nothing more from this process
	heldAt      time.Duration // Hold's reading of the clock, which FlushSoon reuses
	stats       Stats
}

// Clear reports whether a new message may go straight to the link.
func (c *Conn) Clear() bool { return c.clear }

// Blocked reports whether the link had no room the last time.
func (c *Conn) Blocked() bool { return c.blocked }

// Backlog reports whether something waits to be written or flushed.
func (c *Conn) Backlog() bool { return c.backlog }

// MarkBacklog has Transmit's work done at the end of the turn that is in progress, or else in the next.
func (c *Conn) MarkBacklog() { c.backlog = true }

// MarkMemoryBusy precedes Transmit or TransmitLater, if remote memory has something to write.
func (c *Conn) MarkMemoryBusy() { c.memoryBusy = true }

// Transmit writes what can be written without copying much, and leaves the rest to the connection's turn. After a post it
// is told how many are unfinished, and may hold the frames back for more; otherwise that is 0. It is not called within a turn.
func (c *Conn) Transmit(unfinished int) {
	if c.phase != ended && c.transmit(0, unfinished)&(progress.More|progress.Blocked) != 0 {
		c.Schedule()
	}
}

// TransmitLater leaves it all to the connection's turn. It completes no operation, so it may be called from anywhere.
func (c *Conn) TransmitLater() {
	c.backlog, c.clear = true, false
	c.Schedule()
}

// transmit writes what is waiting, with about so many bytes of what is long.
func (c *Conn) transmit(bulkBytes, unfinished int) (status progress.Status) {
	c.messages.Update()
	c.backlog = false
	if c.Writable() {
		status = c.writeFrames(bulkBytes)
	}
	switch mayHold := unfinished > 0 && c.Socket != nil; {
	case mayHold && status&progress.More != 0 && !c.messages.Unflushed(): // it leaves with the next piece
	case mayHold && c.Hold(unfinished):
		c.FlushSoon()
		status |= progress.More
	case !c.Flush():
		status |= progress.Blocked
		c.clear = false
	default:
		c.sent = c.messages.LastMessage()
		c.messages.Flushed()
		if status&progress.Blocked == 0 && c.mayLeave() {
			c.sayGoodbye()
			status |= progress.More // to see that it has left
		}
	}
	blocked := status&progress.Blocked != 0
	if blocked && !c.blocked {
		c.stats.Stalls++
	}
	if c.blocked && !blocked || c.drained() {
		c.Changed()
	}
	c.blocked, c.backlog = blocked, c.backlog || status&(progress.Blocked|progress.More) != 0
	return status
}

// Flush reports whether the frames so far need nothing more from this process.
func (c *Conn) Flush() bool {
	c.held = false
	sent, _ := c.Link.Flush() // polling finds the error too
	return sent
}

// Sent reports whether the message at a position needs nothing more from this process. It flushes unless that is known.
func (c *Conn) Sent(position uint64) bool {
	if c.sent < position && c.phase != ended && c.Flush() {
		c.sent = c.messages.LastMessage()
	}
	return c.sent >= position
}

// Hold follows a post. It reports whether the frames should wait for more, as they may on a socket. If so, FlushSoon follows.
func (c *Conn) Hold(unfinished int) bool {
	if c.Socket == nil {
		return false
	}
	c.heldAt = sys.Now()
	c.held = c.Socket.Hold(unfinished, c.heldAt)
	return c.held
}

// FlushSoon schedules the flush of held frames. It may make a system call.
func (c *Conn) FlushSoon() {
	c.backlog = true
	c.Schedule()
	c.Engine().WakeSoon(c.heldAt)
}

// writeFrames writes in the order of urgency, and notes whether anything has to go before a new message.
func (c *Conn) writeFrames(bulkBytes int) (status progress.Status) {
	c.Touch()
	room := c.messages.WriteUrgent()
	status = c.writeBulk(bulkBytes, room)
	waiting := c.closed
	if c.memoryBusy {
		room = room && c.messages.WriteUrgent() // the messages that have waited for remote memory
		waiting = waiting || !c.memory.Passed(c.memory.Mark())
		c.memoryBusy = c.memory.Busy() || c.memory.Owing()
	}
	c.clear = room && !waiting && !c.messages.Queued()
	c.backlog = c.backlog || !c.clear
	if !room {
		status |= progress.Blocked
	}
	return status
}

// writeBulk gives each protocol its turn. Whichever has just had the room goes second next.
func (c *Conn) writeBulk(limit int, room bool) (status progress.Status) {
	piecesLimit := limit
	if !room {
		piecesLimit = -1
	}
	switch {
	case !c.memoryBusy || c.admission&admittedByPeer == 0:
		return c.messages.WriteBulk(piecesLimit)
	case c.piecesFirst:
		status = c.messages.WriteBulk(piecesLimit)
		c.piecesFirst = status&progress.Worked == 0 && status != 0
		return status | c.memory.WriteBulk(limit)
	}
	status = c.memory.WriteBulk(limit)
	c.piecesFirst = status&progress.Worked != 0 || status == 0
	return status | c.messages.WriteBulk(piecesLimit)
}

// WriteHeader writes a frame without payload, and reports whether there was room.
func (c *Conn) WriteHeader(h wire.Header) bool {
	position, _ := c.Link.Write(h, nil)
	return position != 0
}
