package stream

import (
	"sync"
	"time"
	"weak"

	"github.com/weft/weft/internal/transport"
	"github.com/weft/weft/internal/wait"
)

// shared has the one reactor for all connections of the process, while there is a connection and for a moment after. The
// reactor's lock is taken before a Conn's.
var shared struct {
	sync.Mutex
	reactor *wait.Reactor
	users   int
}

// keepReactor keeps a reactor for the next of a series of short connections.
const keepReactor = 20 * time.Millisecond

// A listener is a Conn as the reactor holds it.
type listener struct{ conn weak.Pointer[Conn] }

func (l listener) Notice(events transport.Events) (woke bool) {
	c := l.conn.Value()
	return c != nil && c.notice(events)
}

func join(c *Conn, o transport.Options) (err error) {
	c.owned.reactor, err = acquire()
	if err != nil {
		return err
	}
	if err = c.owned.reactor.Add(&c.owned.doorbell, c.link, o, listener{weak.Make(c)}); err != nil {
		release()
	}
	return err
}

func acquire() (*wait.Reactor, error) {
	shared.Lock()
	defer shared.Unlock()
	if shared.reactor == nil {
		r, err := wait.NewReactor()
		if err != nil {
			return nil, err
		}
		shared.reactor = r
		go r.Run(func(alarm bool) {
			r.Poll()
			if alarm {
				closeIfUnused(r)
			}
		})
	}
	shared.users++
	return shared.reactor, nil
}

func release() {
	shared.Lock()
	defer shared.Unlock()
	shared.users--
	if shared.users == 0 {
		shared.reactor.SetAlarm(keepReactor)
	}
}

func closeIfUnused(r *wait.Reactor) {
	shared.Lock()
	defer shared.Unlock()
	if shared.users == 0 && shared.reactor == r {
		shared.reactor = nil
		go func() { _ = r.Close() }() // that waits for this call
	}
}

// current returns the reactor, or nil if there is no connection.
func current() *wait.Reactor {
	shared.Lock()
	defer shared.Unlock()
	return shared.reactor
}
