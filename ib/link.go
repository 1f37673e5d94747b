package ib

import (
	"fmt"
	"math/bits"
	"slices"
	"strings"
)

// A NodeType says what a node is.
type NodeType uint8

// The types of node.
const (
	Adapter NodeType = iota + 1
	Switch
	Router
)

// A PortState says how far a subnet manager has brought a port.
type PortState uint8

// The states.
const (
	Down PortState = iota + 1
	Initializing
	Armed
	Active
)

// A PhysicalState is that of a port's link.
type PhysicalState uint8

// The physical states.
const (
	Sleeping PhysicalState = iota + 1
	Polling
	Disabled
	Training
	LinkUp
	Recovering
	Testing
)

// A Width is the number of lanes of a link, or a set of such. A wider one is greater.
type Width uint8

// The widths.
const (
	Width1x Width = 1 << iota
	Width2x
	Width4x
	Width8x
	Width12x
)

// A Speed is that of one lane, or a set of such. A faster one is greater.
type Speed uint16

// The speeds.
const (
	SDR Speed = 1 << iota
	DDR
	QDR
	FDR10
	FDR
	EDR
	HDR
	NDR
	XDR
)

const unknown = "unknown"

var (
	nodeTypes      = []string{unknown, "adapter", "switch", "router"}
	portStates     = []string{unknown, "down", "initializing", "armed", "active"}
	physicalStates = []string{unknown, "sleeping", "polling", "disabled", "training", "up", "recovering", "testing"}
	widthNames     = []string{"1x", "2x", "4x", "8x", "12x"}
	speedNames     = []string{"SDR", "DDR", "QDR", "FDR10", "FDR", "EDR", "HDR", "NDR", "XDR"}
)

// String returns "adapter", "switch", "router" or "unknown".
func (t NodeType) String() string { return nameOf(nodeTypes, t) }

// String returns the name of the constant in lower case, or "unknown".
func (s PortState) String() string { return nameOf(portStates, s) }

// String returns the name of the constant in lower case, "up" or "unknown".
func (s PhysicalState) String() string { return nameOf(physicalStates, s) }

// String returns "4x" and the like, joined by "|", or "unknown".
func (w Width) String() string { return namesOf(widthNames, w) }

// String returns the names of the constants, joined by "|", or "unknown".
func (s Speed) String() string { return namesOf(speedNames, s) }

// MarshalText is String.
func (t NodeType) MarshalText() ([]byte, error) { return []byte(t.String()), nil }

// MarshalText is String.
func (s PortState) MarshalText() ([]byte, error) { return []byte(s.String()), nil }

// MarshalText is String.
func (s PhysicalState) MarshalText() ([]byte, error) { return []byte(s.String()), nil }

// MarshalText is String.
func (w Width) MarshalText() ([]byte, error) { return []byte(w.String()), nil }

// MarshalText is String.
func (s Speed) MarshalText() ([]byte, error) { return []byte(s.String()), nil }

// UnmarshalText undoes MarshalText.
func (t *NodeType) UnmarshalText(text []byte) error { return parseName(nodeTypes, string(text), t) }

// UnmarshalText undoes MarshalText.
func (s *PortState) UnmarshalText(text []byte) error { return parseName(portStates, string(text), s) }

// UnmarshalText undoes MarshalText.
func (s *PhysicalState) UnmarshalText(text []byte) error {
	return parseName(physicalStates, string(text), s)
}

// UnmarshalText undoes MarshalText.
func (w *Width) UnmarshalText(text []byte) error { return parseNames(widthNames, string(text), w) }

// UnmarshalText undoes MarshalText.
func (s *Speed) UnmarshalText(text []byte) error { return parseNames(speedNames, string(text), s) }

// Widest returns the greatest of a set, or 0.
func (w Width) Widest() Width { return greatest(w) }

// Fastest returns the greatest of a set, or 0.
func (s Speed) Fastest() Speed { return greatest(s) }

// Gbps returns the rate by which the port's link is sold, such as 200 for 4x HDR, or 0 if that is unknown.
func (p *Port) Gbps() float64 {
	lanes, perLane := [...]float64{1, 2, 4, 8, 12}, [...]float64{2.5, 5, 10, 10, 14, 25, 50, 100, 200}
	w, s := bits.Len(uint(p.Width))-1, bits.Len(uint(p.Speed))-1
	if w < 0 || w >= len(lanes) || s < 0 || s >= len(perLane) {
		return 0
	}
	return lanes[w] * perLane[s]
}

func greatest[T ~uint8 | ~uint16](set T) T { return T(uint(1) << bits.Len(uint(set)) >> 1) }

func nameOf[T ~uint8](names []string, v T) string {
	if int(v) >= len(names) {
		return unknown
	}
	return names[v]
}

func namesOf[T ~uint8 | ~uint16](names []string, set T) string {
	var in []string
	for i, name := range names {
		if set&(1<<i) != 0 {
			in = append(in, name)
		}
	}
	if in == nil {
		return unknown
	}
	return strings.Join(in, "|")
}

func parseName[T ~uint8](names []string, text string, v *T) error {
	i := slices.IndexFunc(names, func(name string) bool { return strings.EqualFold(name, text) })
	if i < 0 {
		return fmt.Errorf("%.40q is none of %s", text, strings.Join(names, ", "))
	}
	*v = T(i)
	return nil
}

func parseNames[T ~uint8 | ~uint16](names []string, text string, set *T) error {
	if *set = 0; text == unknown {
		return nil
	}
	for name := range strings.SplitSeq(text, "|") {
		var bit uint8
		if err := parseName(names, name, &bit); err != nil {
			return err
		}
		*set |= 1 << bit
	}
	return nil
}
