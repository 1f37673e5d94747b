package progress

import (
	"slices"

	"github.com/weft/weft/internal/transport"
	"github.com/weft/weft/internal/wait"
)

// pollDueEvery is how rarely a socket is polled that gets a turn anyway. Without any poll a long send would never read, and with
// one for each turn it loses a tenth of its speed.
const pollDueEvery = 8

// pollSockets tells the hot sockets whether they are ready, which takes a system call for every few dozen. The NICs that
// share a completion queue are polled by one call into their library.
func (e *Engine) pollSockets() {
	e.scanning.RLock()
	defer e.scanning.RUnlock()
	var batch socketBatch
	var room [8]transport.CompletionQueue
	polled := room[:0]
	links := e.hot.all()
	for i := range links {
		h := links[i].Load()
		if h == nil || h.Socket == nil {
			continue
		}
		switch want := transport.Events(h.want.Load()); {
		case h.NIC != nil:
			if queue := h.NIC.Completions(); !slices.Contains(polled, queue) {
				polled = append(polled, queue)
				queue.Poll()
			}
			h.NIC.Collect()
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
