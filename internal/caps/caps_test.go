package caps

import (
	"errors"
	"testing"

	"github.com/weft/weft/internal/errs"
)

// The table, by the row: whether an end with this set may do a thing of a class in a direction.
func grants(s, class, direction Set, group ...Set) bool {
	named := false
	for _, d := range group {
		named = named || s&d != 0
	}
	switch {
	case s == 0:
		return true
	case s&class == 0:
		return false
	case !named:
		return true
	}
	return s&direction != 0
}

func TestEveryPairOfSets(t *testing.T) {
	memory := []Set{Read, Write, RemoteRead, RemoteWrite}
	for local := range All + 1 {
		for peer := range All + 1 {
			for m, want := range map[Mask]bool{
				Message: grants(local, Messages, Send, Send, Recv) && grants(peer, Messages, Recv, Send, Recv),
				Get:     grants(local, RMA, Read, memory...) && grants(peer, RMA, RemoteRead, memory...),
				Put:     grants(local, RMA, Write, memory...) && grants(peer, RMA, RemoteWrite, memory...),
				Fetch:   grants(local, Atomics, Read, memory...) && grants(peer, Atomics, RemoteRead, memory...),
				Update:  grants(local, Atomics, Write, memory...) && grants(peer, Atomics, RemoteWrite, memory...),
			} {
				out, in := Pair{local, peer}.Outbound(m), Pair{peer, local}.Inbound(m)
				if Reduce(local, peer)&m != 0 != want || errors.Is(out, errs.ErrDenied) == want || errors.Is(in, errs.ErrDenied) == want {
					t.Fatalf("%v doing %#x to %v: mask %#x, errors %v and %v; want allowed = %v", local, m, peer, Reduce(local, peer), out, in, want)
				}
			}
		}
	}
}

func TestWhatALaterVersionDeclaresGrantsNothing(t *testing.T) {
	if m := Reduce(0, All+1); m != 0 {
		t.Errorf("got the mask %#x", m)
	}
}
