package mad

import (
	"cmp"
	"errors"
	"time"
)

// A Port is a way into a subnet. One goroutine may receive while others send or close.
//
// A port sends only its own datagrams. So the Send of a Port that wraps another lends a second one for the inner port, with
// [Pool.Wrap] around the same address and bytes, and returns that afterwards.
type Port interface {
	// Send sends a datagram of this port to its address, and does not wait for a reply. The datagram stays the caller's,
	// to change or return as soon as Send has. For a request, timeout is how long the reply may take; for anything else it is 0.
	// A [Client] may repeat a request before then, under another transaction.
	Send(d Datagram, timeout time.Duration) error
	// Receive waits for a datagram, which pool lends and the caller returns. With [ErrNoReply] it is the start of a request
	// that the port knows to be lost, and must be returned too. With [ErrExhausted] one was dropped. Any other error is the
	// port's end.
	Receive(pool *Pool) (Datagram, error)
	// Close ends a Receive that waits, with net.ErrClosed. It may be called again.
	Close() error
}

// ErrNoReply means that a request or its reply was lost, or that nobody is there.
var ErrNoReply = errors.New("no reply")

var errOtherPort = errors.New("mad: the datagram belongs to another port, or has been returned")

// An envelope is an Address with the defaults of its class filled in.
type envelope struct {
	Address
	class Class
	bytes []byte
}

func envelopeOf(d Datagram, p Port) (envelope, error) {
	if d.Port() != p {
		return envelope{}, errOtherPort
	}
	h, err := ReadHeader(d.Bytes())
	e := envelope{d.Address(), h.Class, d.Bytes()}
	if h.Class == DirectedRoute {
		e.LID = permissiveLID
	}
	if !h.Class.isSubnetManagement() {
		e.QP, e.QKey = cmp.Or(e.QP, 1), cmp.Or(e.QKey, wellKnownQKey)
	}
	return e, err
}

// received returns what Receive does for these bytes.
func received(pool *Pool, p Port, from Address, bytes []byte, status uint32) (Datagram, error) {
	if from.LID == permissiveLID {
		from.LID, from.Route = 0, routeOf(bytes)
	}
	d, err := pool.Get(p, from, len(bytes))
	if copy(d.Bytes(), bytes); err == nil && status != 0 {
		err = ErrNoReply
	}
	return d, err
}
