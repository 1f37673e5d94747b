package stream

import (
	"time"
	"weak"
)

// A timer calls a method of a Conn, unless the program has dropped that Conn meanwhile.
type timer struct{ inner *time.Timer }

// start has t go off after d. Every call for one timer passes the same Conn and method.
func (t *timer) start(d time.Duration, c *Conn, method func(*Conn)) {
	if t.inner != nil {
		t.inner.Reset(d)
		return
	}
	conn := weak.Make(c)
	t.inner = time.AfterFunc(d, func() {
		if c := conn.Value(); c != nil {
			method(c)
		}
	})
}

// stop reports whether t was running. One that was just stopped may still go off.
func (t *timer) stop() bool { return t.inner != nil && t.inner.Stop() }
