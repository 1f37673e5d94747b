package conn

import (
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/weft/weft/internal/errs"
	"github.com/weft/weft/internal/wire"
)

// admission says which ends have let the other send. Each does so by its first Credit frame, or else sends Refuse.
type admission uint8

const (
	dialler        admission = 1 << iota // this end has dialled
	admittedPeer                         // this end lets the peer send
	admittedByPeer                       // the peer lets this end send
)

// ErrDuplicate ends a connection that one end has turned away because they have one already.
var ErrDuplicate = errors.New("there is a connection to that endpoint already")

// Admit notes that this end lets the peer send.
func (c *Conn) Admit() { c.admission |= admittedPeer }

// Admitted reports whether Admit was called.
func (c *Conn) Admitted() bool { return c.admission&admittedPeer != 0 }

// OnAdmitted notes that the peer lets this end send.
func (c *Conn) OnAdmitted() {
	if !c.AdmittedByPeer() {
		c.admission, c.backlog = c.admission|admittedByPeer, true
	}
}

// AdmittedByPeer reports whether OnAdmitted was called.
func (c *Conn) AdmittedByPeer() bool { return c.admission&admittedByPeer != 0 }

// Established reports whether the program may know of the connection, which has not ended.
func (c *Conn) Established() bool { return c.Admitted() && !c.awaitsListener() && c.phase != ended }

func (c *Conn) awaitsListener() bool { return c.admission&(dialler|admittedByPeer) == dialler }

// sentBeforeAdmitting reports whether the peer has messages that it drops if the connection ends now.
func (c *Conn) sentBeforeAdmitting() bool { return !c.Admitted() && c.messages.LastMessage() != 0 }

// Refuse takes the lock, and turns the peer away.
func (c *Conn) Refuse(reason string) { c.refuse(0, wire.Reason(reason)) }

// RefuseDuplicate is Refuse that gives the peer ErrDuplicate.
func (c *Conn) RefuseDuplicate() { c.refuse(wire.AsDuplicate, nil) }

func (c *Conn) refuse(why uint64, reason []byte) {
	c.Lock()
	defer c.Unlock()
	if c.Writable() {
		c.Link.Write(wire.Header{Kind: wire.Refuse, A: why}, reason)
	}
	c.cutOff()
}

func (c *Conn) onRefuse(why uint64, reason []byte) error {
	switch {
	case !c.AdmittedByPeer() && why == wire.AsDuplicate:
		return ErrDuplicate
	case c.awaitsListener():
		return fmt.Errorf("%w by the listener: %q", errs.ErrDenied, string(reason[:min(len(reason), wire.MaxReason)]))
	}
	return errs.Protocolf("a frame of kind %d has no place here", wire.Refuse)
}

// AwaitAdmission waits until the peer has admitted this end. If it fails, the connection has ended.
func (c *Conn) AwaitAdmission(ctx context.Context) (err error) {
	for err == nil && !c.AdmittedByPeer() {
		if err = c.err; err == nil {
			err = c.awaitChange(ctx)
		}
	}
	for err == nil && c.phase != ended && c.blocked { // until its own credit has left, without which the peer cannot send
		err = c.awaitChange(ctx)
	}
	if err != nil {
		c.cutOff() // no NIC has anything yet
	}
	if errors.Is(err, io.EOF) {
		return fmt.Errorf("%w: the listener closed the connection: %w", errs.ErrDenied, errs.ErrPeerLost) // it may not have refused
	}
	return err
}
