//go:build linux && (amd64 || arm64)

package ibv

import (
	"fmt"
	"math/bits"
	"runtime"
	"unsafe"
)

// An Opcode says what Work does.
type Opcode uint8

// The operations.
const (
	Send Opcode = iota
	SendImmediate
	Read
	Write
	Bind       // Window to Local, which lies in Within, for the peer to read
	Invalidate // Window
)

var opcodes = [...]uint32{Send: opSend, SendImmediate: opSendImmediate, Read: opRead, Write: opWrite, Bind: opBind, Invalidate: opInvalidate}

// Work is a request for the send queue. For a send or a write, a Local of at most Inline bytes goes inline: it then
// needs no key, and is free once Post has returned.
type Work struct {
	ID                   uint64
	Op                   Opcode
	Local                []byte // may be empty
	LocalKey             uint32
	RemoteAddr           uint64
	RemoteKey, Immediate uint32
	Window               *Window
	Within               *Memory
	Signal               bool // complete even if it succeeds
}

// A poster gathers work requests in pinned memory, and posts them as a chain.
type poster[WR any] struct {
	links  []link[WR]
	n      int
	failed *uintptr // for the library to write to
	caller caller
	pins   runtime.Pinner
}

type link[WR any] struct {
	wr  WR
	sge cSGE
}

func (p *poster[WR]) init(depth int) {
	p.links, p.failed, p.caller = make([]link[WR], depth), new(uintptr), newCaller()
	p.pins.Pin(&p.links[0])
	p.pins.Pin(p.failed)
}

// postFrom posts the chain that starts at a link.
func (p *poster[WR]) postFrom(first int, fn, queue uintptr) error {
	if queue == 0 {
		return errDestroyed
	}
	return failure(p.caller.call(fn, queue, addressOf(&p.links[first].wr), addressOf(p.failed)))
}

// point makes buf the link's data, and returns its list. An empty one has no entry: to some devices a length of 0 is 2 GiB.
func (l *link[WR]) point(buf []byte, key uint32) (list uintptr, entries int32) {
	l.sge = cSGE{addr: Address(buf), length: uint32(len(buf)), lkey: key}
	return addressOf(&l.sge), int32(min(len(buf), 1))
}

// Queue adds work for Post, which takes as much as the send queue is deep.
func (q *QueuePair) Queue(w *Work) {
	l := &q.links[q.n]
	wr := &l.wr
	wr.id, wr.next, wr.opcode, wr.flags = w.ID, 0, opcodes[w.Op], 0
	switch w.Op {
	case Bind:
		wr.sges, wr.immediate, wr.bind = 0, 0, w.Window.bind(w.Within, w.Local, w.RemoteKey)
	case Invalidate:
		wr.sges, wr.immediate = 0, w.Window.key
	default:
		wr.remoteAddr, wr.rkey, wr.immediate = w.RemoteAddr, w.RemoteKey, bits.ReverseBytes32(w.Immediate)
		wr.list, wr.sges = l.point(w.Local, w.LocalKey)
	}
	if w.Signal {
		wr.flags |= sendSignalled
	}
	if w.Op != Read && wr.sges > 0 && len(w.Local) <= q.Inline {
		wr.flags |= sendInline
		q.held[q.n] = unsafe.SliceData(w.Local) // which also keeps it off the stack, where it could move
	}
	// A request without data starts a new chain: bnxt_re in rdma-core 47 to 49 would give it the length of the one before.
	if q.n > 0 && wr.sges > 0 {
		q.links[q.n-1].wr.next = addressOf(wr)
	}
	q.n++
}

// Post gives the device the queued work, in one call for each chain. After an error, some of it may have been posted.
func (q *QueuePair) Post() (err error) {
	for i := 0; i < q.n && err == nil; i++ {
		if i == 0 || q.links[i-1].wr.next == 0 {
			err = q.postFrom(i, q.device.verbs.postSend, q.qp)
		}
	}
	clear(q.held[:q.n])
	q.n = 0
	if err != nil {
		return fmt.Errorf("post to the send queue: %w", err)
	}
	return nil
}
