package ib

// A Counter is one of the things that a port counts.
type Counter uint8

// The counters. Those of data are in bytes here, where the port counts in fours. XmitWait is in ticks, whose length
// depends on the device. Not every port has XmitWait, or the counts of unicast and multicast packets.
const (
	SymbolErrors Counter = iota
	LinkErrorRecoveries
	LinkDowns
	RcvErrors
	RcvRemotePhysicalErrors
	RcvSwitchRelayErrors
	XmitDiscards
	XmitConstraintErrors
	RcvConstraintErrors
	LocalLinkIntegrityErrors
	ExcessiveBufferOverruns
	VL15Dropped
	XmitData
	RcvData
	XmitPackets
	RcvPackets
	XmitWait
	UnicastXmitPackets
	UnicastRcvPackets
	MulticastXmitPackets
	MulticastRcvPackets
)

var counterNames = []string{
	"SymbolErrorCounter", "LinkErrorRecoveryCounter", "LinkDownedCounter", "PortRcvErrors", "PortRcvRemotePhysicalErrors",
	"PortRcvSwitchRelayErrors", "PortXmitDiscards", "PortXmitConstraintErrors", "PortRcvConstraintErrors",
	"LocalLinkIntegrityErrors", "ExcessiveBufferOverrunErrors", "VL15Dropped",
	"PortXmitData", "PortRcvData", "PortXmitPkts", "PortRcvPkts", "PortXmitWait",
	"PortUnicastXmitPkts", "PortUnicastRcvPkts", "PortMulticastXmitPkts", "PortMulticastRcvPkts",
}

// String returns the counter's name as perfquery has it.
func (c Counter) String() string { return nameOf(counterNames, c) }

// MarshalText is String.
func (c Counter) MarshalText() ([]byte, error) { return []byte(c.String()), nil }

// UnmarshalText undoes MarshalText, in any case.
func (c *Counter) UnmarshalText(text []byte) error { return parseName(counterNames, string(text), c) }

// IsError reports whether c counts something that a healthy port does not do.
func (c Counter) IsError() bool { return c <= VL15Dropped }

// A Reading is the value of a counter.
type Reading struct {
	_ struct{}

	Counter Counter
	// Saturated says that the counter has stopped at its greatest value, where it stays until it is reset.
	Saturated bool
	Value     uint64
}
