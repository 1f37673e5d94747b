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
)

var opcodes = [...]uint32{Send: opSend, SendImmediate: opSendImmediate, Read: opRead, Write: opWrite}

// Work is a request for the send queue. Unless it is a Read, a Local of at most Inline bytes goes inline: it then
// needs no key, and is free once Post has returned.
type Work struct {
	ID                   uint64
	Op                   Opcode
	Local                []byte // may be empty
	LocalKey             uint32
	RemoteAddr           uint64
	RemoteKey, Immediate uint32
	Signal               bool // complete even if it succeeds
}

// A chain is work requests that are yet to be posted, in pinned memory.
type chain[WR any] struct {
	links []link[WR]
	n     int
}

type link[WR any] struct {
	wr  WR
	sge cSGE
}

func newChain[WR any](pins *runtime.Pinner, depth int) chain[WR] {
	links := make([]link[WR], depth)
	pins.Pin(&links[0])
	return chain[WR]{links: links}
}

// point makes buf the link's data, and returns its list. An empty one has no entry: to some devices a length of 0 is 2 GiB.
func (l *link[WR]) point(buf []byte, key uint32) (list uintptr, entries int32) {
	l.sge = cSGE{addr: Address(buf), length: uint32(len(buf)), lkey: key}
	return addressOf(&l.sge), int32(min(len(buf), 1))
}

// Queue adds work to the chain for Post, which takes as much as the send queue is deep.
func (q *QueuePair) Queue(w *Work) {
	c := &q.sends
	l := &c.links[c.n]
	wr := &l.wr
	wr.id, wr.next, wr.opcode, wr.flags = w.ID, 0, opcodes[w.Op], 0
	wr.remoteAddr, wr.rkey, wr.immediate = w.RemoteAddr, w.RemoteKey, bits.ReverseBytes32(w.Immediate)
	wr.list, wr.sges = l.point(w.Local, w.LocalKey)
	if w.Signal {
		wr.flags |= sendSignalled
	}
	if w.Op != Read && len(w.Local) > 0 && len(w.Local) <= q.Inline {
		wr.flags |= sendInline
		q.held[c.n] = unsafe.SliceData(w.Local) // which also keeps it off the stack, where it could move
	}
	if c.n > 0 {
		c.links[c.n-1].wr.next = addressOf(wr)
	}
	c.n++
}

// Post gives the device the queued work, in one call. After an error, some of it may have been posted.
func (q *QueuePair) Post() error {
	n := q.sends.n
	if n == 0 {
		return nil
	}
	q.sends.n = 0
	err := q.post("post to the send queue", q.verbs.postSend, addressOf(&q.sends.links[0].wr))
	clear(q.held[:n])
	return err
}

// QueueRecv adds a registered buffer to the chain for PostRecvs, which takes as many as the receive queue is deep.
func (q *QueuePair) QueueRecv(id uint64, buf []byte, localKey uint32) {
	c := &q.recvs
	l := &c.links[c.n]
	l.wr.id, l.wr.next = id, 0
	l.wr.list, l.wr.sges = l.point(buf, localKey)
	if c.n > 0 {
		c.links[c.n-1].wr.next = addressOf(&l.wr)
	}
	c.n++
}

// PostRecvs gives the device the queued buffers, in one call.
func (q *QueuePair) PostRecvs() error {
	if q.recvs.n == 0 {
		return nil
	}
	q.recvs.n = 0
	return q.post("post to the receive queue", q.verbs.postRecv, addressOf(&q.recvs.links[0].wr))
}

func (q *QueuePair) post(what string, fn, first uintptr) error {
	if q.qp == 0 {
		return errDestroyed
	}
	if err := failure(q.caller.call(fn, q.qp, first, addressOf(&q.out.unused[0]))); err != nil {
		return fmt.Errorf("%s: %w", what, err)
	}
	return nil
}
