package host

// A queue that is closed for writing and empty is not over while another consumer holds an item, which would come back
// if that consumer died. But of two that both hold some and want more, neither waits for the other.

// consumers sums up the handles of a queue that hold items, so that no call has to look at each.
type consumers struct {
	holding, atWork int
	holders         list[*handle] // those that Status names
	// The holders that have a parked read: those still at work, and those that are done.
	readingAtWork, readingDone list[*handle]
}

// A standing is how a handle is counted among the consumers of its queue.
type standing struct {
	holding, atWork       int // 0 or 1
	reading, amongHolders link[*handle]
}

func (h *handle) atWork() bool { return h.held.len > 0 && !h.done }

// updateStanding follows each change of held, revoked, evicted, done and reads.
func (h *handle) updateStanding() {
	all, s := &h.queue.consumers, &h.standing
	holding, atWork := min(h.held.len, 1), 0
	if h.atWork() {
		atWork = 1
	}
	all.holding += holding - s.holding
	all.atWork += atWork - s.atWork
	s.holding, s.atWork = holding, atWork
	if h.holdsAny() && !h.evicted {
		all.holders.put(&s.amongHolders, h)
	} else {
		s.amongHolders.remove()
	}
	switch {
	case holding == 0 || h.reads.len == 0:
		s.reading.remove()
	case h.done:
		all.readingDone.put(&s.reading, h)
	default:
		all.readingAtWork.put(&s.reading, h)
	}
}

// atEnd reports whether a closed and empty queue is over for h.
func (h *handle) atEnd() bool {
	all := &h.queue.consumers
	if h.held.len == 0 {
		return all.holding == 0
	}
	return all.atWork == h.standing.atWork
}

// askedInVain follows a get that has found nothing. Consumers that have all come to the end must not wait for each other.
func (h *handle) askedInVain() {
	if q := h.queue; q.writeClosed && q.backlog.len == 0 && !h.done {
		h.done = true
		h.updateStanding()
		q.host.touch(q)
	}
}

// resumeHolders is for a closed and empty queue, whose holders come to the end before the consumers ahead of them in
// the line. Each pass takes a handle off its list: that handle is then done, or has no read left.
func (c *consumers) resumeHolders() {
	for c.readingAtWork.len > 0 {
		resume(&c.readingAtWork.first().reads)
	}
	for c.atWork == 0 && c.readingDone.len > 0 {
		resume(&c.readingDone.first().reads)
	}
}
