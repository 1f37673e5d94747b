package main

import (
	"fmt"
	"sync"
	"testing"

	"github.com/weft/weft/ib"
	"github.com/weft/weft/ib/mad"
	"github.com/weft/weft/internal/subnet/ibsim"
	. "github.com/weft/weft/internal/testenv"
)

// A strictLink is the link of an adapter whose ends can do an MTU of 4096, and start with 2048 and one VL. The simulator's
// ports ignore the MTU, and never train.
type strictLink struct {
	ends     map[string]*strictPort // by place
	training int                    // for how many reads the link is down after a reset
	forgets  bool                   // whether a reset brings back the first settings
	refuses  bool                   // whether the adapter refuses new ones
	drops    bool                   // whether the reply to a reset is lost

	downFor int
	resetBy uint32 // the transaction of the last reset
}

type strictPort struct {
	mtu, vls byte
	pending  [2]byte
	sets     []string
}

// placeOf returns the directed route of a datagram, as smpquery takes it, and the number of the port.
func placeOf(h *mad.Header, attribute []byte) string {
	place := "0"
	for _, port := range attribute[:128][65:] {
		if port != 0 {
			place += fmt.Sprint(",", port)
		}
	}
	return fmt.Sprint(place, " ", uint8(h.Modifier))
}

func (l *strictLink) edit(h *mad.Header, info []byte) {
	const stateAt, mtuAt, largestMTUAt, vlsAt, invalid = 32, 36, 41, 43, 0x1c
	p := l.ends[placeOf(h, info)]
	if h.Attribute != portInfoID || p == nil {
		return
	}
	state, mtu, vls := ib.PortState(info[stateAt]&15), info[mtuAt]>>4, info[vlsAt]>>4
	switch h.Method {
	case mad.Set:
		if p.pending = [2]byte{mtu, vls}; p.pending != [2]byte{p.mtu, p.vls} {
			p.sets = append(p.sets, fmt.Sprintf("mtu=%d,vls=%d,state=%d", mtu, vls, state))
		} else {
			p.sets, p.pending = append(p.sets, state.String()), [2]byte{}
		}
		if state == ib.Down {
			l.resetBy = uint32(h.Transaction)
			l.reset()
		}
	case mad.Response:
		if l.drops && l.resetBy == uint32(h.Transaction) {
			h.Transaction = 0
		}
		if p.pending != [2]byte{} && l.refuses {
			h.Status = invalid
		} else if p.pending != [2]byte{} {
			p.mtu, p.vls = p.pending[0], p.pending[1]
		}
		p.pending = [2]byte{}
		info[mtuAt], info[vlsAt], info[largestMTUAt] = p.mtu<<4|info[mtuAt]&15, p.vls<<4|info[vlsAt]&15, 5
		if l.downFor > 0 {
			l.downFor--
			info[stateAt] = info[stateAt]&^15 | byte(ib.Down)
		}
	}
}

func (l *strictLink) reset() {
	l.downFor = l.training
	for _, p := range l.ends {
		if l.forgets {
			p.mtu, p.vls = 4, 1
		}
	}
}

func TestMTUAndVLsAreSetApartFromTheState(t *testing.T) {
	const (
		h1, h1sLeaf, h0, h0sLeaf = "0,1,2 1", "0,1 2", "0 1", "0,1 1"
		settings, up             = "mtu=5,vls=4,state=0 ", "armed active"
	)
	for name, c := range map[string]struct {
		link                    strictLink
		adapter, leaf           string
		resident                bool
		adapterSets, switchSets string
	}{
		"at once":          {strictLink{}, h1, h1sLeaf, false, settings + "down " + up, settings + up},
		"no reply":         {strictLink{drops: true}, h1, h1sLeaf, false, settings + "down " + up, settings + up},
		"it trains":        {strictLink{training: 3}, h1, h1sLeaf, false, settings + "down " + up, settings + up},
		"the local link":   {strictLink{training: 3}, h0, h0sLeaf, false, settings + "down " + up, settings + up},
		"it forgets":       {strictLink{forgets: true}, h1, h1sLeaf, false, settings + "down " + settings + up, settings + settings + up},
		"both, much later": {strictLink{forgets: true, training: 2}, h1, h1sLeaf, true, settings + "down " + settings + up, settings + settings + up},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFabric(t, ibsim.TwoLevels(4))
			adapter, leaf := &strictPort{mtu: 4, vls: 1}, &strictPort{mtu: 4, vls: 1}
			c.link.ends = map[string]*strictPort{c.adapter: adapter, c.leaf: leaf}
			if c.resident {
				stop := sync.OnceFunc(f.stayOnHardware(onlyTraps, c.link.edit))
				defer stop()
				Eventually(t, "all links are up", func() bool { return f.activeLinks() == f.plan.Links })
				stop()
			} else {
				Must(f.onHardware(Context(t), "--write --once", c.link.edit))
				Equal(t, "active links", f.activeLinks(), f.plan.Links)
			}
			Equal(t, "the adapter's Sets", fmt.Sprint(adapter.sets), "["+c.adapterSets+"]")
			Equal(t, "the switch's Sets", fmt.Sprint(leaf.sets), "["+c.switchSets+"]")
		})
	}
	t.Run("it refuses", func(t *testing.T) {
		f := newFabric(t, ibsim.TwoLevels(4))
		link := strictLink{refuses: true, ends: map[string]*strictPort{h1: {mtu: 4, vls: 1}}}
		_, err := f.onHardware(Context(t), "--write --once", link.edit)
		ErrorSays(t, err, "not all of the fabric is up", `"H1": writing PortInfo`)
		Equal(t, "active links", f.activeLinks(), f.plan.Links-1)
	})
}

func TestAPortWhoseMTUAndVLsAreRightTakesTwoSets(t *testing.T) {
	f := newFabric(t, ibsim.TwoLevels(4))
	f.sm("--once", 0, fmt.Sprintf("ports_written=%d ", 2*2*f.plan.Links+6)) // and each switch one for its address
}
