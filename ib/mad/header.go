package mad

import (
	"encoding/binary"
	"errors"
	"fmt"
)

var be = binary.BigEndian

// A Class is a kind of management, with its own agent at each port.
type Class uint8

// The classes that this package has attributes of. A client sends the first as the second for a directed route.
const (
	SubnetManagement Class = 0x01
	DirectedRoute    Class = 0x81
	Performance      Class = 0x04

	administration Class = 0x03
)

func (c Class) isSubnetManagement() bool { return c == SubnetManagement || c == DirectedRoute }

// hasOUI reports whether c is a vendor's class that names its vendor.
func (c Class) hasOUI() bool { return c >= 0x30 && c <= 0x4f }

// hasRMPP reports whether a datagram of c may take several packets, by the reliable multi-packet protocol.
func (c Class) hasRMPP() bool { return c == administration || c.hasOUI() }

// usesRMPP reports whether a datagram, which has at least a Header, asks for that protocol.
func usesRMPP(b []byte) bool {
	const flagsAt, active = 26, 1
	return Class(b[1]).hasRMPP() && len(b) > flagsAt && b[flagsAt]&active != 0
}

// A Method is what a datagram asks for, or that it is an answer.
type Method uint8

// The usual methods.
const (
	Get      Method = 0x01
	Set      Method = 0x02
	Response Method = 0x81
)

// A Status is an agent's reason for not doing what it was asked. It is an error.
type Status uint16

const (
	busy     Status = 1 << 0
	redirect Status = 1 << 1

	// These share one field.
	invalidField Status = 7 << 2
	noVersion    Status = 1 << 2
	noMethod     Status = 2 << 2
	noAttribute  Status = 3 << 2
	badValue     Status = 7 << 2

	returning = 1 << 15 // in the place of the status of a directed route
)

func (s Status) Error() string {
	reason := map[Status]string{
		noVersion: "it does not have that version of the class", noMethod: "it does not have that method",
		noAttribute: "it does not have that attribute", badValue: "a value is invalid",
	}[s&invalidField]
	switch {
	case s&busy != 0:
		reason = "it is busy"
	case s&redirect != 0:
		reason = "it redirects"
	case reason == "":
		reason = "it refuses"
	}
	return fmt.Sprintf("%s (status %#04x)", reason, uint16(s))
}

// Is matches [errors.ErrUnsupported] if the agent does not have the version of the class, the method or the attribute.
func (s Status) Is(target error) bool {
	reason := s & (busy | redirect | invalidField)
	return target == errors.ErrUnsupported && (reason == noVersion || reason == noMethod || reason == noAttribute)
}

// HeaderSize is the length of a Header.
const HeaderSize = 24

// A Header is what every datagram starts with.
type Header struct {
	_ struct{}

	Class   Class
	Version uint8 // of the class
	Method  Method
	Status  Status
	// Transaction ties a reply to its request. Ports use the upper half themselves.
	Transaction uint64
	Attribute   uint16
	Modifier    uint32
}

const baseVersion = 1

// ReadHeader reads the start of a datagram.
func ReadHeader(b []byte) (Header, error) {
	if len(b) < HeaderSize || b[0] != baseVersion {
		return Header{}, fmt.Errorf("mad: %d bytes that start with %.4x are no datagram of version %d", len(b), b, baseVersion)
	}
	h := Header{
		Class: Class(b[1]), Version: b[2], Method: Method(b[3]), Status: Status(be.Uint16(b[4:])),
		Transaction: be.Uint64(b[8:]), Attribute: be.Uint16(b[16:]), Modifier: be.Uint32(b[20:]),
	}
	if h.Class == DirectedRoute {
		h.Status &^= returning
	}
	return h, nil
}

// Put writes h to the start of b, which has at least HeaderSize bytes. It leaves the hop count of a directed route.
func (h Header) Put(b []byte) {
	b[0], b[1], b[2], b[3] = baseVersion, byte(h.Class), h.Version, byte(h.Method)
	if h.Class == DirectedRoute && h.Method == Response {
		h.Status |= returning
	}
	be.PutUint16(b[4:], uint16(h.Status))
	be.PutUint64(b[8:], h.Transaction)
	be.PutUint16(b[16:], h.Attribute)
	be.PutUint32(b[20:], h.Modifier)
}

// Where things are in a datagram of subnet management. The data of performance management starts at the same place.
const (
	hopCountAt = 7
	mKeyAt     = 24
	routeLIDs  = 32
	dataAt     = 64
	routeAt    = 128
	ouiAt      = 36 // in a vendor's class: a reserved byte, and then the three

	permissiveLID = 0xffff
	wellKnownQKey = 0x80010000
)

func putRoute(b []byte, r Route) {
	b[hopCountAt] = byte(r.Hops())
	be.PutUint32(b[routeLIDs:], permissiveLID<<16|permissiveLID)
	copy(b[routeAt+1:], r.ports)
}

func isRequest(b []byte) bool { return len(b) >= HeaderSize && b[3]&0x80 == 0 }

// routeOf returns the route that a datagram has taken, if it has one.
func routeOf(b []byte) Route {
	if len(b) < Size || Class(b[1]) != DirectedRoute || !isRequest(b) {
		return Route{} // that of a reply is its request's, and not worth an allocation
	}
	return Route{string(b[routeAt+1:][:min(b[hopCountAt], MaxHops)])}
}
