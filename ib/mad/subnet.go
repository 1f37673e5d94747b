package mad

import (
	"bytes"
	"errors"
	"fmt"
)

// The attributes of subnet management are only read here, and their fields have the specification's own codes.

// readOnly is embedded by the attributes of which a request carries nothing.
type readOnly struct{}

// Encode implements Attribute. It writes nothing, so a [Client] refuses a Set of this attribute, or of a type that embeds it.
func (readOnly) Encode([]byte) {}

func (readOnly) onlyRead() {}

// errReadOnly is for a Set that would carry zeros: to a port, for one, that its LID is now 0.
var errReadOnly = fmt.Errorf("mad: this attribute can only be read; a Set takes a type of your own that does not embed it: %w", errors.ErrUnsupported)

func isReadOnly(a Attribute) bool {
	_, is := a.(interface{ onlyRead() })
	return is
}

// NodeDescription is the name that a node's owner has given it.
type NodeDescription struct {
	readOnly

	Text string // up to 64 bytes, which can be any but NUL
}

// Kind implements Attribute.
func (*NodeDescription) Kind() (Class, uint16) { return SubnetManagement, 0x10 }

// Decode implements Attribute.
func (a *NodeDescription) Decode(b []byte) {
	text, _, _ := bytes.Cut(b[:64], []byte{0})
	a.Text = string(text)
}

// NodeInfo says what a node is, and by which port the request has reached it.
type NodeInfo struct {
	readOnly

	Type, NumPorts                 uint8
	LocalPort                      uint8
	DeviceID                       uint16
	VendorID                       uint32
	SystemGUID, NodeGUID, PortGUID uint64
}

// Kind implements Attribute.
func (*NodeInfo) Kind() (Class, uint16) { return SubnetManagement, 0x11 }

// Decode implements Attribute.
func (a *NodeInfo) Decode(b []byte) {
	*a = NodeInfo{
		Type: b[2], NumPorts: b[3], SystemGUID: be.Uint64(b[4:]), NodeGUID: be.Uint64(b[12:]), PortGUID: be.Uint64(b[20:]),
		DeviceID: be.Uint16(b[30:]), LocalPort: b[36], VendorID: be.Uint32(b[36:]) & (1<<24 - 1),
	}
}

// SwitchInfo is about a switch's forwarding table.
type SwitchInfo struct {
	readOnly

	LinearTop uint16 // the highest LID that it uses
}

// Kind implements Attribute.
func (*SwitchInfo) Kind() (Class, uint16) { return SubnetManagement, 0x12 }

// Decode implements Attribute.
func (a *SwitchInfo) Decode(b []byte) {
	*a = SwitchInfo{LinearTop: be.Uint16(b[6:])}
}

// Rates is one property of a link, such as its width: the set that a port supports, the part of that which it may use, and
// the one in use.
type Rates struct {
	_ struct{}

	Supported, Enabled, Active uint8
}

// PortInfo is about the port whose number is the modifier. Of a switch, only port 0 has a LID and capabilities.
type PortInfo struct {
	readOnly

	LID                  uint16
	Capabilities         uint32
	Capabilities2        uint16
	LMC                  uint8
	State, PhysicalState uint8
	// ExtendedSpeed, if one is active, takes the place of Speed, and ExtendedSpeed2 that of both.
	Width, Speed, ExtendedSpeed Rates

	ExtendedSpeed2Supported, ExtendedSpeed2Enabled, ExtendedSpeed2Active uint8 // 1 is XDR
}

// Kind implements Attribute.
func (*PortInfo) Kind() (Class, uint16) { return SubnetManagement, 0x15 }

// Decode implements Attribute.
func (a *PortInfo) Decode(b []byte) {
	*a = PortInfo{
		LID: be.Uint16(b[16:]), Capabilities: be.Uint32(b[20:]), Capabilities2: be.Uint16(b[60:]),
		LMC: b[34] & 7, State: b[32] & 15, PhysicalState: b[33] >> 4,
		Width:         Rates{Supported: b[30], Enabled: b[29], Active: b[31]},
		Speed:         Rates{Supported: b[32] >> 4, Enabled: b[35] & 15, Active: b[35] >> 4},
		ExtendedSpeed: Rates{Supported: b[62] & 15, Enabled: b[63] & 31, Active: b[62] >> 4},

		ExtendedSpeed2Supported: b[56] >> 3 & 3, ExtendedSpeed2Enabled: b[56] & 7, ExtendedSpeed2Active: b[56] >> 5 & 3,
	}
}

// MellanoxPortInfo is that vendor's addition to PortInfo, with the same modifier.
type MellanoxPortInfo struct {
	readOnly

	Speed Rates // 1 is FDR10, which PortInfo shows as QDR
}

// Kind implements Attribute.
func (*MellanoxPortInfo) Kind() (Class, uint16) { return SubnetManagement, 0xff90 }

// Decode implements Attribute.
func (a *MellanoxPortInfo) Decode(b []byte) {
	a.Speed = Rates{Supported: b[7], Enabled: b[11], Active: b[15]}
}

// ForwardingBlock is the part of a switch's table for the 64 LIDs from 64 times the modifier.
type ForwardingBlock struct {
	readOnly

	Ports [64]uint8 // 255 for a LID that has no route
}

// Kind implements Attribute.
func (*ForwardingBlock) Kind() (Class, uint16) { return SubnetManagement, 0x19 }

// Decode implements Attribute.
func (a *ForwardingBlock) Decode(b []byte) { a.Ports = [64]uint8(b) }

// SMInfo is what a subnet manager says of itself.
type SMInfo struct {
	readOnly

	GUID            uint64
	Priority, State uint8
}

// Kind implements Attribute.
func (*SMInfo) Kind() (Class, uint16) { return SubnetManagement, 0x20 }

// Decode implements Attribute.
func (a *SMInfo) Decode(b []byte) {
	*a = SMInfo{GUID: be.Uint64(b), Priority: b[20] >> 4, State: b[20] & 15}
}
