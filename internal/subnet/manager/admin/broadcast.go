package admin

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/weft/weft/ib/mad"
)

// broadcastGID is that of IPoIB in the default partition. Hosts join that group without saying enough to create it.
var broadcastGID = gid{0xff12401bffff0000, 0xffffffff}

// Broadcast is the settings of IPoIB's broadcast group. Hosts copy them to their interfaces and to their other groups.
type Broadcast struct {
	MTU          int     `json:"mtu"` // in bytes
	Gbps         float64 `json:"gbps"`
	QKey         uint32  `json:"q_key"`
	MLID         uint16  `json:"mlid"`
	SL           uint8   `json:"sl"`
	TrafficClass uint8   `json:"traffic_class"`
	FlowLabel    uint32  `json:"flow_label"`
	HopLimit     uint8   `json:"hop_limit"`
}

// DefaultBroadcast is the same as OpenSM's.
var DefaultBroadcast = Broadcast{MTU: 2048, Gbps: 10, QKey: 0xb1b, MLID: firstMLID}

func (b Broadcast) String() string {
	return fmt.Sprintf("MTU %d, %v Gb/s, Q_Key %#x, SL %d, MLID %#x", b.MTU, b.Gbps, b.QKey, b.SL, b.MLID)
}

// MTUBytes returns the size that a code stands for.
func MTUBytes(code uint8) int { return 128 << code }

func rateGbps(code uint8) float64 { return gbps[code] }

// codeOf returns the code of a value, or an error that lists the values that have one.
func codeOf[T int | float64](s scale, valueOf func(uint8) T, value T, unit string) (uint8, error) {
	var values []string
	for _, code := range s {
		if valueOf(code) == value {
			return code, nil
		}
		values = append(values, fmt.Sprint(valueOf(code)))
	}
	return 0, fmt.Errorf("%v %s is not one of %s", value, unit, strings.Join(values, ", "))
}

// MTUCode returns the code of an MTU in bytes.
func MTUCode(bytes int) (uint8, error) { return codeOf(mtus, MTUBytes, bytes, "bytes") }

// RateCode returns the code of a rate in Gb/s.
func RateCode(rate float64) (uint8, error) { return codeOf(rates, rateGbps, rate, "Gb/s") }

// Check returns an error unless a group can have these settings.
func (b Broadcast) Check() error {
	_, mtuErr := MTUCode(b.MTU)
	_, rateErr := RateCode(b.Gbps)
	switch {
	case b.MLID < firstMLID || b.MLID >= firstMLID+maxGroups:
		return fmt.Errorf("%#x is not a multicast LID", b.MLID)
	case uint64(b.SL) > memberLayout.ones(memberSL) || uint64(b.FlowLabel) > memberLayout.ones(memberFlow):
		return fmt.Errorf("SL %d or flow label %d is too large", b.SL, b.FlowLabel)
	}
	return errors.Join(mtuErr, rateErr)
}

// newGroups returns only the broadcast group, whose settings have been checked.
func newGroups(b Broadcast) groups {
	l, record, slot := memberLayout, memberLayout.blank(), int(b.MLID-firstMLID)
	l.set(record, memberQKey, uint64(b.QKey))
	l.set(record, memberSL, uint64(b.SL))
	l.set(record, memberClass, uint64(b.TrafficClass))
	l.set(record, memberFlow, uint64(b.FlowLabel))
	l.set(record, memberHops, uint64(b.HopLimit))
	mtu, _ := MTUCode(b.MTU)
	rate, _ := RateCode(b.Gbps)
	gs := groups{slots: make([]*group, slot+1), byGID: map[gid]*group{}}
	gs.add(slot, broadcastGID, record, mtu, rate)
	return gs
}

// A BroadcastQuery is the attribute by which a mad.Client asks another administrator for its broadcast group. The client
// knows only version 1 of a class, and data from byte 64 on, so its port has to call CompleteBroadcastQuery.
type BroadcastQuery struct{ record [mad.Size - headerSize]byte }

// Kind implements mad.Attribute.
func (*BroadcastQuery) Kind() (mad.Class, uint16) { return Class, memberRecord }

// Encode implements mad.Attribute.
func (*BroadcastQuery) Encode([]byte) {}

// Decode implements mad.Attribute. The data lacks only the start of the record's MGID.
func (q *BroadcastQuery) Decode(data []byte) { copy(q.record[len(q.record)-len(data):], data) }

// CompleteBroadcastQuery fills in the rest of a datagram of the administrator's class, and leaves any other as it is.
func CompleteBroadcastQuery(datagram []byte) {
	h, err := mad.ReadHeader(datagram)
	if err != nil || h.Class != Class {
		return
	}
	h.Version = version
	h.Put(datagram)
	be.PutUint64(datagram[componentsAt:], uint64(setOf(memberMGID)))
	memberLayout.setGID(datagram[headerSize:], memberMGID, broadcastGID)
}

// Result returns the group in the reply.
func (q *BroadcastQuery) Result() (Broadcast, error) {
	get := func(f field) uint64 { return memberLayout.get(q.record[:], f) }
	rate := uint8(get(memberRate))
	if !slices.Contains(rates, rate) {
		return Broadcast{}, fmt.Errorf("the rate has the unknown code %d", rate)
	}
	b := Broadcast{
		MTU: MTUBytes(uint8(get(memberMTU))), Gbps: gbps[rate], QKey: uint32(get(memberQKey)), MLID: uint16(get(memberMLID)),
		SL: uint8(get(memberSL)), TrafficClass: uint8(get(memberClass)), FlowLabel: uint32(get(memberFlow)), HopLimit: uint8(get(memberHops)),
	}
	return b, b.Check()
}
