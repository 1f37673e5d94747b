package rpc

import (
	"sync/atomic"
	"time"
)

// A speed is what the handlers of one method have lately taken, and decides whether the next runs inline. Updates may be lost.
type speed struct {
	mean atomic.Int64 // a moving average of times up to stallTime
	// Each stall moves distrusted further into the future. A method that stalls now and then so has a mean that is low, and
	// still does not run inline.
	distrusted atomic.Int64
}

const (
	// A handler that takes longer than quickTime gains more from running beside others than it loses by changing goroutines. If its
	// caller has no other call, there is less to gain, and the limit is loneTime.
	quickTime = 10 * time.Microsecond
	loneTime  = 100 * time.Microsecond
	// maxLoneCopy is the longest message that such a call may also wait for inline.
	maxLoneCopy = 2 << 20
	// stallTime is the longest that one call should hold up another.
	stallTime = 200 * time.Microsecond

	// A stall counts by the square of its time, up to maxPenalty for one that the watchdog ends. Short ones are often the
	// collector's or the kernel's doing, and tolerance lets a few of them pass.
	maxPenalty  = 400 * time.Millisecond
	tolerance   = 500 * time.Millisecond
	maxDistrust = 2 * time.Second
)

// init has the first calls of a method run on goroutines of their own.
func (s *speed) init() { s.mean.Store(int64(stallTime)) }

func (s *speed) allowsInline(t time.Duration, lone bool) bool {
	mean := time.Duration(s.mean.Load())
	return (mean < quickTime || lone && mean < loneTime) && time.Duration(s.distrusted.Load()) < t+tolerance
}

// note follows a handler. Only one that ran inline has held up others.
func (s *speed) note(took time.Duration, inline bool) {
	mean := time.Duration(s.mean.Load())
	if max(took, mean) < quickTime/2 { // quick methods write nothing that other cores read
		return
	}
	s.mean.Store(int64(mean + (min(took, stallTime)-mean)/8))
	if inline && took > stallTime {
		share, t := min(took.Seconds()/maxInlineTime.Seconds(), 1), now()
		until := max(time.Duration(s.distrusted.Load()), t) + time.Duration(share*share*float64(maxPenalty))
		s.distrusted.Store(int64(min(until, t+maxDistrust)))
	}
}

// A clock times a handler up to its reply. It leaves out brief copies, since no other goroutine could use the
// connection meanwhile. What an inline handler does after its reply is left to the watchdog, which saves each call a reading of the time.
type clock struct {
	start time.Duration // of the handler, if it runs inline
	since time.Duration // 0 while it is stopped
	spent time.Duration

	// phase is for the watchdog. It is copying during a brief copy, and start after the reply. No later call has that start, so it
	// need not be reset.
	phase   atomic.Int64
	counted atomic.Bool // the watchdog has noted a stall
}

const copying = -1

func (c *clock) stop() {
	if c.since != 0 {
		c.since, c.spent = 0, c.spent+now()-c.since
	}
}

// beginCopy stops the clock.
func (c *clock) beginCopy() {
	c.stop()
	c.phase.Store(copying)
}

// endCopy starts the clock again.
func (c *clock) endCopy() {
	c.phase.Store(0)
	c.since = now()
}

// endReply is endCopy that leaves the clock stopped.
func (c *clock) endReply() { c.phase.Store(int64(c.start)) }

// copiesBriefly reports whether the loop may wait for so many bytes of a message with this layout.
func (r *Request) copiesBriefly(f flags, n int64) bool {
	return f.isEager() || r.lone && n <= maxLoneCopy
}
