package weft

import (
	"slices"

	"github.com/weft/weft/internal/connect"
)

// maxFound is how many endpoints an index remembers. Each restart of the process at its address brings a new one, while
// messages of the earlier ones may still wait.
const maxFound = 16

// Index returns the index at which the vector has found p's endpoint, or the lowest of several. It takes constant
// time, and neither waits nor allocates. It goes on knowing a peer that has ended or been replaced, until the index is
// removed or 16 later endpoints have answered at its address.
//
// A vector learns who is at an address only by dialling it. So ok is false for a peer that has dialled this end, until
// [AddressVector.Peer] or [AddressVector.PostPeer] has reached the same endpoint; that keeps the connection which is
// there. It is also false for nil, and for a connection made by [Endpoint.Dial].
func (v *AddressVector) Index(p *Peer) (index int, ok bool) {
	if p == nil || !v.endpoint.shared.Covers(&p.member) {
		return 0, false
	}
	v.mu.Lock()
	defer v.mu.Unlock()
	if indices := v.indices[p.member.Identity]; len(indices) > 0 {
		return indices[0], true
	}
	return 0, false
}

// remember notes that an endpoint has answered at e's address.
func (v *AddressVector) remember(e *entry, who connect.Identity) {
	v.mu.Lock()
	defer v.mu.Unlock()
	if e.removed {
		return
	}
	if i := slices.Index(e.found, who); i >= 0 {
		v.forget(e, i)
	} else if len(e.found) == maxFound {
		v.forget(e, 0)
	}
	e.found = append(e.found, who)
	at, _ := slices.BinarySearch(v.indices[who], e.index)
	v.indices[who] = slices.Insert(v.indices[who], at, e.index)
}

// forget undoes remember for e.found[i]. It needs the lock.
func (v *AddressVector) forget(e *entry, i int) {
	who := e.found[i]
	e.found = slices.Delete(e.found, i, i+1)
	at, _ := slices.BinarySearch(v.indices[who], e.index)
	v.indices[who] = slices.Delete(v.indices[who], at, at+1)
	if len(v.indices[who]) == 0 {
		delete(v.indices, who)
	}
}
