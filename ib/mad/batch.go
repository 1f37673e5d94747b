package mad

import "slices"

// A batch is the calls of one Do. They are sent in order, except that a call whose destination has a full window waits while
// later ones go ahead.
type batch struct {
	calls []Call
	next  int // each call before this one has been sent, or is in a backlog
	// There is one backlog for each destination that is waited for, so there are no more than fit in the client's window.
	backlogs []backlog
	left     int // calls that have no result yet
	done     chan error
}

// A backlog is the calls to one destination that were passed over. They stay in place, so it needs no memory for each.
type backlog struct {
	to            destination
	first, length int
}

func (b *batch) allSent() bool { return b.next == len(b.calls) && len(b.backlogs) == 0 }

// pop returns the next call whose destination has room, or nil.
func (b *batch) pop(hasRoom func(destination) bool) *Call {
	for i, waiting := range b.backlogs {
		if hasRoom(waiting.to) {
			return b.popBacklog(i)
		}
	}
	for b.next < len(b.calls) {
		call := &b.calls[b.next]
		to := call.To.destination()
		b.next++
		i := slices.IndexFunc(b.backlogs, func(waiting backlog) bool { return waiting.to == to })
		switch {
		case i >= 0:
			b.backlogs[i].length++
		case hasRoom(to):
			return call
		default:
			b.backlogs = append(b.backlogs, backlog{to: to, first: b.next - 1, length: 1})
		}
	}
	return nil
}

func (b *batch) popBacklog(i int) *Call {
	waiting := &b.backlogs[i]
	call := &b.calls[waiting.first]
	waiting.length--
	if waiting.length == 0 {
		b.backlogs = slices.Delete(b.backlogs, i, i+1)
		return call
	}
	waiting.first++
	for b.calls[waiting.first].To.destination() != waiting.to {
		waiting.first++
	}
	return call
}

// failUnsent gives err to each call that has not been sent.
func (b *batch) failUnsent(err error) {
	for !b.allSent() {
		b.pop(func(destination) bool { return true }).Err = err
	}
}
