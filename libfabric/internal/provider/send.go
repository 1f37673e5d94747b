//go:build linux

package provider

import (
	"context"
	"errors"
	"net"

	"github.com/weft/weft"
	"github.com/weft/weft/libfabric/internal/fi"
)

// A tagged message has its own tag in Weft, so Go programs can match it. The two highest bits are the provider's.
const (
	untagged     = 1 << 63
	zeroData     = 1 << 62 // the message has remote CQ data, which is 0; every receive ignores this bit
	reservedBits = untagged | zeroData

	// TagBits is the bits that a program may use.
	TagBits = zeroData - 1
)

func (r *Request) weftTag() uint64 {
	if r.Kind&fi.Tagged == 0 {
		return untagged
	}
	return r.Tag &^ reservedBits
}

// header returns what Weft sends with a message.
func (r *Request) header() (tag, data uint64) {
	switch {
	case !r.has(fi.RemoteCQData):
		return r.weftTag(), 0
	case r.Data == 0:
		return r.weftTag() | zeroData, 0
	}
	return r.weftTag(), r.Data
}

// A shortBuffer stands in for a program's buffer, on Go's heap. Weft guards its copies of other memory against faults, and for a short message that
// costs more than a second copy.
type shortBuffer [256]byte

// from returns buf, or a copy of it if it is short.
func (b *shortBuffer) from(buf []byte) []byte {
	if len(buf) > len(b) {
		return buf
	}
	return b[:copy(b[:], buf)]
}

// needsReceive reports whether a send completes only once it has been received.
func (r *Request) needsReceive() bool { return r.length() > weft.EagerSize || r.has(fi.MatchComplete) }

// needsConfirmation reports whether the program has asked for more than the end of the send tells. On shared memory a message that was
// sent is with its receiver already.
func (r *Request) needsConfirmation(p *weft.Peer) bool {
	return r.has(fi.TransmitComplete|fi.DeliveryComplete) && !r.needsReceive() && p.Info().Transport != "shm"
}

// Send is every call that sends a message.
func (e *Endpoint) Send(r *Request) error {
	d := e.domain
	d.mu.Lock()
	var err error
	if !e.inject(r) {
		err = e.send(r)
	}
	d.takeDeferred() // only now, since the peer may be waiting for the message
	d.unlock()
	return err
}

// inject is the fast path of fi_inject in its forms, which is how MPI sends short messages. It is flat, since each call before the write
// shows in the latency. It reports false, with nothing changed, for anything unusual.
func (e *Endpoint) inject(r *Request) bool {
	d := e.domain
	if !r.has(Silent) || len(r.Buf) > len(d.short) || r.Addr >= uint64(len(e.byIndex)) || r.Kind&^e.caps != 0 || r.Tag&reservedBits != 0 {
		return false
	}
	l := e.byIndex[r.Addr]
	if l == nil || l.peer == nil || !l.queue.empty() || l.order.pending != 0 {
		return false
	}
	tag, data := r.header()
	if l.peer.TrySend(weft.Outgoing{Tag: tag, Data: data, Buf: d.short.from(r.Buf)}) != nil {
		return false
	}
	d.idle.reset()
	e.report(r, nil)
	return true
}

func (e *Endpoint) send(r *Request) error {
	l, err := e.admitTransmit(r, r.length())
	switch {
	case err != nil:
		return err
	case r.Tag&reservedBits != 0:
		return fi.EINVAL
	}
	if p := l.current(); p != nil && l.queue.empty() && l.order.pending == 0 && !r.needsReceive() && !r.needsConfirmation(p) {
		tag, data := r.header()
		switch err := p.TrySend(weft.Outgoing{Tag: tag, Data: data, Buf: e.domain.short.from(r.Buf)}, r.More...); {
		case err == nil:
			e.report(r, nil)
			return nil
		case r.has(fi.Inject) && errors.Is(err, weft.ErrFull):
			return fi.EAGAIN
		}
	}
	o := e.newOp(r, l)
	if r.has(fi.Inject) {
		o.stage()
	}
	l.transmit(o)
	return nil
}

// admitTransmit checks a transmit of so many bytes, and returns its link.
func (e *Endpoint) admitTransmit(r *Request, length int) (*link, error) {
	if err := e.admit(r, &e.tx); err != nil {
		return nil, err
	}
	if r.has(fi.Inject) && length > InjectSize {
		return nil, fi.EMSGSIZE
	}
	if e.pendingTransmits+e.tx.cq.unread() >= e.domain.cfg.MaxPending {
		if e.domain.progress() == 0 {
			e.warnOfPending()
		}
		return nil, fi.EAGAIN
	}
	e.domain.idle.reset()
	return e.linkAt(r.Addr)
}

// stage copies the bytes of o, so that they are in one buffer and the program's are free.
func (o *op) stage() {
	o.staging = o.gatherInto(o.staging[:0])
	o.Buf, o.More = o.staging, nil
}

func (l *link) postSend(o *op) {
	m := weft.Outgoing{Buf: o.Buf, Sync: o.has(fi.MatchComplete)}
	m.Tag, m.Data = o.header()
	if err := l.peer.PostSendMessage(m, o.notify(), o.More...); err != nil {
		o.finish(err)
	}
}

// sent follows the end of a send to p.
func (l *link) sent(o *op, p *weft.Peer, err error) {
	if err != nil || l.endpoint.state == closing || !o.needsConfirmation(p) {
		o.finish(err)
		return
	}
	o.sentTo = p
	l.unconfirmed.push(o)
	if !l.confirming {
		l.confirming = true
		l.endpoint.tasks.Go(l.confirm)
	}
}

// confirm finishes the unconfirmed sends, with one round trip for all that have gathered.
func (l *link) confirm() {
	d := l.endpoint.domain
	d.lock()
	defer d.unlock()
	for !l.unconfirmed.empty() {
		p, covered := l.unconfirmed.front.sentTo, 0
		for o := l.unconfirmed.front; o != nil && o.sentTo == p; o = o.next {
			covered++
		}
		d.unlock()
		err := flush(l.endpoint.life, p)
		d.lock()
		for range covered {
			o := l.unconfirmed.front
			l.unconfirmed.remove(o)
			o.sentTo = nil
			o.finish(err)
		}
	}
	l.confirming = false
}

// flush is Peer.Flush without the errors of operations on remote memory, which have their own completions.
func flush(ctx context.Context, p *weft.Peer) error {
	for {
		if err := p.Flush(ctx); err == nil || peerEnded(err) || errors.Is(err, net.ErrClosed) || ctx.Err() != nil {
			return err
		}
	}
}
