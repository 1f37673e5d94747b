//go:build linux

package provider

import (
	"errors"
	"io"
	"net/netip"
	"slices"
	"syscall"
	"time"

	"github.com/weft/weft"
	"github.com/weft/weft/libfabric/internal/fi"
)

// A link is an endpoint's state for one address. It outlasts the connections to that.
type link struct {
	endpoint  *Endpoint
	addr      netip.AddrPort
	dialIndex int // in the Weft vector, or -1

	peer     *weft.Peer   // nil while there is no connection
	former   []*weft.Peer // that have ended or been replaced, and may have messages that are not yet received
	lastErr  error        // why the last connection or dial has ended; io.EOF after a clean close
	closedID [16]byte     // the ID of the endpoint that last closed cleanly

	queue    opList // transmits that wait for the connection, for a key, or for those before them
	receives opList // that wait for the connection

	unconfirmed opList // sends that wait for the peer to confirm them
	confirming  bool
	keys        keyCache
	order       accessOrder
}

// current returns the peer if its connection is open, or else nil.
func (l *link) current() *weft.Peer {
	if l.peer != nil && l.peer.Err() != nil {
		l.retire(l.peer.Err())
	}
	return l.peer
}

func (l *link) retire(cause error) {
	if id := l.peer.Info().ID; errors.Is(cause, io.EOF) {
		l.closedID = id
	} else if id == l.closedID { // it was dialling when it closed, and has abandoned this connection
		cause = io.EOF
	}
	l.former = append(l.withMessages(), l.peer)
	l.peer, l.lastErr = nil, cause
	l.keys.clear()
}

// withMessages returns the former peers that still have messages or may yet get some, and drops the others.
func (l *link) withMessages() []*weft.Peer {
	l.former = slices.DeleteFunc(l.former, func(p *weft.Peer) bool { return p.Err() != nil && p.Stats().Unmatched == 0 })
	return l.former
}

// closedCleanly reports whether the peer has closed its endpoint. A receive that names it then waits, as libfabric's programs expect.
func (l *link) closedCleanly() bool { return errors.Is(l.lastErr, io.EOF) }

// connected starts what has waited for a connection, whichever end has dialled.
func (l *link) connected(p *weft.Peer) {
	e := l.endpoint
	switch current := l.current(); {
	case current == p:
		return
	case current != nil && p.Err() != nil: // its successor was quicker
		l.former = slices.Insert(l.withMessages(), 0, p)
		return
	}
	e.domain.drain() // the receives that the last connection has given back are older than any that follow
	if l.peer != nil {
		l.retire(weft.ErrPeerLost) // a new process has its address
	}
	l.peer, l.lastErr = p, nil
	info := p.Info()
	e.domain.log.Info("weft: connected", "addr", l.addr, "transport", info.Transport, "route", info.Route)
	for _, o := range l.receives.takeAll() {
		o.place()
	}
	l.advance()
	e.releaseHeld()
}

// dial starts connecting, unless that is under way.
func (l *link) dial() {
	e := l.endpoint
	if _, dialling := e.dialling[l]; dialling {
		return
	}
	e.dialling[l] = struct{}{}
	if l.dialIndex < 0 {
		indices, _ := e.vector.Insert(l.addr.String()) // an AV has only addresses that can be dialled
		l.dialIndex, e.byDial[indices[0]] = indices[0], l
	}
	vector, index, retryRefused := e.vector, l.dialIndex, l.lastErr == nil
	e.tasks.Go(func() {
		p, err := e.connect(vector, index, retryRefused)
		e.domain.lock()
		defer e.domain.unlock()
		delete(e.dialling, l)
		if err == nil {
			l.connected(p)
		} else if l.current() == nil {
			l.dialFailed(err)
		}
		l.redial()
		e.releaseHeld()
	})
}

// startupGrace is how long the first dial of an address goes on being refused, so that two programs can start together.
const startupGrace = 2 * time.Second

func (e *Endpoint) connect(vector *weft.AddressVector, index int, retryRefused bool) (*weft.Peer, error) {
	for start, pause := time.Now(), time.Millisecond; ; pause = min(2*pause, 100*time.Millisecond) {
		p, err := vector.Peer(e.life, index)
		if !retryRefused || !errors.Is(err, syscall.ECONNREFUSED) || time.Since(start) > startupGrace {
			return p, err
		}
		select {
		case <-time.After(pause):
		case <-e.life.Done():
			return nil, err
		}
	}
}

func (l *link) dialFailed(err error) {
	if l.lastErr == nil && l.endpoint.life.Err() == nil {
		err = l.endpoint.domain.withSecretHint(l.addr, err)
		l.endpoint.domain.log.Log(l.endpoint.life, LevelAlways, "weft: cannot connect", "err", err)
	}
	failed := l.queue.takeAll()
	if !l.closedCleanly() {
		l.lastErr = err
		failed = append(failed, l.receives.takeAll()...)
	}
	for _, o := range failed {
		o.finish(err)
	}
}

// redial is for what has come to wait during a dial whose connection has ended already.
func (l *link) redial() {
	if l.current() == nil && (!l.queue.empty() || !l.receives.empty() && !l.closedCleanly()) {
		l.dial()
	}
}

// forget frees what the link has in Weft.
func (l *link) forget() {
	e := l.endpoint
	vector := e.vector
	e.tasks.Go(func() {
		l.closeKeyClient()
		if l.dialIndex >= 0 {
			_ = vector.Remove(l.dialIndex) // its peer has ended, and its sends have reported that
		}
	})
}

// transmit starts a send or an operation on remote memory, in the order of the calls.
func (l *link) transmit(o *op) {
	if !l.queue.empty() || !l.start(o) {
		l.queue.push(o)
	}
}

// advance starts the transmits at the front of the queue that need wait no longer.
func (l *link) advance() {
	for o := l.queue.front; o != nil; o = l.queue.front {
		l.queue.remove(o)
		if !l.start(o) {
			l.queue.insertAfter(nil, o)
			return
		}
	}
}

// start reports false if o has to wait. It then sees to it that advance will be called.
func (l *link) start(o *op) bool {
	switch {
	case l.mustWait(o):
		return false
	case l.current() == nil:
		l.dial()
		return false
	case o.Kind&fi.Send != 0:
		l.postSend(o)
		return true
	}
	return l.postAccess(o)
}
