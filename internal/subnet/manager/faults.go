package manager

import (
	"cmp"
	"fmt"
	"time"
)

// A faultKind is a trap that tells of errors on a link, or of a wrong key.
type faultKind struct {
	label   string // in the metric and the log
	ofALink bool
	// lidAt and portAt are where the notice names the port. With a portAt of 0 it is the port that has that LID.
	lidAt, portAt int
}

var faultKinds = map[uint16]faultKind{
	129: {"link_integrity", true, 12, 14},
	130: {"buffer_overrun", true, 12, 14},
	131: {"flow_control", true, 12, 14},
	256: {"m_key", false, issuerAt, 0},
	257: {"p_key", false, issuerAt, 0},
	258: {"q_key", false, issuerAt, 0},
	259: {"p_key", false, 58, 60}, // at a switch's external port
}

// A fault is what such a trap says. It leaves out the key, which may be a secret.
type fault struct {
	trap, lid uint16
	port      uint8
	senderLID uint16 // of the packet with the wrong key
}

// readFault charges errors on a link to the trap's sender, so that no host can speak for a switch. The local port's own traps
// come from LID 0.
func readFault(n *notice, from uint16) (f fault, ok bool) {
	const senderAt = 12
	kind, ok := faultKinds[n.number()]
	if !ok || !n.generic() {
		return f, false
	}
	f = fault{trap: n.number(), lid: be.Uint16(n[kind.lidAt:])}
	if kind.portAt != 0 {
		f.port = n[kind.portAt]
	}
	if kind.ofALink {
		f.lid = cmp.Or(from, f.lid)
	} else {
		f.senderLID = be.Uint16(n[senderAt:])
	}
	return f, true
}

// faultsToAvoid is how many traps about its link make a port unhealthy, as in OpenSM.
const faultsToAvoid = 10

// A faultLog lets each fault into the log once a minute, and only so many different ones.
type faultLog struct {
	since  time.Time
	logged map[fault]bool
}

const faultsLogged = 20

func (l *faultLog) admits(f fault, now time.Time) bool {
	if now.Sub(l.since) >= time.Minute {
		l.since, l.logged = now, map[fault]bool{}
	}
	if l.logged[f] || len(l.logged) == faultsLogged {
		return false
	}
	l.logged[f] = true
	return true
}

// noteFaults logs faults, and reports whether a link between switches has become unhealthy.
func (m *Manager) noteFaults(s *subnet, faults map[fault]int, now time.Time) (reroute bool) {
	if len(faults) == 0 {
		return false
	}
	byLID := make(map[uint16]*station, len(s.stations))
	for _, st := range s.stations {
		byLID[st.lid] = st
	}
	for f, count := range faults {
		var at *port
		if st := byLID[f.lid]; st != nil && (!st.isSwitch() || int(f.port) < len(st.ports)) {
			at = st.port(f.port)
		}
		if m.faultLog.admits(f, now) {
			m.logFault(f, at)
		}
		for i := 0; at != nil && faultKinds[f.trap].ofALink && i < min(count, faultsToAvoid); i++ {
			if m.unhealthy.count(at.name(), now) {
				m.cfg.Log.Warn("a port is unhealthy; routes avoid its link where they can", "port", at.String(), "until_quiet_for", m.cfg.HoldDown)
				reroute = reroute || at.joinsSwitches()
			}
		}
	}
	return reroute
}

func (m *Manager) logFault(f fault, at *port) {
	kind, where := faultKinds[f.trap], fmt.Sprintf("LID %d, port %d", f.lid, f.port)
	if at != nil {
		where = at.String()
	}
	log := m.cfg.Log.With("kind", kind.label, "trap", f.trap, "port", where)
	if kind.ofALink {
		log.Warn("a link has errors")
	} else {
		log.Warn("a packet has a wrong key", "from_lid", f.senderLID)
	}
}

func (p *port) joinsSwitches() bool {
	return p.peer != nil && p.station.isSwitch() && p.peer.station.isSwitch()
}

// avoidable returns both ends of the unhealthy links between switches, except for those that it takes to reach every switch.
func (s *subnet) avoidable(unhealthy *holdDown) map[*port]bool {
	if len(unhealthy.held) == 0 || len(s.switches) == 0 {
		return nil
	}
	avoid, reached := map[*port]bool{}, map[*station]bool{}
	var reserve []*port
	var visit func(*station)
	visit = func(st *station) {
		reached[st] = true
		for i := range st.ports {
			switch at := &st.ports[i]; {
			case !at.joinsSwitches():
			case unhealthy.holds(at.name()) || unhealthy.holds(at.peer.name()):
				avoid[at], reserve = true, append(reserve, at)
			case !reached[at.peer.station]:
				visit(at.peer.station)
			}
		}
	}
	visit(s.switches[0])
	for len(reserve) > 0 { // which each visit may add to
		at := reserve[0]
		reserve = reserve[1:]
		if !reached[at.peer.station] {
			visit(at.peer.station)
			avoid[at], avoid[at.peer] = false, false
		}
	}
	return avoid
}
