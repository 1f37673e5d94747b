package admin

import (
	"encoding/binary"
	"iter"
	"slices"

	"github.com/weft/weft/ib/mad"
)

var be = binary.BigEndian

// Class is that of the administrator's datagrams.
const Class mad.Class = 0x03

// What the subnet manager's own class has too.
const (
	TrapRepress  mad.Method = 0x07 // a response without the bit
	BadAttribute mad.Status = 0x00c
)

const (
	version uint8 = 2

	getTable    mad.Method = 0x12
	remove      mad.Method = 0x15 // Delete
	responseBit mad.Method = 0x80
)

// The attributes.
const (
	classPortInfo  = 0x01
	nodeRecord     = 0x11
	portInfoRecord = 0x12
	pathRecord     = 0x35
	memberRecord   = 0x38
)

const (
	success         mad.Status = 0
	badVersion      mad.Status = 0x004
	badMethod       mad.Status = 0x008
	noResources     mad.Status = 0x100
	invalidRequest  mad.Status = 0x200
	noRecords       mad.Status = 0x300
	tooManyRecords  mad.Status = 0x400
	invalidGID      mad.Status = 0x500
	needsComponents mad.Status = 0x600
	denied          mad.Status = 0x700
)

// What follows the common header.
const (
	rmppAt       = 24 // version, type, flags, status; then 32 bits each of segment number and payload length
	keyAt        = 36
	recordSizeAt = 44 // in words of 8 bytes
	componentsAt = 48
	headerSize   = 56
)

// maxTable bounds the memory and the time that one request can take.
const maxTable = 32 << 20

// A query is a request that is to be answered.
type query struct {
	mad.Header

	components components // which fields of record count
	record     [mad.Size - headerSize]byte
	from       uint16
	trusted    bool
	maxReply   int
}

// readQuery returns nil for what gets no reply.
func readQuery(b []byte, from uint16, cfg Config) *query {
	h, err := mad.ReadHeader(b)
	if err != nil || len(b) < headerSize || h.Class != Class || h.Method&responseBit != 0 || h.Method == TrapRepress {
		return nil
	}
	key := be.Uint64(b[keyAt:])
	if key != 0 && key != cfg.Key {
		return nil
	}
	q := &query{Header: h, components: components(be.Uint64(b[componentsAt:])), from: from, trusted: key != 0, maxReply: cfg.MaxReply}
	copy(q.record[:], b[headerSize:])
	return q
}

func (q *query) isAboutGroups() bool {
	toGroup := q.Attribute == pathRecord && q.components.has(pathDGID) && pathLayout.gid(q.record[:], pathDGID).isMulticast()
	return q.unsupported() == success && (toGroup || q.Attribute == memberRecord)
}

// unsupported returns success for a version, method and attribute that go together.
func (q *query) unsupported() mad.Status {
	var attributes []uint16
	switch q.Method {
	case mad.Get:
		attributes = []uint16{classPortInfo, nodeRecord, portInfoRecord, pathRecord, memberRecord}
	case getTable:
		attributes = []uint16{nodeRecord, portInfoRecord, pathRecord, memberRecord}
	case mad.Set, remove:
		attributes = []uint16{memberRecord}
	}
	switch {
	case q.Version != version:
		return badVersion
	case attributes == nil:
		return badMethod
	case !slices.Contains(attributes, q.Attribute):
		return BadAttribute
	}
	return success
}

// records yields what a query has found. Each is valid only until the next.
type records = iter.Seq[[]byte]

func none(func([]byte) bool) {}

// refuse returns a reply that has the request's own record.
func (q *query) refuse(status mad.Status) []byte { return q.packet(status, q.record[:]) }

// single returns a reply that has one record.
func (q *query) single(record []byte) []byte {
	b := q.packet(success, record)
	be.PutUint16(b[recordSizeAt:], uint16(len(record)/8))
	return b
}

// packet never gives the key back.
func (q *query) packet(status mad.Status, data []byte) []byte {
	h, b := q.Header, make([]byte, mad.Size)
	h.Method, h.Status = q.Method|responseBit, status
	if q.Method == mad.Set {
		h.Method = mad.Response
	}
	h.Put(b)
	be.PutUint64(b[componentsAt:], uint64(q.components))
	copy(b[headerSize:], data)
	return b
}

// reply answers a Get or a GetTable.
func (q *query) reply(found records, status mad.Status) []byte {
	switch {
	case status != success:
		return q.refuse(status)
	case q.Method == getTable:
		return q.table(found)
	}
	var reply []byte
	for record := range found {
		if reply != nil {
			return q.refuse(tooManyRecords)
		}
		reply = q.single(record)
	}
	if reply == nil {
		return q.refuse(noRecords)
	}
	return reply
}

// table returns a reply that ends with its last record, since its length is all that tells how many there are.
func (q *query) table(found records) []byte {
	const rmppVersion, data, active, first, last = 1, 1, 1, 2, 4
	onePacket, room := q.maxReply <= mad.Size, min(max(q.maxReply, mad.Size), maxTable)
	b := q.packet(success, nil)[:headerSize]
	for record := range found {
		if len(b)+len(record) > room {
			if onePacket {
				break
			}
			return q.refuse(noResources)
		}
		b = append(b, record...)
		be.PutUint16(b[recordSizeAt:], uint16(len(record)/8))
	}
	copy(b[rmppAt:], []byte{rmppVersion, data, active})
	if onePacket {
		const responseTime = 14 << 3
		b[rmppAt+2] |= responseTime | first | last
		be.PutUint32(b[rmppAt+4:], 1)
		be.PutUint32(b[rmppAt+8:], uint32(len(b)-keyAt))
	}
	return b
}
