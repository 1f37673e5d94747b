package manager

import (
	"cmp"
	"errors"
	"iter"
	"slices"

	"github.com/weft/weft/ib"
	"github.com/weft/weft/ib/mad"
)

const linkLocalPrefix = 0xfe80 << 48

// choosePrefix keeps that of a fabric at work, since every GID starts with it.
func (s *subnet) choosePrefix() {
	s.prefix = linkLocalPrefix
	if i := slices.IndexFunc(s.stations, func(st *station) bool { return st.atWork() && st.own().info.prefix() != 0 }); i >= 0 {
		s.prefix = s.stations[i].own().info.prefix()
	}
}

// addressed reports whether st has what setAddress would give it.
func (s *subnet) addressed(st *station) bool {
	info := &st.own().info
	return info.lid() == st.lid && info.managerLID() == s.local.lid && info.prefix() == s.prefix && info.lmc() == 0 && !info.hasMKey()
}

// rises reports whether p is in this state, and is for the manager to bring to the next.
func (p *port) rises(from ib.PortState) bool {
	return p.info.state() == from && (p.peer != nil || p.number == 0 && p.station.switchInfo.enhancedPort0())
}

func (p *port) write(info portInfo) request {
	modifier := uint32(p.number)
	if p.station.own().info.can(hasExtendedSpeeds) {
		modifier |= 1 << 31 // this manager knows of them
	}
	return set(p.station, portInfoID, modifier, info, p.info[:])
}

// otherEnd returns p's peer, or p itself if that is a switch's own port.
func (p *port) otherEnd() *port { return cmp.Or(p.peer, p) }

// settings returns the Set that gives a port all that it is to have, except for its state, its MTU and its VLs.
func (s *subnet) settings(at *port) portInfo {
	info, st := at.info.unchanged(), at.station
	if info.stopEnforcing(); at == st.own() {
		info.setAddress(s.prefix, st.lid, s.local.lid)
	}
	if !at.rises(ib.Initializing) {
		return info
	}
	info.setErrorThresholds()
	if st.isSwitch() && at.peer != nil {
		if at.peer.station.isSwitch() {
			info.setPatience(aSecond)
		} else { // so that a host that is stuck is given up before the switches behind it are
			info.setPatience(aQuarter)
		}
	}
	return info
}

// armPorts gives each station its address, and arms each new link.
func (p *pass) armPorts(s *subnet) {
	p.raise(ib.Armed, forEach(portsOf(s.stations), func(at *port) (request, bool) {
		address, rises := at == at.station.own() && !s.addressed(at.station), at.rises(ib.Initializing)
		if !address && !rises && (at.peer == nil || !at.info.enforcesPartitions()) {
			return request{}, false
		}
		info := s.settings(at)
		if rises {
			info.setState(ib.Armed)
		}
		return at.write(info), true
	}))
}

// activatePorts lets traffic in. A port cannot be active before its peer is armed.
func (p *pass) activatePorts(s *subnet) {
	p.raise(ib.Active, forEach(portsOf(s.stations), func(at *port) (request, bool) {
		if !at.rises(ib.Armed) || at.peer != nil && at.peer.info.state() < ib.Armed {
			return request{}, false
		}
		delete(p.resets, at.name())
		info := at.info.unchanged()
		info.setState(ib.Active)
		return at.write(info), true
	}))
}

// raise makes requests that bring ports to a state. If a reply is lost, the port refuses the next try because it has that
// state by then. So a refusal counts only if the port has not.
func (p *pass) raise(to ib.PortState, requests iter.Seq[request]) {
	failures := p.try(requests)
	p.do(forEach(slices.Values(failures), func(f failure) (request, bool) {
		return get(f.to, portInfoID, f.modifier&0xff, f.reply), true
	}))
	for _, f := range failures {
		_, refused := errors.AsType[mad.Status](f.err)
		if asked := (*portInfo)(&f.data).state(); !refused || asked != to || (*portInfo)(f.reply).state() < to {
			p.note(f)
		}
	}
}

// greetStrangers asks hosts to join their multicast groups again, of which only their last manager knew.
func (p *pass) greetStrangers(s *subnet) {
	failures := p.do(forEach(slices.Values(s.stations), func(st *station) (request, bool) {
		if !st.stranger || p.silent[st] || !s.addressed(st) || !st.own().info.can(canReregister) {
			return request{}, false
		}
		info := st.own().info.unchanged()
		info.askToReregister()
		st.stranger = false
		return st.own().write(info), true
	}))
	for _, f := range failures {
		f.to.stranger = true
	}
}
