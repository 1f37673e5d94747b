package progress

import (
	"github.com/weft/weft/internal/transport"
	"github.com/weft/weft/internal/wait"
)

// pollDueEvery is how rarely a socket is polled that gets a turn anyway. Without any poll a long send would never read, and with
// one for each turn it loses a tenth of its speed.
const pollDueEvery = 8

// pollSockets tells the hot sockets whether they are ready, which takes a system call for every few dozen. A NIC is polled
// by a call into its library.
func (e *Engine) pollSockets() {
	e.scanning.RLock()
	defer e.scanning.RUnlock()
	var batch socketBatch
	links := e.hot.all()
	for i := range links {
		h := links[i].Load()
		if h == nil || h.Socket == nil {
			continue
		}
		switch want := transport.Events(h.want.Load()); {
		case h.NIC != nil:
			h.NIC.PollDevice(want)
		case want != transport.Readable || !h.Link.Ready(want) && (h.due.Load() == 0 || h.duePasses.Add(1)%pollDueEvery == 0):
			batch.add(e.reactor, h, want)
		}
	}
	batch.flush(e.reactor)
}

type socketBatch struct {
	queries [wait.MaxQueries]wait.Query
	sockets [wait.MaxQueries]*Handle
	n       int
}

func (b *socketBatch) add(r *wait.Reactor, h *Handle, want transport.Events) {
	b.queries[b.n], b.sockets[b.n] = wait.Query{Descriptor: h.doorbell.Descriptor(), Events: want}, h
	b.n++
	if b.n == wait.MaxQueries {
		b.flush(r)
	}
}

func (b *socketBatch) flush(r *wait.Reactor) {
	if b.n == 0 {
		return
	}
	r.PollSockets(b.queries[:b.n])
	for i, q := range b.queries[:b.n] {
		if q.Events != 0 {
			b.sockets[i].Socket.Observe(q.Events)
		}
	}
	b.n = 0
}
