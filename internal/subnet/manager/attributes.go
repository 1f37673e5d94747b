package manager

import (
	"encoding/binary"

	"github.com/weft/weft/ib"
)

var be = binary.BigEndian

// A block is the data of one datagram of subnet management. A Set replaces a whole attribute, so attributes are kept as
// they were read, and what this package does not know of them goes back unchanged.
type block = [blockSize]byte

const blockSize = 64

// An attribute is the number of one.
type attribute uint16

const (
	noticeID         attribute = 0x02
	descriptionID    attribute = 0x10
	nodeInfoID       attribute = 0x11
	switchInfoID     attribute = 0x12
	portInfoID       attribute = 0x15
	partitionKeysID  attribute = 0x16
	unicastBlockID   attribute = 0x19
	multicastBlockID attribute = 0x1b
	managerInfoID    attribute = 0x20

	// Mellanox has these in the range for vendors.
	adaptiveRoutingInfoID attribute = 0xff20
	virtualizationInfoID  attribute = 0xffb0
)

var attributeNames = map[attribute]string{
	descriptionID: "NodeDescription", nodeInfoID: "NodeInfo", switchInfoID: "SwitchInfo", portInfoID: "PortInfo",
	partitionKeysID: "P_KeyTable", unicastBlockID: "LinearForwardingTable", multicastBlockID: "MulticastForwardingTable",
}

func (a attribute) String() string { return attributeNames[a] }

type nodeInfo [40]byte

func (n *nodeInfo) kind() ib.NodeType { return ib.NodeType(n[2]) }
func (n *nodeInfo) portGUID() ib.GUID { return ib.GUID(be.Uint64(n[20:])) }
func (n *nodeInfo) partitions() int   { return int(be.Uint16(n[28:])) }
func (n *nodeInfo) vendor() uint32    { return be.Uint32(n[36:]) & (1<<24 - 1) }

type portInfo block

// Bits of a port's capabilities.
const (
	isManager         = 1 << 1
	hasExtendedSpeeds = 1 << 14
	hasCapabilities2  = 1 << 15
	canReregister     = 1 << 25
	hasMulticastTop   = 1 << 30
)

func (p *portInfo) hasMKey() bool              { return be.Uint64(p[:]) != 0 || p[34]>>6 != 0 }
func (p *portInfo) prefix() uint64             { return be.Uint64(p[8:]) }
func (p *portInfo) lid() uint16                { return be.Uint16(p[16:]) }
func (p *portInfo) managerLID() uint16         { return be.Uint16(p[18:]) }
func (p *portInfo) can(capability uint32) bool { return be.Uint32(p[20:])&capability != 0 }
func (p *portInfo) state() ib.PortState        { return ib.PortState(p[32] & 15) }
func (p *portInfo) lmc() uint8                 { return p[34] & 7 }
func (p *portInfo) mostLanes() uint8           { return p[37] >> 4 }
func (p *portInfo) largestMTU() uint8          { return p[41] & 15 }
func (p *portInfo) enforcesPartitions() bool   { return p[43]&0x0c != 0 }

func (p *portInfo) canVirtualize() bool {
	const virtualization = 1 << 2 // in the second mask
	return p.can(hasCapabilities2) && be.Uint16(p[60:])&virtualization != 0
}

// unchanged returns what a Set that changes nothing carries. That is not what was read: in these fields 0 means so, and
// any other value asks for an action.
func (p *portInfo) unchanged() portInfo {
	q := *p
	q[29], q[33] = 0, 0  // the widths enabled, and the physical states
	q[32] &= 0xf0        // the state
	q[35] &= 0xf0        // the speeds enabled
	q[63] &= 0xe0        // the extended ones
	q[56] &^= 0x07       // and those beyond NDR
	q[51] &^= reregister // which some ports read back
	return q
}

const reregister = 0x80

func (p *portInfo) setState(s ib.PortState) { p[32] |= byte(s) }
func (p *portInfo) askToReregister()        { p[51] |= reregister }
func (p *portInfo) stopEnforcing()          { p[43] &^= 0x0c }

// Times are 4.096 µs times 2 to this power.
const (
	aSecond  = 18
	aQuarter = 16
)

// setAddress also takes away an M_Key and an LMC.
func (p *portInfo) setAddress(prefix uint64, lid, managerLID uint16) {
	be.PutUint64(p[:], 0)
	be.PutUint64(p[8:], prefix)
	be.PutUint16(p[16:], lid)
	be.PutUint16(p[18:], managerLID)
	p[34] = 0
	p[36] &= 0xf0                // the manager's service level
	p[51] = p[51]&0xe0 | aSecond // the subnet's timeout
}

// commonMTU and commonVLs return the most that p and its peer both can do. Some ports say 0, which is not a code.
func (p *portInfo) commonMTU(peer *portInfo) uint8 {
	return max(min(p.largestMTU(), peer.largestMTU()), 1)
}
func (p *portInfo) commonVLs(peer *portInfo) uint8 {
	return max(min(p.mostLanes(), peer.mostLanes()), 1)
}

// setLink gives a port what it and its peer both can do.
func (p *portInfo) setLink(peer *portInfo) {
	p[36] = p.commonMTU(peer)<<4 | p[36]&15
	p[43] = p.commonVLs(peer)<<4 | p[43]&15
}

// linkSettings is what both ends of a link have to agree on.
type linkSettings struct{ mtu, operationalVLs uint8 }

func (p *portInfo) link() linkSettings { return linkSettings{p[36] >> 4, p[43] >> 4} }

// setErrorThresholds sets the errors and the overruns after which a link trains again.
func (p *portInfo) setErrorThresholds() { p[53] = 0x88 }

// setPatience has a switch's port drop a packet that has waited so long, and all of a lane's after seven such.
func (p *portInfo) setPatience(life byte) { p[42] = 7<<5 | life }

type switchInfo block

const portsHaveChanged = 0x04

func (s *switchInfo) capacity() int          { return int(be.Uint16(s[:])) }
func (s *switchInfo) multicastCapacity() int { return int(be.Uint16(s[4:])) }
func (s *switchInfo) top() uint16            { return be.Uint16(s[6:]) }
func (s *switchInfo) multicastTop() uint16   { return be.Uint16(s[18:]) }
func (s *switchInfo) changed() bool          { return s[11]&portsHaveChanged != 0 }
func (s *switchInfo) enhancedPort0() bool    { return s[16]&0x08 != 0 }

// unchanged is as for a port. Writing the bit for changed ports would clear it.
func (s *switchInfo) unchanged() switchInfo {
	t := *s
	t[11] &^= portsHaveChanged
	return t
}

func (s *switchInfo) setTop(lid uint16)          { be.PutUint16(s[6:], lid) }
func (s *switchInfo) setMulticastTop(lid uint16) { be.PutUint16(s[18:], lid) }
func (s *switchInfo) setLife(life byte)          { s[11] = life<<3 | s[11]&7 }

// A state is that of a subnet manager.
type state uint8

const (
	notActive state = iota
	discovering
	standby
	master
)

func (s state) String() string {
	return [...]string{"not active", "discovering", "standby", "master"}[s&3]
}

// A managerInfo is an SMInfo.
type managerInfo struct {
	guid     ib.GUID
	key      uint64
	activity uint32
	priority uint8
	state    state
}

// What a Set of an SMInfo asks for, by its modifier.
const (
	handOver    = 1
	acknowledge = 2
	discover    = 5
)

func readManagerInfo(b []byte) managerInfo {
	return managerInfo{ib.GUID(be.Uint64(b)), be.Uint64(b[8:]), be.Uint32(b[16:]), b[20] >> 4, state(b[20] & 15)}
}

func (m managerInfo) block() (b block) {
	be.PutUint64(b[:], uint64(m.guid))
	be.PutUint64(b[8:], m.key)
	be.PutUint32(b[16:], m.activity)
	b[20] = m.priority<<4 | byte(m.state)
	return b
}

func (m managerInfo) outranks(other managerInfo) bool {
	return m.priority > other.priority || m.priority == other.priority && m.guid < other.guid
}

// A notice is what a trap carries.
type notice block

// The traps that call for something.
const (
	linkChanged = 128
	portChanged = 144
)

const issuerAt = 6

func (n *notice) generic() bool  { return n[0]&0x80 != 0 }
func (n *notice) number() uint16 { return be.Uint16(n[4:]) }
func (n *notice) issuer() uint16 { return be.Uint16(n[issuerAt:]) }

// priorityNotice asks a master to read the SMInfo at a port again.
func priorityNotice(kind ib.NodeType, port *portInfo) (n notice) {
	const informational, otherChanges, priorityChanged = 0x84, 0x01, 0x0008
	n[0], n[3], n[15] = informational, byte(kind), otherChanges
	be.PutUint16(n[4:], portChanged)
	be.PutUint16(n[issuerAt:], port.lid())
	be.PutUint16(n[12:], port.lid())
	copy(n[16:20], port[20:])
	be.PutUint16(n[20:], priorityChanged)
	return n
}
