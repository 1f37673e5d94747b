package manager

import (
	"fmt"
	"iter"
	"slices"
	"time"

	"github.com/weft/weft/ib"
)

// A link that has been reset may train again. Its nearer end is read so often, and for so long.
const trainingPause, trainingPatience = 50 * time.Millisecond, 30 * time.Second

// configureLinks gives the ports of new links their MTU and operational VLs, where those differ. As with OpenSM, an
// adapter's link is then reset, so that both ends start with them. A link that is not ready afterwards is cut from s.
func (p *pass) configureLinks(s *subnet) {
	var own, others []*port
	for _, at := range p.setLinks(s, portsOf(s.stations)) {
		switch {
		case at.station.isSwitch() || at.peer == nil || p.resets[at.name()]:
		case at.station == s.local:
			own = append(own, at)
		default:
			others = append(others, at)
		}
	}
	p.resetLinks(s, own, trainingPatience) // first, since every other request takes that link
	if p.resident {
		p.resetLinks(s, others, 0) // a trap or the next sweep finds those that train
	} else {
		p.resetLinks(s, others, trainingPatience)
	}
}

// setLinks returns the ports that have taken a new MTU or new VLs.
func (p *pass) setLinks(s *subnet, ports iter.Seq[*port]) (changed []*port) {
	var written []*port
	var before []linkSettings
	failures := p.do(forEach(ports, func(at *port) (request, bool) {
		if !at.rises(ib.Initializing) {
			return request{}, false
		}
		info := s.settings(at)
		if info.setLink(&at.otherEnd().info); info.link() == at.info.link() {
			return request{}, false
		}
		written, before = append(written, at), append(before, at.info.link())
		return at.write(info), true
	}))
	for i, at := range written {
		if at.info.link() != before[i] {
			changed = append(changed, at)
		}
	}
	s.cutLinks(failedPorts(failures))
	return changed
}

// resetLinks takes the links of adapters down, and reads both ends when they are back.
func (p *pass) resetLinks(s *subnet, adapters []*port, patience time.Duration) {
	adapters = slices.DeleteFunc(adapters, func(at *port) bool { return at.peer == nil })
	p.probe(1, forEach(slices.Values(adapters), func(at *port) (request, bool) { // the reply may go down with the link, and a repeat would reset it again
		p.resets[at.name()] = true
		info := at.info.unchanged()
		info.setState(ib.Down)
		return at.write(info), true
	}))
	var near, ends []*port
	for _, at := range adapters {
		if at.station == s.local {
			near = append(near, at)
		} else {
			near = append(near, at.peer)
		}
	}
	s.cutLinks(p.awaitLinks(near, patience))
	for _, at := range near {
		if at.peer != nil {
			ends = append(ends, at, at.peer)
		}
	}
	s.cutLinks(failedPorts(p.do(reads(slices.Values(ends)))))
	p.setLinks(s, slices.Values(ends)) // for a device that has gone back to its defaults
}

// awaitLinks returns the ports whose links are still down.
func (p *pass) awaitLinks(ports []*port, patience time.Duration) (down []*port) {
	down = slices.Clone(ports)
	for deadline := time.Now().Add(patience); ; {
		p.do(reads(slices.Values(down)))
		down = slices.DeleteFunc(down, func(at *port) bool { return at.info.state() > ib.Down })
		if len(down) == 0 || p.err != nil || !time.Now().Before(deadline) {
			break
		}
		select {
		case <-p.ctx.Done():
		case <-time.After(trainingPause):
		}
	}
	for _, at := range down {
		p.note(fmt.Errorf("%v is still down after a reset for its MTU or VLs", at))
	}
	return down
}

// failedPorts returns those whose PortInfo the failures are about.
func failedPorts(failures []failure) (ports []*port) {
	for _, f := range failures {
		ports = append(ports, f.to.port(uint8(f.modifier)))
	}
	return ports
}

func (s *subnet) cutLinks(ports []*port) {
	for _, at := range ports {
		at.cut()
	}
	if len(ports) > 0 {
		s.reach()
	}
}
