package stream

import (
	"time"

	"github.com/weft/weft/internal/transport"
	"github.com/weft/weft/internal/wait"
)

// resources is what a Conn has that the garbage collector cannot free. Nothing in it leads back to the Conn, since a
// cleanup frees it once the program has dropped that. For the same reason the reactor and the timers hold the Conn weakly.
// The Conn's lock guards it until the Conn is closed or dropped.
type resources struct {
	totals   totals
	link     transport.Link
	reactor  *wait.Reactor
	doorbell wait.Doorbell
	linger   time.Duration

	readTimer, writeTimer, trimTimer timer

	loans int // how many slices of Borrow and Reserve the program has

	listed *entry // nil if the Conn was dialled
}

// drop is Abort for a Conn that the program can no longer reach. It may still have a slice that was lent, and can now never
// say that it is done with that. So the link's memory then stays.
func (r *resources) drop() {
	r.listed.leave(r.totals)
	r.detach()
	if !r.hangUpIfLending() {
		_ = r.closeLink() // nobody is left to tell
	}
}

// detach stops the timers and the notices. It runs without the Conn's lock, once nothing else uses the link.
func (r *resources) detach() {
	r.readTimer.stop()
	r.writeTimer.stop()
	r.trimTimer.stop()
	r.reactor.Remove(&r.doorbell)
	release()
}

// hangUpIfLending ends a link whose own memory is on loan, and leaves that mapped. It reports whether it has.
func (r *resources) hangUpIfLending() bool {
	ring, ok := r.link.(transport.Ring)
	if ok && r.loans > 0 {
		ring.Hangup()
	}
	return ok && r.loans > 0
}

func (r *resources) closeLink() error {
	if socket, ok := r.link.(transport.Socket); ok && !socket.Settle() {
		go lingerAndClose(socket, r.linger)
		return nil
	}
	return r.link.Close()
}

const (
	// maxLinger is how long a closed socket is kept for a reader that is silent.
	maxLinger = 2 * time.Minute
	// pestering is more than the marks that a reader sends when it closes.
	pestering = 1 << 10
)

// lingerAndClose keeps a socket open until the other end's kernel has everything: once it is closed, anything that the
// other end sends would reset it, and drop the rest. An end that goes on writing for linger is given up, as it would
// never learn that nobody reads.
func lingerAndClose(socket transport.Socket, linger time.Duration) {
	for start, dropped := time.Now(), 0; ; time.Sleep(retryPause(start)) {
		late, bytes := time.Since(start)-linger, socket.Drop()
		if late > 0 {
			dropped += bytes
		}
		if socket.Settle() || dropped >= pestering || late >= maxLinger {
			_ = socket.Close()
			return
		}
	}
}

// retryPause is for a wait that has no event: a quarter of the time so far, up to half a second.
func retryPause(start time.Time) time.Duration {
	return min(max(time.Since(start)/4, 100*time.Microsecond), time.Second/2)
}
