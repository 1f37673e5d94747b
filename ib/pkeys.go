package ib

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"

	"github.com/weft/weft/ib/mad"
)

var errPKeys = errors.New("its P_Keys")

// ReadPKeys sets the PKeys of the ports of f, which was discovered with c. It needs no subnet manager. Of a switch it reads
// port 0, and the ports with a cable if the switch can enforce partitions.
//
// A port that cannot be read is left with none. The others are still read, the error wraps [ErrIncomplete], and f.Problems
// has the reasons, in the place of those from an earlier call.
func ReadPKeys(ctx context.Context, c *mad.Client, f *Fabric) error {
	if f.Local == nil || !f.Local.discovered {
		return errors.New("ib: P_Keys can be read only in a fabric that was discovered")
	}
	f.Problems = slices.DeleteFunc(slices.Clone(f.Problems), func(p Problem) bool { return errors.Is(p.Err, errPKeys) })
	before := len(f.Problems)
	var agents []*Port
	for p := range f.Ports() {
		p.PKeys = nil
		if p == within(p)[0] {
			agents = append(agents, p)
		}
	}
	for some := range slices.Chunk(agents, nodesAtOnce) {
		tables, err := f.findPKeyTables(ctx, c, some)
		if err == nil {
			err = f.readPKeyTables(ctx, c, tables)
		}
		if err != nil {
			return err
		}
	}
	if failed := f.Problems[before:]; len(failed) > 0 {
		return fmt.Errorf("ib: %w: %v: %w", ErrIncomplete, failed[0].Port, failed[0].Err)
	}
	return nil
}

// words is an attribute of subnet management, as numbers of 16 bits.
type words struct {
	attribute uint16
	data      [32]uint16
}

func (w *words) Kind() (mad.Class, uint16) { return mad.SubnetManagement, w.attribute }
func (w *words) Encode([]byte)             {}
func (w *words) Decode(data []byte)        { _, _ = binary.Decode(data, binary.BigEndian, w.data[:]) } // data is long enough

// The attributes, and the words in them that say how long a table of P_Keys is.
const (
	nodeInfo, partitionCap     = 0x11, 14
	switchInfo, enforcementCap = 0x12, 7
	pKeyBlock                  = 0x16
)

// A pKeyTable is that of one port, while it is read.
type pKeyTable struct {
	port *Port
	size int
	keys []uint16
}

// findPKeyTables asks the agents how long their ports' tables are.
func (f *Fabric) findPKeyTables(ctx context.Context, c *mad.Client, agents []*Port) (tables []*pKeyTable, err error) {
	var calls []mad.Call
	var asked []*Port
	for _, p := range agents {
		calls, asked = append(calls, mad.Call{To: mad.ByRoute(p.route), Attribute: &words{attribute: nodeInfo}}), append(asked, p)
		if p.Node.Type == Switch {
			calls, asked = append(calls, mad.Call{To: mad.ByRoute(p.route), Attribute: &words{attribute: switchInfo}}), append(asked, p)
		}
	}
	if err := c.Do(ctx, calls); err != nil {
		return nil, err
	}
	for i, p := range asked {
		switch reply := calls[i].Attribute.(*words); {
		case calls[i].Err != nil:
			f.note(p, fmt.Errorf("%w: %w", errPKeys, calls[i].Err))
		case reply.attribute == nodeInfo:
			tables = append(tables, &pKeyTable{port: p, size: int(reply.data[partitionCap])})
		default:
			for _, outer := range p.Node.Ports {
				if outer.Peer != nil {
					tables = append(tables, &pKeyTable{port: outer, size: int(reply.data[enforcementCap])})
				}
			}
		}
	}
	return tables, nil
}

// readPKeyTables reads one block of each table in a round, so that a port which fails is not asked for the rest.
func (f *Fabric) readPKeyTables(ctx context.Context, c *mad.Client, tables []*pKeyTable) error {
	for block := uint32(0); ; block++ {
		tables = slices.DeleteFunc(tables, func(t *pKeyTable) bool { return len(t.keys) >= t.size })
		if len(tables) == 0 {
			return nil
		}
		calls := make([]mad.Call, len(tables))
		for i, t := range tables {
			calls[i] = mad.Call{To: mad.ByRoute(t.port.route), Attribute: &words{attribute: pKeyBlock}, Modifier: block}
			if t.port.Node.Type == Switch {
				calls[i].Modifier |= uint32(t.port.Number) << 16
			}
		}
		if err := c.Do(ctx, calls); err != nil {
			return err
		}
		for i, t := range tables {
			if err := calls[i].Err; err != nil {
				f.note(t.port, fmt.Errorf("%w: %w", errPKeys, err))
				t.size = 0
			} else {
				t.add(calls[i].Attribute.(*words).data[:])
			}
		}
	}
}

// add appends a block. After the last it gives the port its keys.
func (t *pKeyTable) add(block []uint16) {
	t.keys = append(t.keys, block...)
	if len(t.keys) < t.size {
		return
	}
	used := t.keys[:t.size]
	for len(used) > 0 && used[len(used)-1]&0x7fff == 0 {
		used = used[:len(used)-1]
	}
	t.port.PKeys = append([]uint16{}, used...)
}
