package manager

import (
	"errors"
	"slices"

	"github.com/weft/weft/ib/mad"
)

// An extension is a feature that only NVIDIA's manager configures, and that a bit of an attribute shows to be on.
type extension struct {
	name      string
	attribute attribute
	at        int // the byte that has the bit
	bit       byte
	mayHave   func(*station) bool
}

const mellanox = 0x0002c9

var extensions = []extension{
	{"virtualization (virtual ports)", virtualizationInfoID, 4, 0x80, func(st *station) bool { return !st.isSwitch() && st.own().info.canVirtualize() }},
	{"adaptive routing", adaptiveRoutingInfoID, 3, 0x01, func(st *station) bool { return st.isSwitch() && st.nodeInfo.vendor() == mellanox }},
}

// These bound the time lost on devices that drop a request for an attribute that they lack, as the simulator's do.
const probeTries, mostUnanswered = 3, 16

// detect marks the stations at which e is on. One that refuses the attribute does not have it.
func (p *pass) detect(e extension, stations []*station) {
	candidates := slices.DeleteFunc(slices.Clone(stations), func(st *station) bool { return st.leftOut || !e.mayHave(st) })
	answered, unanswered := 0, 0
	for batch := range slices.Chunk(candidates, mostUnanswered) {
		replies := make([]block, len(batch))
		failures := p.probe(probeTries, forBlocks(batch, 1, func(i, _ int) (request, bool) { return get(batch[i], e.attribute, 0, replies[i][:]), true }))
		for i, st := range batch {
			if replies[i][e.at]&e.bit != 0 {
				st.extension = e.name
			}
		}
		lost := len(slices.DeleteFunc(failures, func(f failure) bool { return !errors.Is(f.err, mad.ErrNoReply) }))
		answered, unanswered = answered+len(batch)-lost, unanswered+lost
		if unanswered >= mostUnanswered {
			break
		}
	}
	if answered < len(candidates) {
		p.cfg.Log.Info("devices do not say whether a feature is on; taking it to be off", "feature", e.name, "devices", len(candidates)-answered)
	}
}
