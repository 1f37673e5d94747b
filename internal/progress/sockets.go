package progress

import "github.com/weft/weft/internal/transport"

// It takes a system call to learn whether a socket is ready. So each pass begins with one call for all hot sockets,
// and arming one is a call too. While it is polled it is muted, or each arrival would wake Go's poller, at the
// sender's expense.

// socketEffort is what one such call counts as.
const socketEffort = 128

func (e *Engine) lookAtSockets() {
	if h := e.hot[0]; len(e.hot) == 1 && !h.blocked && h.link.Ready(false) {
		return
	}
	for _, h := range e.hot {
		if h.socket != nil {
			e.set.Ask(h.link.Descriptor(), h.blocked)
		}
	}
	e.untilChores -= socketEffort
	e.set.Look(e.observe)
}

func (e *Engine) observe(fd int, events transport.Events) {
	h := e.handles[fd]
	h.socket.Observe(events)
	if h.awaited != 0 {
		h.awaited = 0
		e.set.Mute(fd)
	}
	e.Touch(h)
}

// await has a socket that was just armed ring. It often still is awaited, since a wait that ends leaves that alone.
func (e *Engine) await(h *Handle) {
	events := transport.Readable
	if h.blocked {
		events |= transport.Writable
	}
	if h.awaited != events {
		h.awaited = events
		e.set.Await(h.link.Descriptor(), h.blocked)
	}
}

func (e *Engine) countSocket(h *Handle, change int) {
	if h.socket != nil {
		e.hotSockets += change
	}
}
