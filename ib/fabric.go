package ib

import (
	"errors"
	"fmt"
	"iter"
	"strconv"
	"strings"
	"time"

	"github.com/weft/weft/ib/mad"
)

// A Fabric is a subnet as it was found. It is the caller's, and outlasts the client. Its methods and [Trace] only read it, and
// may run at the same time; [ReadCounters], [ResetCounters] and [ReadPKeys] change it, so nothing else may use it
// meanwhile.
type Fabric struct {
	_ struct{}

	Time     time.Time // when the walk began
	Local    *Port     // from which it began
	Nodes    []*Node   // by GUID
	Managers []Manager
	// Problems has what could not be read, and what is missing from the rest because of that.
	Problems []Problem
}

// A Node is a switch, a channel adapter or a router.
type Node struct {
	_ struct{}

	GUID, SystemGUID GUID
	Type             NodeType
	// Description is up to 64 bytes that the node's owner has chosen. They need not be UTF-8, or fit for a terminal.
	Description string
	VendorID    uint32
	DeviceID    uint16
	NumPorts    int
	// Ports are by number. A switch has all from 0, which is its own and has no cable. Any other node has those through which it
	// was reached.
	Ports []*Port
}

// A Port is one port of a node. What is unknown of it is zero. Its JSON leaves out Node and Peer, which lead back to it.
type Port struct {
	_ struct{}

	Node   *Node `json:"-"`
	Number int
	Peer   *Port `json:"-"` // at the other end of its cable

	// Every port of a switch has these of its port 0.
	GUID GUID
	LID  uint16
	LMC  uint8 // it has 1<<LMC LIDs

	State    PortState
	Physical PhysicalState
	// Width and Speed are those at which its link runs. The others are sets.
	Width, SupportedWidths, EnabledWidths Width
	Speed, SupportedSpeeds, EnabledSpeeds Speed

	Counters []Reading // after [ReadCounters], those that the port has, in the order of their constants
	// PKeys is, after [ReadPKeys], the port's table of partition keys by index, up to the last that is in use. The top bit
	// of a key means full membership, and a key with no other bit is unused. It is nil if the table was not read.
	PKeys []uint16

	found
}

// A Manager is a subnet manager that has answered.
type Manager struct {
	_ struct{}

	Port     *Port
	Master   bool
	Priority uint8
}

// A Problem is something that could not be read at a port, or behind it.
type Problem struct {
	_ struct{}

	Port *Port
	Err  error

	method mad.Method // with which counters were asked for, or 0 for a problem of the walk
}

// What a Problem can wrap, besides the errors of package mad.
var (
	// ErrDuplicateGUID is at a port behind which is a second node with some GUID. That node is left out.
	ErrDuplicateGUID = errors.New("duplicate GUID")
	// ErrNoLink is at the local port, if that is down. Reading or resetting counters then fails with it too.
	ErrNoLink = errors.New("the local port has no link")
	// ErrCutShort is at the local port, if [Discover] has failed. Anything may then be missing, with no Problem of its own.
	ErrCutShort = errors.New("the walk was cut short")
)

// ErrIncomplete means that something that was needed has not answered. The fabric's Problems say what.
var ErrIncomplete = errors.New("not all of the fabric could be reached")

// Ports yields the ports of all nodes.
func (f *Fabric) Ports() iter.Seq[*Port] {
	return func(yield func(*Port) bool) {
		for _, n := range f.Nodes {
			for _, p := range n.Ports {
				if !yield(p) {
					return
				}
			}
		}
	}
}

// Links yields the two ends of each cable, once: first the one with the lower node GUID and port number.
func (f *Fabric) Links() iter.Seq2[*Port, *Port] {
	return func(yield func(a, b *Port) bool) {
		for p := range f.Ports() {
			if q := p.Peer; q != nil && (p.Node.GUID < q.Node.GUID || p.Node == q.Node && p.Number < q.Number) && !yield(p, q) {
				return
			}
		}
	}
}

// Port returns the port that has this number, or nil.
func (n *Node) Port(number int) *Port {
	if number >= 0 && number < len(n.Ports) && n.Ports[number].Number == number {
		return n.Ports[number]
	}
	for _, p := range n.Ports {
		if p.Number == number {
			return p
		}
	}
	return nil
}

// HasLID reports whether lid is one of the port's, which are several if its LMC is above 0.
func (p *Port) HasLID(lid uint16) bool { return p.LID != 0 && lid>>p.LMC == p.LID>>p.LMC }

// unplugged reports whether p is known to have no link. Port 0 of a switch needs none.
func (p *Port) unplugged() bool { return p.Number > 0 && p.State == Down }

// String returns the node's GUID and the port's number, as in 0x0002c90300a1b2c0/1.
func (p *Port) String() string { return fmt.Sprintf("%v/%d", p.Node.GUID, p.Number) }

// A GUID is the name that its maker has given to a node or a port.
type GUID uint64

// String returns "0x" and 16 hexadecimal digits.
func (g GUID) String() string { return fmt.Sprintf("0x%016x", uint64(g)) }

// MarshalText is String.
func (g GUID) MarshalText() ([]byte, error) { return []byte(g.String()), nil }

// UnmarshalText takes up to 16 hexadecimal digits of either case, with or without "0x", and with colons as sysfs has them.
func (g *GUID) UnmarshalText(text []byte) error {
	digits := strings.ReplaceAll(strings.TrimPrefix(strings.ToLower(string(text)), "0x"), ":", "")
	n, err := strconv.ParseUint(digits, 16, 64)
	if err != nil {
		return fmt.Errorf("%.40q is no GUID, which has up to 16 hexadecimal digits", text)
	}
	*g = GUID(n)
	return nil
}
