package admin

import (
	"encoding/hex"
	"slices"
	"strings"
	"testing"

	"github.com/weft/weft/ib/mad"
	. "github.com/weft/weft/internal/testenv"
)

// The tests spell out offsets, codes and masks, so that they check the layouts instead of sharing them.
const (
	get, set, table, del = 0x01, 0x02, 0x12, 0x15

	key    = 0x5eed
	prefix = 0xfec0000000000007
	big    = 1 << 30
)

func guidOf(lid uint16) uint64 { return 0x0002c90300000000 | uint64(lid) }

func gidOf(lid uint16) []byte { return be.AppendUint64(be.AppendUint64(nil, prefix), guidOf(lid)) }

func port(number, mtu uint8, gbps float64, peer uint16) Port {
	p := Port{Number: number, Gbps: gbps, PeerLID: peer}
	copy(p.Info[:], "m_key!!!")
	be.PutUint64(p.Info[8:], prefix)
	p.Info[36], p.Info[41] = mtu<<4, 5
	return p
}

func station(lid uint16, name string, table []uint8, ports ...Port) Station {
	s := Station{LID: lid, Description: name, Switch: table != nil, Ports: ports, Table: table}
	if s.NodeInfo[2] = 1; s.Switch {
		s.NodeInfo[2] = 2
	}
	be.PutUint64(s.NodeInfo[20:], guidOf(lid))
	return s
}

// subnet has hosts 1 and 2 on switch 5, and hosts 3 and 4 on switch 6. Traffic from 5 to 6 takes a cable of 100 Gb/s and MTU
// 2048, and that from 6 to 5 one of 56 Gb/s and MTU 4096. Host 4 has 5 Gb/s and MTU 1024.
func subnet() []Station {
	return []Station{
		station(6, "right", []uint8{255, 4, 4, 1, 2, 4, 0},
			port(0, 1, 0, 0), port(1, 5, 200, 3), port(2, 3, 5, 4), port(3, 4, 100, 5), port(4, 5, 56, 5)),
		station(5, "left", []uint8{255, 1, 2, 3, 3, 0, 3},
			port(0, 1, 0, 0), port(1, 5, 200, 1), port(2, 5, 200, 2), port(3, 4, 100, 6), port(4, 5, 56, 6)),
		station(1, "one", nil, port(1, 5, 200, 5)),
		station(2, "two", nil, port(2, 5, 200, 5)),
		station(3, "three", nil, port(1, 5, 200, 6)),
		station(4, "four", nil, port(1, 3, 5, 6)),
	}
}

func serve(maxReply int, stations []Station) *Service {
	s := New(Config{Key: key, MaxReply: maxReply})
	s.Publish(stations, 4)
	return s
}

type request []byte

func ask(method byte, attribute uint16) request {
	r := make(request, 256)
	copy(r, []byte{1, 3, 2, method})
	copy(r[8:], "transact")
	be.PutUint16(r[16:], attribute)
	return r
}

// with returns a copy that has more bits in its component mask, and bytes at an offset of its record.
func (r request) with(mask uint64, at int, bytes ...byte) request {
	r = slices.Clone(r)
	be.PutUint64(r[48:], be.Uint64(r[48:])|mask)
	copy(r[56+at:], bytes)
	return r
}

// header returns a copy that has other bytes at an offset of the datagram.
func (r request) header(at int, bytes ...byte) request { return r.with(0, at-56, bytes...) }

func (r request) trusted() request { return r.header(42, key>>8, key&0xff) }

// send checks the status of the reply and what all replies have in common, and returns the records.
func send(t *testing.T, s *Service, from uint16, r request, status mad.Status) [][]byte {
	t.Helper()
	reply := s.Answer(r, from)
	h, err := mad.ReadHeader(reply)
	NoError(t, err)
	Equal(t, "status", h.Status, status)
	Equal(t, "transaction", string(reply[8:16]), "transact")
	Equal(t, "attribute", h.Attribute, be.Uint16(r[16:]))
	Equal(t, "method", h.Method, map[byte]mad.Method{get: 0x81, set: 0x81, table: 0x92, del: 0x95, 0x14: 0x94}[r[3]])
	Equal(t, "key", be.Uint64(reply[36:]), 0)
	size, data := 8*int(be.Uint16(reply[44:])), reply[56:]
	if r[3] != table || status != 0 {
		Equal(t, "length", len(reply), 256)
		Equal(t, "RMPP header", [12]byte(reply[24:]), [12]byte{})
		data = data[:size]
	}
	if len(data) == 0 {
		return nil
	}
	Equal(t, "bytes after the last record", len(data)%size, 0)
	return slices.Collect(slices.Chunk(data, size))
}

// column returns the same bytes of each record, in hexadecimal.
func column(records [][]byte, from, to int) string {
	var cells []string
	for _, r := range records {
		cells = append(cells, hex.EncodeToString(r[from:to]))
	}
	return strings.Join(cells, " ")
}
