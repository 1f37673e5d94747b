package mad

import (
	"fmt"
	"hash/maphash"
	"net/netip"
	"strings"
)

// MaxHops is the longest directed route.
const MaxHops = 63

// An Address is where a datagram goes, or has come from. The zero Address is the local port, by directed route.
type Address struct {
	_ struct{}

	// LID is that of the other port. If it is 0, Route is used, which only subnet management can.
	LID   uint16
	Route Route

	// QP and QKey are for an agent that is not the usual one of its class. The rest is for the kernel's port only.
	QP, QKey     uint32
	ServiceLevel uint8
	PKeyIndex    uint16
	// GID, if it is valid, gives the datagram a global route header, from the local GID at GIDIndex.
	GID      netip.Addr
	GIDIndex uint8
}

// ByLID returns the address of the port that has a LID.
func ByLID(lid uint16) Address { return Address{LID: lid} }

// ByRoute returns the address at the end of a directed route.
func ByRoute(r Route) Address { return Address{Route: r} }

func (a Address) directed() bool { return a.LID == 0 && !a.GID.IsValid() }

// A destination is the LID of an address, or else a hash of its route or GID, which is quicker to compare. Two routes to one
// port are two destinations. A collision would only make two ports share a window.
type destination uint64

var destinationSeed = maphash.MakeSeed()

func (a *Address) destination() destination {
	switch {
	case a.LID != 0:
		return destination(a.LID)
	case a.GID.IsValid():
		return destination(maphash.Comparable(destinationSeed, a.GID.As16()))
	}
	return destination(maphash.String(destinationSeed, a.Route.ports))
}

// String returns "LID 7", "GID fe80::1" or "route 0,1,5".
func (a Address) String() string {
	switch {
	case a.directed():
		return "route " + a.Route.String()
	case a.LID == 0:
		return "GID " + a.GID.String()
	}
	return fmt.Sprint("LID ", a.LID)
}

// A Route is the ports by which a datagram leaves each node on its way. The zero Route leads to the local port.
type Route struct{ ports string }

// Then returns the route that goes on from the end of r, by a port.
func (r Route) Then(port uint8) Route { return Route{r.ports + string([]byte{port})} }

// Hops returns the number of cables.
func (r Route) Hops() int { return len(r.ports) }

// String returns the route as smpquery takes it, such as "0,1,5".
func (r Route) String() string {
	var text strings.Builder
	text.WriteByte('0')
	for _, port := range []byte(r.ports) {
		fmt.Fprint(&text, ",", port)
	}
	return text.String()
}
