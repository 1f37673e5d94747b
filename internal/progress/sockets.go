package progress

import "github.com/weft/weft/internal/transport"

// It takes a system call to learn whether a socket is ready. So each pass begins with one call for all hot sockets,
// and arming one is a call too. While it is polled it is muted, or each arrival would wake Go's poller, at the
// sender's expense. A NIC is looked at in the same places, by a call into its library.

// socketEffort is what one such call counts as.
const socketEffort = 128

func (e *Engine) lookAtSockets() {
	if h := e.hot[0]; len(e.hot) == 1 && h.want == transport.Readable && h.link.Ready(h.want) {
		return
	}
	asked := false
	for _, h := range e.hot {
		if h.nic == nil && h.socket != nil {
			e.set.Ask(h.link.Descriptor(), h.want)
			asked = true
		} else if h.nic != nil && h.nic.Look(h.want) {
			e.unarm(h)
			e.Touch(h)
		}
	}
	if e.untilChores -= socketEffort; asked {
		e.set.Look(e.observe)
	}
}

func (e *Engine) observe(fd int, events transport.Events) {
	h := e.handles[fd]
	h.socket.Observe(events)
	if h.awaited != 0 {
		h.awaited = 0
		e.set.Mute(fd)
	}
	e.unarm(h) // it rings no more, and this pass may end before its turn
	e.Touch(h)
}

// await has a socket that was just armed ring. It often still is awaited, since a wait that ends leaves that alone.
func (e *Engine) await(h *Handle) {
	if h.awaited != h.want {
		h.awaited = h.want
		e.set.Await(h.link.Descriptor(), h.want)
	}
}

func (e *Engine) countSocket(h *Handle, change int) {
	if h.socket != nil {
		e.hotSockets += change
	}
}
