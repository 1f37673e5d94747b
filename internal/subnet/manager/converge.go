package manager

import (
	"github.com/weft/weft/internal/subnet/manager/admin"
)

// converge makes the fabric what s says it is to be. The order matters: no link is active before there are routes for
// it, and no host is active or is asked to register before the administrator knows it.
func (p *pass) converge(s *subnet) error {
	s.choosePrefix()
	p.configureLinks(s)
	if err := s.route(p.unhealthy); err != nil {
		return err
	}
	p.writeKeys(s)
	p.armPorts(s)
	p.readTables(s)
	p.writeTables(s)
	p.setSwitches(s, 0)
	p.publish(s)
	p.activatePorts(s)
	p.plantTrees(s)
	if p.resident {
		p.greetStrangers(s)
	}
	return p.err
}

func (p *pass) plantTrees(s *subnet) {
	p.setSwitches(s, p.writeTrees(s, p.admin.Groups()))
}

func (p *pass) publish(s *subnet) {
	if !p.resident {
		return
	}
	stations, tables := make([]admin.Station, len(s.stations)), s.routes.Tables
	for i, st := range s.stations {
		entry := &stations[i]
		*entry = admin.Station{LID: st.lid, NodeInfo: st.nodeInfo, Description: st.description, Switch: st.isSwitch(), Ports: make([]admin.Port, len(st.ports))}
		if st.isSwitch() {
			entry.Table, tables = tables[0], tables[1:]
		}
		for j := range st.ports {
			at := &st.ports[j]
			if entry.Ports[j] = (admin.Port{Number: at.number, Info: at.info, Gbps: at.gbps}); at.peer != nil {
				entry.Ports[j].PeerLID = at.peer.station.lid
			}
		}
	}
	p.admin.Publish(stations, s.multicastRoom())
}
