package manager

import (
	"bytes"
	"slices"
	"time"

	"github.com/weft/weft/ib"
)

// work is what a change in the fabric calls for, besides routing around lost links. A greater one covers a lesser.
type work int

const (
	needsNothing work = iota
	needsPublishing
	needsSweep
	needsElection
)

// watch reads what the news is about, or all switches. It cuts the links that are lost from s.
func (p *pass) watch(s *subnet, n news, all bool) work {
	switches := slices.DeleteFunc(s.byLID(n.switches), func(st *station) bool { return !st.isSwitch() })
	w := p.lookAtPorts(s, s.byLID(n.ports))
	if !all && len(switches) > 0 {
		seen, answered := p.lookOutward(s, switches)
		w, all = max(w, seen), !answered // its route may lead through another link that is lost
	}
	if all {
		clear(p.silent)
		w = max(w, p.lookAtPorts(s, []*station{s.local}))
		seen, answered := p.lookOutward(s, s.switches)
		if w = max(w, seen); !answered {
			w = max(w, needsSweep)
		}
	}
	return w
}

// lookOutward takes the nearest switches first, so that none is asked through a link that a nearer one shows to be lost.
func (p *pass) lookOutward(s *subnet, switches []*station) (w work, answered bool) {
	left := slices.Clone(switches)
	for len(left) > 0 && p.err == nil {
		nearest := slices.MinFunc(left, func(a, b *station) int { return a.route.Hops() - b.route.Hops() }).route.Hops()
		var ring []*station
		left = slices.DeleteFunc(left, func(st *station) bool {
			if st.route.Hops() == nearest {
				ring = append(ring, st)
			}
			return st.route.Hops() == nearest
		})
		lost := p.linksLost
		seen, ok := p.lookAtSwitches(s, ring)
		if w = max(w, seen); p.linksLost > lost {
			s.reach()
			left = slices.DeleteFunc(left, func(st *station) bool { return st.leftOut })
		}
		if !ok {
			return w, false
		}
	}
	return w, true
}

// lookAtSwitches clears a switch's bit for changes before it reads the ports, so that no change goes unseen.
func (p *pass) lookAtSwitches(s *subnet, switches []*station) (w work, answered bool) {
	infos := make(map[*station]*switchInfo, len(switches))
	failures := p.try(forEach(slices.Values(switches), func(st *station) (request, bool) {
		infos[st] = new(switchInfo)
		return get(st, switchInfoID, 0, infos[st][:]), true
	}))
	for _, f := range failures {
		delete(infos, f.to)
	}
	changed := slices.DeleteFunc(slices.Clone(switches), func(st *station) bool { return infos[st] == nil || !infos[st].changed() })
	for st, info := range infos {
		if info.top() != st.switchInfo.top() { // it has been reset, or written to by another
			w = needsSweep
		}
	}
	failures = append(failures, p.try(forEach(slices.Values(changed), func(st *station) (request, bool) {
		return set(st, switchInfoID, 0, *infos[st], nil), true
	}))...)
	before := make([][]port, len(changed))
	for i, st := range changed {
		before[i] = slices.Clone(st.ports)
	}
	failures = append(failures, p.try(reads(portsOf(changed)))...)
	for i, st := range changed {
		w = max(w, p.compare(s, st, before[i]))
	}
	if len(changed) > 0 && len(failures) > 0 { // a bit may have been cleared for ports that were not read
		w = max(w, needsSweep)
	}
	return w, len(failures) == 0
}

// compare acts on what has become of the ports of a switch that says that one has changed.
func (p *pass) compare(s *subnet, st *station, before []port) (w work) {
	explained := false
	for i := 1; i < len(st.ports); i++ {
		at := &st.ports[i]
		was, is := before[i].info.state(), at.info.state()
		if explained = explained || was != is; is < was {
			p.lose(s, at)
		}
		if is != was && is > ib.Down && !p.flaps.holds(at.name()) {
			w = needsSweep
		}
	}
	for i := 1; i < len(st.ports) && !explained; i++ { // so a link that is not in use may have gone down, and come back
		if at := &st.ports[i]; p.flaps.holds(at.name()) {
			p.flaps.count(at.name(), time.Now())
		} else if at.peer == nil && at.info.state() > ib.Down {
			w = needsSweep
		}
	}
	if !s.addressed(st) {
		w = needsSweep
	}
	return w
}

func (p *pass) lose(s *subnet, at *port) {
	if at != s.local.own().peer && p.flaps.count(at.name(), time.Now()) { // without its own link the manager could do nothing
		p.cfg.Log.Warn("holding down a link that flaps", "port", at.String(), "until_quiet_for", p.cfg.HoldDown)
	}
	if at.peer != nil {
		p.cfg.Log.Info("a link is down", "from", at.String(), "to", at.peer.String())
		p.linksLost++
		at.cut()
	}
}

// lookAtPorts reads the own ports and the descriptions of stations.
func (p *pass) lookAtPorts(s *subnet, stations []*station) (w work) {
	for _, st := range stations {
		var description block
		before := st.own().info
		failures := p.try(slices.Values([]request{st.own().read(), get(st, descriptionID, 0, description[:])}))
		text, _, _ := bytes.Cut(description[:], []byte{0})
		switch info := &st.own().info; {
		case st == s.local && info.managerLID() != before.managerLID():
			return needsElection
		case len(failures) > 0 || info.state() != before.state() || !s.addressed(st):
			w = needsSweep
		case *info != before || string(text) != st.description:
			w, st.description = max(w, needsPublishing), string(text)
		}
	}
	return w
}
