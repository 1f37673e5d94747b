package progress

import (
	"slices"

	"github.com/weft/weft/internal/transport"
)

// chores is what a busy driver does now and then, for the links that it does not poll.
func (e *Engine) chores() {
	e.age++
	e.set.Poll(e.notice)
	if e.untilChores = choreEffort; e.company.Present() {
		e.untilChores /= 8
	}
	e.cool()
	e.snooze()
}

// cool stops polling the links that have not been used lately.
func (e *Engine) cool() {
	e.hot = slices.DeleteFunc(e.hot, func(h *Handle) bool {
		if h.hot = e.age-h.lastUsed < coolingAge || !e.arm(h); !h.hot {
			e.countSocket(h, -1)
		}
		return !h.hot
	})
}

// arm reports whether h will ring when it needs service, and needs none now.
func (e *Engine) arm(h *Handle) bool {
	if !h.armed && !h.due {
		h.armed = true
		if h.due = !h.link.Arm(h.want | transport.Answered); !h.due && h.socket != nil && h.nic == nil {
			e.await(h)
		}
	}
	e.exposed = e.exposed || h.due
	return !h.due
}

func (e *Engine) unarm(h *Handle) {
	e.exposed = true
	if h.armed {
		h.armed = false
		h.link.Disarm()
	}
}

// armAll prepares for a time when nobody polls. It reports false if there is work to do first.
func (e *Engine) armAll() bool {
	e.exposed = false
	for _, h := range e.hot {
		e.arm(h)
	}
	e.age += coolingAge / 4
	e.cool()
	return !e.exposed
}

// disarm spares the peers of the hot links their ringing, since the caller is about to poll.
func (e *Engine) disarm() {
	for _, h := range e.hot {
		e.unarm(h)
	}
}
