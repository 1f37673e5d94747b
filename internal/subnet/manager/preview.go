package manager

import (
	"bufio"
	"context"
	"fmt"
	"io"

	"github.com/weft/weft/ib"
)

// Preview says what bringing the fabric up would change. It does not mark the port, and writes nothing.
func (m *Manager) Preview(ctx context.Context, w io.Writer) error {
	p := m.newPass(ctx)
	p.dry = true
	s, err := p.survey(nil)
	if err != nil {
		return err
	}
	p.admit(s)
	leader := best(p.rivals(s), isMaster)
	if err := m.refuse(p.objections, true); err != nil {
		return err
	}
	if leader != nil {
		p.learnBroadcast()
	}
	erasures := s.erasures()
	broadcast, warnings := m.chooseBroadcast(s)
	if err := p.converge(s); err != nil {
		return err
	}
	out := bufio.NewWriter(w) // which keeps the first error
	say := func(format string, args ...any) { _, _ = fmt.Fprintf(out, format+"\n", args...) }
	fresh, moved, links := 0, 0, 0
	for _, st := range s.stations {
		if has := st.own().info.lid(); has == 0 {
			fresh++
		} else if has != st.lid {
			moved++
			say("LID %d would become %d at %v", has, st.lid, st)
		}
	}
	for at := range portsOf(s.stations) {
		if at.peer != nil && min(at.info.state(), at.peer.info.state()) < ib.Active {
			links++
		}
	}
	for _, err := range append(p.reasons(), p.setbacks...) {
		say("%v", err)
	}
	for _, line := range erasures {
		say("would erase %s", line)
	}
	for _, line := range s.extensionsOn() {
		say("would leave on, but not manage, %s", line)
	}
	say("%d switches and %d hosts; %s routing, checked for reachability and credit loops", len(s.switches), s.hosts(), s.routes.Method)
	say("the busiest link: %d routes between hosts, and %d if they were even", s.routes.Busiest, s.routes.Even)
	if s.routes.Imbalance() > mostImbalance {
		say(unevenRoutes)
	}
	say("LIDs: %d to give, %d to change, %d to keep", fresh, moved, len(s.stations)-fresh-moved)
	say("links to activate: %d", links/2)
	say("blocks to write: %d of forwarding tables, %d of partition keys", p.written[unicastBlockID], p.written[partitionKeysID])
	say("IPoIB's broadcast group: %v, based on %s", broadcast, m.broadcast.source)
	for _, warning := range warnings {
		say("IPoIB's broadcast group %s", warning)
	}
	if leader != nil {
		say("The master is %v, with priority %d. Nothing would be written while it stays the master.", leader.at, leader.priority)
	}
	return out.Flush()
}
