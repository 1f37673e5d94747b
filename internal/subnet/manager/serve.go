package manager

import (
	"errors"

	"github.com/weft/weft/ib/mad"
	"github.com/weft/weft/internal/subnet/manager/admin"
)

const (
	trap    mad.Method = 0x05
	invalid mad.Status = 0x1c

	dataAt = 64 // in a datagram of subnet management

	// queriesWaiting is how many the administrator may be behind. A host whose query is dropped asks again.
	queriesWaiting = 4096
)

// serve runs on the client's goroutine, so it hands on whatever could take long.
func (m *Manager) serve(d mad.Datagram) {
	h, err := mad.ReadHeader(d.Bytes())
	switch {
	case err != nil:
	case h.Class == admin.Class:
		m.queueQuery(d)
	case h.Class != mad.SubnetManagement && h.Class != mad.DirectedRoute || len(d.Bytes()) != mad.Size:
	case h.Method == trap:
		m.hearTrap((*notice)(d.Bytes()[dataAt:]), d.Address())
		h.Method = admin.TrapRepress
		m.turnAround(d, h)
	case h.Method == mad.Get || h.Method == mad.Set:
		h.Status, h.Method = m.answerManager(h, d), mad.Response
		m.turnAround(d, h)
	}
}

// turnAround sends a request back as its own reply. If that is lost, the sender asks again.
func (m *Manager) turnAround(d mad.Datagram, h mad.Header) {
	h.Put(d.Bytes())
	_ = m.port.Send(d, 0) // the client hears of the port's end
}

func (m *Manager) hearTrap(n *notice, from mad.Address) {
	switch f, isFault := readFault(n, from.LID); {
	case isFault:
		m.meters.traps.WithLabelValues(faultKinds[f.trap].label).Inc()
		m.inbox.post(func(news *news) { news.addFault(f) })
	case n.generic() && n.number() == linkChanged:
		m.meters.traps.WithLabelValues("link").Inc()
		m.inbox.post(func(news *news) { add(&news.switches, n.issuer()) })
	case n.generic() && n.number() == portChanged:
		m.meters.traps.WithLabelValues("port").Inc()
		m.inbox.post(func(news *news) { add(&news.ports, n.issuer()) })
	default:
		m.meters.traps.WithLabelValues("other").Inc()
	}
	m.cfg.Log.Debug("a trap", "number", n.number(), "generic", n.generic(), "from", from.LID)
}

// answerManager puts this manager's SMInfo in the place of the sender's. It has the key, whoever asks: OpenSM asks without
// showing its own, and overlooks a master whose answer lacks it.
func (m *Manager) answerManager(h mad.Header, d mad.Datagram) (status mad.Status) {
	if attribute(h.Attribute) != managerInfoID {
		return admin.BadAttribute
	}
	data := d.Bytes()[dataAt:]
	if h.Method == mad.Set {
		status = m.obey(h.Modifier, readManagerInfo(data))
	}
	m.self.stir(1)
	*(*block)(data) = m.self.get().block()
	return status
}

func (m *Manager) obey(command uint32, sender managerInfo) mad.Status {
	switch {
	case sender.key != m.cfg.Key || !m.resident:
		return invalid
	case command == acknowledge:
	case command != handOver && command != discover || sender.state != master:
		return invalid
	default:
		m.self.change(func(info *managerInfo) {
			if info.state != master { // which it stays until it has stopped writing
				info.state = discovering
			}
		})
		m.inbox.post(func(n *news) {
			if n.summons = true; command == handOver {
				n.donor = sender.guid
			}
		})
	}
	return 0
}

func (m *Manager) queueQuery(d mad.Datagram) {
	query, err := m.pool.Get(m.port, d.Address(), min(len(d.Bytes()), mad.Size))
	if err != nil {
		return
	}
	copy(query.Bytes(), d.Bytes())
	select {
	case m.queries <- query:
	default:
		m.meters.queries.WithLabelValues("dropped").Inc()
		_ = m.pool.Put(query) // it was lent just now
	}
}

func (m *Manager) answerQueries() {
	for d := range m.queries {
		var err error
		result := "dropped"
		if reply := m.admin.Answer(d.Bytes(), d.Address().LID); reply != nil {
			d.SetBytes(reply)
			if err, result = m.port.Send(d, 0), "answered"; be.Uint16(reply[4:]) != 0 {
				result = "refused"
			}
		}
		m.meters.queries.WithLabelValues(result).Inc()
		if err := errors.Join(err, m.pool.Put(d)); err != nil {
			m.cfg.Log.Debug("the administrator's reply was not sent", "err", err)
		}
	}
}
