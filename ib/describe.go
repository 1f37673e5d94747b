package ib

import (
	"context"
	"errors"
	"fmt"

	"github.com/weft/weft/ib/mad"
)

// Bits of a port's capabilities.
const (
	isManager         = 1 << 1
	hasExtendedSpeeds = 1 << 14
	hasCapabilities2  = 1 << 15
	hasExtendedSpeed2 = 1 << 11 // among those

	mellanox = 0x02c9
)

// describe reads the descriptions and the ports of the nodes reached.
func (w *walk) describe(ctx context.Context, reached []*Port) error {
	var ports []*Port
	for _, entry := range reached {
		ports = append(ports, within(entry)...)
	}
	calls := make([]mad.Call, 0, len(reached)+len(ports))
	descriptions, infos := make([]mad.NodeDescription, len(reached)), make([]mad.PortInfo, len(ports))
	for i, p := range ports {
		calls = append(calls, mad.Call{To: mad.ByRoute(p.route), Attribute: &infos[i], Modifier: uint32(p.Number)})
	}
	for i, p := range reached {
		calls = append(calls, mad.Call{To: mad.ByRoute(p.route), Attribute: &descriptions[i]})
	}
	if err := w.client.Do(ctx, calls); err != nil {
		return err
	}
	failures := map[*Node]error{}
	for i, p := range ports {
		own := i
		if p.Node.Type == Switch {
			own -= p.Number
		}
		if err := calls[i].Err; err != nil {
			failures[p.Node] = fmt.Errorf("port %d of its node, at %v: %w", p.Number, calls[i].To, err)
		} else if p.set(&infos[i], &infos[own]); calls[own].Err != nil { // only that says which fields have the speeds
			p.Speed, p.SupportedSpeeds, p.EnabledSpeeds = 0, 0, 0
		}
	}
	for i, p := range reached {
		if call := &calls[len(ports)+i]; call.Err == nil {
			p.Node.Description = descriptions[i].Text
		} else if failures[p.Node] == nil {
			failures[p.Node] = fmt.Errorf("the description of its node, at %v: %w", call.To, call.Err)
		}
		if err := failures[p.Node]; err != nil {
			w.note(within(p)[0], err)
		}
	}
	return w.findFDR10(ctx, ports)
}

// set takes what is said of p, and of the port that has its LID.
func (p *Port) set(info, own *mad.PortInfo) {
	p.LID, p.LMC, p.hasManager = own.LID, own.LMC, info == own && own.Capabilities&isManager != 0
	p.State, p.Physical = known(PortState(info.State), Active), known(PhysicalState(info.PhysicalState), Testing)
	extended, extended2 := extendedSpeeds(info, own)
	p.SupportedWidths, p.EnabledWidths = widths(info.Width.Supported), widths(info.Width.Enabled)
	p.SupportedSpeeds = speeds(info.Speed.Supported, extended.Supported, extended2.Supported)
	p.EnabledSpeeds = speeds(info.Speed.Enabled, extended.Enabled, extended2.Enabled)
	if p.State <= Down { // the fields are left over from the last link
		return
	}
	p.Width = single(widths(info.Width.Active), info.Width.Active)
	switch {
	case extended2.Active != 0:
		p.Speed = single(speeds(0, 0, extended2.Active), extended2.Active)
	case extended.Active != 0:
		p.Speed = single(speeds(0, extended.Active, 0), extended.Active)
	default:
		p.Speed = single(speeds(info.Speed.Active, 0, 0), info.Speed.Active)
	}
}

// extendedSpeeds returns the fields for FDR to NDR and for XDR, or zeros where the capabilities of own say that they are reserved.
func extendedSpeeds(info, own *mad.PortInfo) (extended, extended2 mad.Rates) {
	const allDisabled = 30 // a code, not a set of speeds
	if own.Capabilities&hasExtendedSpeeds == 0 {
		return extended, extended2
	}
	extended = info.ExtendedSpeed
	if extended.Enabled == allDisabled {
		extended.Enabled = 0
	}
	if own.Capabilities&hasCapabilities2 != 0 && own.Capabilities2&hasExtendedSpeed2 != 0 {
		extended2 = mad.Rates{Supported: info.ExtendedSpeed2Supported, Enabled: info.ExtendedSpeed2Enabled, Active: info.ExtendedSpeed2Active}
	}
	return extended, extended2
}

func known[T ~uint8](v, last T) T {
	if v > last {
		return 0
	}
	return v
}

// single returns set if its code has one bit, and otherwise nothing.
func single[T Width | Speed](set T, code uint8) T {
	if code&(code-1) != 0 {
		return 0
	}
	return set
}

func widths(code uint8) Width { return Width(code&1) | Width(code>>4&1)<<1 | Width(code>>1&7)<<2 }

func speeds(basic, extended, extended2 uint8) Speed {
	return Speed(basic&7) | Speed(extended&15)*FDR | Speed(extended2&1)*XDR
}

// findFDR10 asks the ports that could be running at that. One that does not know the question runs at QDR.
func (w *walk) findFDR10(ctx context.Context, ports []*Port) error {
	var asked []*Port
	var calls []mad.Call
	for _, p := range ports {
		if p.Speed == QDR && p.Number > 0 && p.Node.VendorID == mellanox {
			asked = append(asked, p)
			calls = append(calls, mad.Call{To: mad.ByRoute(p.route), Attribute: new(mad.MellanoxPortInfo), Modifier: uint32(p.Number)})
		}
	}
	err := w.client.Do(ctx, calls)
	for i, p := range asked {
		if errors.Is(calls[i].Err, mad.ErrNoReply) {
			p.Speed = 0
			w.note(p, fmt.Errorf("whether it runs at QDR or FDR10: %w", calls[i].Err))
			continue
		}
		rates := calls[i].Attribute.(*mad.MellanoxPortInfo).Speed
		p.SupportedSpeeds |= Speed(rates.Supported&1) * FDR10
		if p.EnabledSpeeds |= Speed(rates.Enabled&1) * FDR10; rates.Active&1 != 0 {
			p.Speed = FDR10
		}
	}
	return err
}
