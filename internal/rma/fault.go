package rma

import (
	"github.com/weft/weft/internal/caps"
	"github.com/weft/weft/internal/wire"
)

// A region's memory can fault in one piece of an operation and not in the others. The operation must then fail as a whole:
// it is not counted as a success, and its notice is not delivered. Requests do not name their operation, but each says
// whether it continues the one before it. So the target fails those that continue a fault, and the initiator holds back
// the end of an operation while any other of its requests is unanswered that does not come directly before.

// A sequence numbers the runs of requests that continue each other.
type sequence struct {
	run     uint64
	inFrame bool // more parts of the latest request are to come
	ended   bool // it was the last of its operation

	// The latest runs that have faulted. A Get is served later than the requests behind it.
	failedGet, failedWrite uint64
}

// follow notes a request, or a part of one. The first release never sets First, and is taken not to mix its operations.
func (s *sequence) follow(h wire.Header, req wire.Request) {
	if !s.inFrame && (req.First || s.run == 0 || s.ended && h.Kind != wire.Notice) {
		s.run++
	}
	s.inFrame, s.ended = h.More, req.Last
}

// writeFailed reports whether the latest request continues a write that has faulted.
func (s *sequence) writeFailed() bool { return s.failedWrite == s.run }

// reportFault tells the owner of r that an operation which would have done these things has failed.
func (l *Link[P]) reportFault(r *Region[P], did caps.Mask, err error) {
	l.ep.scope.Failures.Add(1)
	l.count(r, did, err)
	if !r.faulted.Swap(true) {
		l.ep.cfg.OnFault(l.peer, err)
	}
}

// continues reports whether the next request of o would come directly after its last.
func (o *op[P]) continues() bool {
	requests := &o.remote.link.requests
	return requests.Len() > 0 && requests.At(requests.Len()-1).op == o
}

// mayEnd reports whether the target would know of a fault in any earlier request of o, if it got the next one now.
func (o *op[P]) mayEnd() bool {
	return o.unanswered == 0 || o.native || o.continues() && o.run >= o.unanswered
}
