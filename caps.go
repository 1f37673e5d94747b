package weft

import "github.com/weft/weft/internal/caps"

// Caps is what an endpoint declares that it does, and lets its peers do: classes of operation, and directions.
// The zero Caps is everything.
//
// A class that is not named is off. Of CapSend and CapRecv, naming neither means both. The other four directions
// serve CapRMA and CapAtomics alike: naming none means all, and naming any switches off the rest.
//
// An operation needs its class at both ends, its direction at the initiator, and the matching one at the target.
// Otherwise it gets [ErrDenied], which names the side and what that lacks. An atomic that fetches and modifies
// both reads and writes.
type Caps uint32

// The classes.
const (
	CapMessages = Caps(caps.Messages)
	CapRMA      = Caps(caps.RMA) // Get and Put
	CapAtomics  = Caps(caps.Atomics)
)

// The directions.
const (
	CapSend        = Caps(caps.Send)
	CapRecv        = Caps(caps.Recv)
	CapRead        = Caps(caps.Read)        // it reads its peers' memory
	CapWrite       = Caps(caps.Write)       // it writes to it
	CapRemoteRead  = Caps(caps.RemoteRead)  // its peers read its memory
	CapRemoteWrite = Caps(caps.RemoteWrite) // they write to it
)

// String returns the names of the constants, joined by "|".
func (c Caps) String() string { return caps.Set(c).String() }
