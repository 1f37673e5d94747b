package manager

import (
	"slices"

	"github.com/weft/weft/ib/mad"
)

// A rival is another manager that has answered.
type rival struct {
	managerInfo
	at *station
}

// rivals asks every other port that has a manager. One that does not answer is taken for dead.
func (p *pass) rivals(s *subnet) []rival {
	return p.poll(slices.DeleteFunc(slices.Clone(s.found), func(st *station) bool {
		return st == s.local || !st.own().info.can(isManager)
	}))
}

func (p *pass) poll(stations []*station) (rivals []rival) {
	for _, st := range stations {
		if info, ok := p.askManager(mad.ByRoute(st.route), mad.Get, 0); ok && info.guid == st.guid {
			rivals = append(rivals, rival{info, st})
		}
	}
	return rivals
}

// masterOf asks the manager that has configured a port, if that is another, and reports whether it still is the master.
func (p *pass) masterOf(port *portInfo) (info managerInfo, alive bool) {
	if lid := port.managerLID(); lid != 0 && lid != port.lid() {
		info, alive = p.askManager(mad.ByLID(lid), mad.Get, 0)
	}
	return info, alive && info.state == master
}

// askManager shows this manager's SMInfo, key and all, only with a Set.
func (p *pass) askManager(at mad.Address, method mad.Method, command uint32) (managerInfo, bool) {
	return p.askManagerAs(p.self.get().state, at, method, command)
}

func (p *pass) askManagerAs(s state, at mad.Address, method mad.Method, command uint32) (managerInfo, bool) {
	var reply block
	r := request{attribute: managerInfoID, reply: reply[:]}
	if self := p.self.get(); method == mad.Set {
		self.state = s
		r.data = self.block()
	}
	calls := []mad.Call{{To: at, Method: method, Attribute: &r, Modifier: command}}
	if p.err == nil {
		p.err = p.client.Do(p.ctx, calls)
	}
	return readManagerInfo(reply[:]), p.err == nil && calls[0].Err == nil
}

// best returns the highest of the rivals for which f holds, or nil.
func best(rivals []rival, f func(rival) bool) (found *rival) {
	for i, r := range rivals {
		if f(r) && (found == nil || r.outranks(found.managerInfo)) {
			found = &rivals[i]
		}
	}
	return found
}

func isMaster(r rival) bool { return r.state == master }

// nudge has a master read this manager's SMInfo again.
func (p *pass) nudge(s *subnet, to *rival) {
	lid := to.at.own().info.lid()
	if lid == 0 {
		return
	}
	d, err := p.pool.Get(p.port, mad.ByLID(lid), mad.Size)
	if err != nil {
		return
	}
	n := priorityNotice(s.local.nodeInfo.kind(), &s.local.own().info)
	copy(d.Bytes()[dataAt:], n[:])
	p.turnAround(d, mad.Header{Class: mad.SubnetManagement, Version: 1, Method: trap, Attribute: uint16(noticeID)})
	_ = p.pool.Put(d) // it was lent just now
}
