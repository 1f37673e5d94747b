package exporter

import (
	"fmt"
	"strconv"
	"time"

	"github.com/weft/weft/ib"
	"github.com/weft/weft/internal/subnet/check"
	"github.com/weft/weft/internal/subnet/render"
)

// seriesOf turns a sweep into series once, for all scrapes until the next.
func seriesOf(f *ib.Fabric, began time.Time, took time.Duration) []series {
	b := builder{norm: check.NormOf(f), names: namesOf(f), seen: map[identity]bool{}}
	b.add(sweepTime, nil, float64(began.UnixMilli())/1e3)
	b.add(sweepDuration, nil, took.Seconds())
	b.add(sweepProblems, nil, float64(len(f.Problems)))
	b.managers(f.Managers)
	for _, n := range f.Nodes {
		b.node(n)
	}
	return b.series
}

type builder struct {
	norm   check.Norm
	names  map[*ib.Node]nodeNames
	series []series
	seen   map[identity]bool
}

// An identity is that of a node, a port or a manager, by the family of its info.
type identity struct {
	family *family
	guid   ib.GUID
	port   int
}

// first reports whether id is new. A series that is there twice would fail the whole scrape.
func (b *builder) first(id identity) bool {
	seen := b.seen[id]
	b.seen[id] = true
	return !seen
}

func (b *builder) add(f *family, l labels, value float64) {
	b.series = append(b.series, series{f, l, value})
}

func (b *builder) info(f *family, values ...string) { b.add(f, f.with(values...), 1) }

func (b *builder) managers(managers []ib.Manager) {
	n := 0.0
	for _, m := range managers {
		if p := m.Port; p != nil {
			if !b.first(identity{managerInfo, p.Node.GUID, p.Number}) {
				continue
			}
			b.info(managerInfo, p.Node.GUID.String(), strconv.Itoa(p.Number),
				strconv.FormatBool(m.Master), strconv.Itoa(int(m.Priority)))
		}
		n += oneIf(m.Master)
	}
	b.add(masters, nil, n)
}

func (b *builder) node(n *ib.Node) {
	if !b.first(identity{nodeInfo, n.GUID, 0}) {
		return
	}
	guid, description, names := n.GUID.String(), render.Text(n.Description), b.names[n]
	b.info(nodeInfo, guid, description, n.Type.String(), n.SystemGUID.String(),
		fmt.Sprintf("0x%06x", n.VendorID), fmt.Sprintf("0x%04x", n.DeviceID))
	b.info(nodeNameInfo, guid, names.name, names.host, names.role)
	for _, p := range n.Ports {
		if b.first(identity{portInfo, n.GUID, p.Number}) {
			b.port(p, guid, description)
		}
	}
}

func (b *builder) port(p *ib.Port, guid, description string) {
	number := strconv.Itoa(p.Number)
	key := state.with(guid, number)
	b.add(state, key, float64(p.State))
	b.add(physical, key, float64(p.Physical))
	if p.Peer == nil && p.State <= ib.Down && p.Physical != ib.LinkUp {
		return
	}
	var peerGUID, peerPort, peerDescription string
	var peer nodeNames
	if q := p.Peer; q != nil {
		peerGUID, peerPort, peerDescription = q.Node.GUID.String(), strconv.Itoa(q.Number), render.Text(q.Node.Description)
		peer = b.names[q.Node]
	}
	b.info(portInfo, guid, number, description, p.GUID.String(), strconv.Itoa(int(p.LID)), p.Width.String(), p.Speed.String(),
		peerGUID, peerPort, peerDescription)
	own := b.names[p.Node]
	b.info(portNameInfo, guid, number, own.name, own.host, own.role, peer.name, peerPort, peer.role)
	b.link(p, key)
	for _, c := range b.readings(p.Counters, key) {
		b.info(saturationInfo, guid, number, c.String())
	}
}

func (b *builder) link(p *ib.Port, key labels) {
	if gbps := p.Gbps(); gbps > 0 && p.Number != 0 && p.State != ib.Down { // a switch's port 0 has no link
		b.add(rate, key, gbps*1e9/8)
	}
	if low, known := b.norm.Degraded(p); known {
		b.add(degraded, key, oneIf(low))
	}
}

// readings adds the counters of a port, and returns those that are saturated.
func (b *builder) readings(readings []ib.Reading, key labels) (stopped []ib.Counter) {
	if len(readings) == 0 {
		return nil
	}
	var seen [len(counters)]bool
	for _, r := range readings {
		if int(r.Counter) >= len(counters) || seen[r.Counter] {
			continue
		}
		seen[r.Counter] = true
		b.add(counters[r.Counter], key, float64(r.Value))
		if r.Saturated {
			stopped = append(stopped, r.Counter)
		}
	}
	b.add(saturated, key, oneIf(stopped != nil))
	return stopped
}
