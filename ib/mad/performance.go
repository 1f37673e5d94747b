package mad

// PerformanceInfo is the ClassPortInfo of performance management, which says what counters a port has.
type PerformanceInfo struct {
	readOnly

	AllPorts         bool // a switch gives the sums of its PortCounters, as those of port AllPorts
	XmitWait         bool // PortCounters has that one
	Extended         bool // there is ExtendedCounters, with those of data and packets
	ExtendedErrors   bool // ExtendedCounters has the errors and XmitWait too
	UnicastMulticast bool // ExtendedCounters has the counts of unicast and multicast packets
}

// Kind implements Attribute.
func (*PerformanceInfo) Kind() (Class, uint16) { return Performance, 0x01 }

// Decode implements Attribute.
func (a *PerformanceInfo) Decode(b []byte) {
	const allPortSelect, extendedWidth, extendedWidthNoIETF, xmitWait = 1 << 8, 1 << 9, 1 << 10, 1 << 12
	first, second := be.Uint16(b[2:]), be.Uint32(b[4:])>>5
	extended := first&(extendedWidth|extendedWidthNoIETF) != 0
	*a = PerformanceInfo{
		AllPorts: first&allPortSelect != 0, XmitWait: first&xmitWait != 0,
		Extended: extended, ExtendedErrors: extended && second&2 != 0, UnicastMulticast: first&extendedWidth != 0,
	}
}

// AllPorts is in the place of the number of a port.
const AllPorts = 255

// A Count is the value of a counter, which stays at its greatest until it is reset.
type Count struct {
	_ struct{}

	Value     uint64
	Saturated bool
}

// Counts is the counters of a port. Data is in units of 4 bytes, at any width.
type Counts struct {
	_ struct{}

	SymbolErrors, LinkErrorRecoveries, LinkDowns                   Count
	RcvErrors, RcvRemotePhysicalErrors, RcvSwitchRelayErrors       Count
	XmitDiscards, XmitConstraintErrors, RcvConstraintErrors        Count
	LocalLinkIntegrityErrors, ExcessiveBufferOverruns, VL15Dropped Count
	XmitData, RcvData, XmitPackets, RcvPackets, XmitWait           Count

	// Only ExtendedCounters has these.
	UnicastXmitPackets, UnicastRcvPackets, MulticastXmitPackets, MulticastRcvPackets Count
}

func count(value uint64, bits int) Count { return Count{Value: value, Saturated: value == 1<<bits-1} }

// PortCounters is the counters of 4 to 32 bits that every port has. Set resets them all.
type PortCounters struct {
	_ struct{}

	Port uint8 // which the caller sets: its number, or [AllPorts]
	Counts
}

// Kind implements Attribute.
func (*PortCounters) Kind() (Class, uint16) { return Performance, 0x12 }

// Encode implements Attribute. It selects every counter, which only a Set heeds.
func (a *PortCounters) Encode(b []byte) { b[1], b[2], b[3], b[18] = a.Port, 0xff, 0xff, 1 }

// Decode implements Attribute.
func (a *PortCounters) Decode(b []byte) {
	u8 := func(at int) Count { return count(uint64(b[at]), 8) }
	u16 := func(at int) Count { return count(uint64(be.Uint16(b[at:])), 16) }
	u32 := func(at int) Count { return count(uint64(be.Uint32(b[at:])), 32) }
	a.Counts = Counts{
		SymbolErrors: u16(4), LinkErrorRecoveries: u8(6), LinkDowns: u8(7),
		RcvErrors: u16(8), RcvRemotePhysicalErrors: u16(10), RcvSwitchRelayErrors: u16(12),
		XmitDiscards: u16(14), XmitConstraintErrors: u8(16), RcvConstraintErrors: u8(17),
		LocalLinkIntegrityErrors: count(uint64(b[19]>>4), 4), ExcessiveBufferOverruns: count(uint64(b[19]&15), 4), VL15Dropped: u16(22),
		XmitData: u32(24), RcvData: u32(28), XmitPackets: u32(32), RcvPackets: u32(36), XmitWait: u32(40),
	}
}

// ExtendedCounters is those of 64 bits, as far as PerformanceInfo says that the port has them. Set resets them.
type ExtendedCounters struct {
	_ struct{}

	Port           uint8 // which the caller sets
	ExtendedErrors bool  // as PerformanceInfo has it, so that a Set resets those too
	Counts
}

// Kind implements Attribute.
func (*ExtendedCounters) Kind() (Class, uint16) { return Performance, 0x1d }

// Encode implements Attribute.
func (a *ExtendedCounters) Encode(b []byte) {
	if b[1], b[3] = a.Port, 0xff; a.ExtendedErrors {
		be.PutUint32(b[4:], 1<<14-1)
	}
}

// Decode implements Attribute.
func (a *ExtendedCounters) Decode(b []byte) {
	nth := func(i int) Count { return count(be.Uint64(b[8+8*i:]), 64) }
	a.Counts = Counts{
		XmitData: nth(0), RcvData: nth(1), XmitPackets: nth(2), RcvPackets: nth(3),
		UnicastXmitPackets: nth(4), UnicastRcvPackets: nth(5), MulticastXmitPackets: nth(6), MulticastRcvPackets: nth(7),
		SymbolErrors: nth(8), LinkErrorRecoveries: nth(9), LinkDowns: nth(10),
		RcvErrors: nth(11), RcvRemotePhysicalErrors: nth(12), RcvSwitchRelayErrors: nth(13),
		XmitDiscards: nth(14), XmitConstraintErrors: nth(15), RcvConstraintErrors: nth(16),
		LocalLinkIntegrityErrors: nth(17), ExcessiveBufferOverruns: nth(18), VL15Dropped: nth(19), XmitWait: nth(20),
	}
}
