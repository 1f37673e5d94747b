package admin

// A NodeRecord is a LID, a NodeInfo and a description.
var nodeLayout = layoutOf(
	16, 16, // LID, reserved
	8, 8, 8, 8, // base version, class version, type, ports
	64, 64, 64, // system, node and port GUIDs
	16, 16, 32, 8, 24, // partitions, device, revision, local port, vendor
	512, // description
)

const (
	nodeLID      field = 0
	nodeReserved field = 1
)

func (d *directory) nodes(q *query) records {
	stations := d.candidates(q, nodeLayout, nodeLID)
	want := nodeLayout.pattern(q.record[:], q.components&^setOf(nodeReserved))
	return func(yield func([]byte) bool) {
		record := nodeLayout.blank()
		for _, s := range stations {
			clear(record)
			be.PutUint16(record, s.LID)
			copy(record[4:], s.NodeInfo[:])
			copy(record[44:108], s.Description)
			if want.matches(record) && !yield(record) {
				return
			}
		}
	}
}

// A PortInfoRecord is a LID, a port's number and its PortInfo.
var portLayout = layoutOf(
	16, 8, 8, // LID, number, options
	64, 64, 16, 16, 32, // M_Key, GID prefix, LID, manager's LID, capabilities
	16, 16, 8, // diagnostic code, M_Key lease, local port
	8, 8, 8, 4, // widths enabled, supported and active, speeds supported
	4, 4, 4, 2, 3, 3, // state, physical state, state when down, M_Key protection, reserved, LMC
	4, 4, 4, 4, // speeds active and enabled, neighbour's MTU, manager's SL
	4, 4, 8, 8, 8, 4, 4, // VLs, init type, VL high limit, arbitration high and low, init reply, MTU capacity
	3, 5, 4, 1, 1, 1, 1, // VL stall count, head of queue life, operational VLs, partition and raw filters in and out
	16, 16, 16, 8, // violations of M_Key, P_Key and Q_Key, GUIDs
	1, 2, 5, 3, 5, // reregister, reserved, subnet timeout, reserved, response time
	4, 4, 16, 8, 24, // physical and overrun thresholds, credit hint, reserved, round trip
	16, 4, 4, 3, 5, // more capabilities, extended speeds active and supported, reserved, enabled
)

const (
	portLID           field = 0
	portMKey          field = 3
	portCapabilities  field = 7
	portCapabilities2 field = 53

	// bySubset in the modifier asks for ports that have at least the capabilities given.
	bySubset = 1 << 31
)

// portIgnored is the options and the reserved fields.
var portIgnored = setOf(2, 19, 44, 46, 51, 56)

func (d *directory) ports(q *query) records {
	stations := d.candidates(q, portLayout, portLID)
	want := portLayout.pattern(q.record[:], q.components&^portIgnored)
	for _, f := range []field{portCapabilities, portCapabilities2} {
		if q.Modifier&bySubset != 0 && q.components.has(f) {
			portLayout.set(want.mask, f, portLayout.get(want.want, f))
		}
	}
	return func(yield func([]byte) bool) {
		record := portLayout.blank()
		for _, s := range stations {
			for i := range s.Ports {
				be.PutUint16(record, s.LID)
				record[2] = s.Ports[i].Number
				copy(record[4:], s.Ports[i].Info[:])
				portLayout.set(record, portMKey, 0) // before matching, or the key could be guessed
				if want.matches(record) && !yield(record) {
					return
				}
			}
		}
	}
}
