// Package caps turns what two endpoints declare into what each may do to the other.
package caps

import (
	"fmt"
	"math/bits"
	"strings"

	"github.com/weft/weft/internal/errs"
)

// A Set is what one endpoint declares. The values are those on the wire.
type Set uint32

// The classes, and then the directions.
const (
	Messages Set = 1 << iota
	RMA
	Atomics

	Send
	Recv
	Read
	Write
	RemoteRead
	RemoteWrite

	// All has every capability that this version knows.
	All = RemoteWrite<<1 - 1
)

var names = [...]string{"CapMessages", "CapRMA", "CapAtomics", "CapSend", "CapRecv", "CapRead", "CapWrite",
	"CapRemoteRead", "CapRemoteWrite"}

// String names the capabilities as package weft does.
func (s Set) String() string {
	var parts []string
	for rest := s & All; rest != 0; rest &= rest - 1 {
		parts = append(parts, names[bits.TrailingZeros32(uint32(rest))])
	}
	if unknown := s &^ All; unknown != 0 || s == 0 {
		parts = append(parts, fmt.Sprintf("%#x", uint32(unknown)))
	}
	return strings.Join(parts, "|")
}

// Effective fills in what s leaves unsaid: everything if it is empty, and each group of directions of which it
// names none.
func (s Set) Effective() Set {
	if s == 0 {
		return All
	}
	for _, group := range [...]Set{Send | Recv, Read | Write | RemoteRead | RemoteWrite} {
		if s&group == 0 {
			s |= group
		}
	}
	return s
}

// A Mask is a set of things that an initiator does to a target.
type Mask uint8

// The things. An atomic that fetches and modifies is both Fetch and Update.
const (
	Message Mask = 1 << iota
	Get
	Put
	Fetch
	Update
)

// needs has, for each bit of a Mask, what it takes on either side.
var needs = [...]struct {
	what              string
	initiator, target Set
}{
	{"a message", Messages | Send, Messages | Recv},
	{"a Get", RMA | Read, RMA | RemoteRead},
	{"a Put", RMA | Write, RMA | RemoteWrite},
	{"an atomic that fetches", Atomics | Read, Atomics | RemoteRead},
	{"an atomic that modifies", Atomics | Write, Atomics | RemoteWrite},
}

// Reduce returns what initiator may do to target.
func Reduce(initiator, target Set) (m Mask) {
	initiator, target = initiator.Effective(), target.Effective()
	for bit, n := range needs {
		if n.initiator&^initiator|n.target&^target == 0 {
			m |= 1 << bit
		}
	}
	return m
}

// A Pair is what the two ends of a connection declare.
type Pair struct{ Local, Peer Set }

// Outbound returns why this end may not do all of m to the peer, or nil.
func (p Pair) Outbound(m Mask) error {
	return refusal(m, side{thisEnd, p.Local}, side{thePeer, p.Peer})
}

// Inbound returns why the peer may not do all of m to this end, or nil.
func (p Pair) Inbound(m Mask) error { return refusal(m, side{thePeer, p.Peer}, side{thisEnd, p.Local}) }

const (
	thisEnd = "this endpoint"
	thePeer = "the peer"
)

type side struct {
	name     string
	declared Set
}

func refusal(m Mask, initiator, target side) error {
	for bit, n := range needs {
		if m&(1<<bit) == 0 {
			continue
		}
		if err := initiator.lacks(n.initiator, n.what); err != nil {
			return err
		}
		if err := target.lacks(n.target, n.what); err != nil {
			return err
		}
	}
	return nil
}

func (s side) lacks(needed Set, what string) error {
	if missing := needed &^ s.declared.Effective(); missing != 0 {
		return fmt.Errorf("%w: %s lacks %v, which %s needs", errs.ErrDenied, s.name, missing, what)
	}
	return nil
}
