package main

import (
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/weft/weft/ib/mad"
	"github.com/weft/weft/internal/subnet/ibsim"
	"github.com/weft/weft/internal/subnet/manager"
	. "github.com/weft/weft/internal/testenv"
)

const (
	switchInfoID  = 0x12
	portInfoID    = 0x15
	managerInfoID = 0x20
)

// An edit sees each datagram of subnet management that comes or goes, one at a time, and may change it.
type edit func(h *mad.Header, attribute []byte)

// A disguise lets the simulator pass for hardware, with features that it lacks.
type disguise struct {
	manager.Port
	pool *mad.Pool

	mu   sync.Mutex
	edit edit
}

func (p *disguise) apply(d mad.Datagram) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if h, err := mad.ReadHeader(d.Bytes()); err == nil && (h.Class == mad.DirectedRoute || h.Class == mad.SubnetManagement) {
		p.edit(&h, d.Bytes()[64:128])
		h.Put(d.Bytes())
	}
}

func (p *disguise) Send(d mad.Datagram, timeout time.Duration) error {
	p.apply(d)
	inner := Must(p.pool.Wrap(p.Port, d.Address(), d.Bytes()))
	return errors.Join(p.Port.Send(inner, timeout), p.pool.Put(inner))
}

func (p *disguise) Receive(pool *mad.Pool) (mad.Datagram, error) {
	d, err := p.Port.Receive(pool)
	if err == nil {
		p.apply(d)
	}
	return d, err
}

// onHardware runs the manager on H0, without --sim, and returns what it has printed.
func (f fabric) onHardware(ctx context.Context, args string, e edit) (string, error) {
	cmd := newIBManagerAt(func(*portOptions, io.Writer) (manager.Port, error) {
		port, err := mad.OpenSimulator(&mad.SimulatorConfig{Socket: f.sim.Socket, Host: "H0"})
		return &disguise{Port: port, pool: mad.NewPool(0), edit: e}, err
	})
	var out strings.Builder
	cmd.SetOut(&out)
	cmd.SetErr(io.Discard)
	cmd.SetArgs(strings.Fields("--lid-file lids " + args))
	err := cmd.ExecuteContext(ctx)
	return out.String(), err
}

// stayOnHardware has it run until stop is called. A cleanup would be too late: the simulator is being killed by then, and
// closing the port would wait seconds for it.
func (f fabric) stayOnHardware(args string, e edit) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	done := Go(func() error {
		_, err := f.onHardware(ctx, "--write "+args, e)
		return err
	})
	return func() {
		cancel()
		NoError(f, <-done)
	}
}

func isReply(h *mad.Header, attribute uint16) bool {
	return h.Method == mad.Response && h.Attribute == attribute
}

func (f fabric) forbidWrites(h *mad.Header, _ []byte) {
	if h.Method == mad.Set {
		f.Errorf("attribute %#x is written", h.Attribute)
	}
}

func TestARealPortIsWrittenToOnlyOnRequest(t *testing.T) {
	f := newFabric(t, ibsim.TwoLevels(4))
	for _, args := range []string{"", "--once", "--force --take-over"} {
		out, err := f.onHardware(Context(t), args, f.forbidWrites)
		NoError(t, err)
		Equal(t, "it says so", strings.Contains(out, "This was a dry run"), true)
	}
	_, err := os.Stat("lids")
	ErrorIs(t, err, fs.ErrNotExist)
	Must(f.onHardware(Context(t), "--once --write", func(*mad.Header, []byte) {}))
	f.works(0)
}

func TestAFabricWithAnMKeyIsRefused(t *testing.T) {
	f := newFabric(t, ibsim.TwoLevels(4))
	f.sm("--once", 0)
	keyed := func(h *mad.Header, info []byte) {
		if isReply(h, portInfoID) {
			info[7] = 0x77
		}
	}
	for _, args := range []string{"", "--write", "--write --once"} {
		_, err := f.onHardware(Context(t), args, func(h *mad.Header, info []byte) {
			keyed(h, info)
			f.forbidWrites(h, info)
		})
		ErrorSays(t, err, "the fabric is left as it was", "has an M_Key", "--force")
	}
	out := Must(f.onHardware(Context(t), "--force", keyed))
	Equal(t, "the dry run tells of the key", strings.Contains(out, "would erase an M_Key on 14 ports: "), true)
	Equal(t, "it shows the key", strings.Contains(out, "77"), false)
	removed := map[uint16]bool{} // by LID, since a request can be repeated
	Must(f.onHardware(Context(t), "--write --once --force", func(h *mad.Header, info []byte) {
		if keyed(h, info); h.Method == mad.Set && h.Attribute == portInfoID && info[7] == 0 {
			removed[binary.BigEndian.Uint16(info[16:])] = true
		}
	}))
	Equal(t, "keys removed", len(removed), 6+8)
}

// withExtension has the devices claim a vendor and capabilities, and has the one at a place answer an attribute with a
// word. The others refuse it. The simulator would drop the request, so that travels as one for the node's description.
func withExtension(attribute uint16, place string, word uint64, asked map[string]bool) edit {
	const descriptionID, nodeInfoID, disguised, unsupported = 0x10, 0x11, 0x7700, 0x0c
	return func(h *mad.Header, info []byte) {
		switch {
		case isReply(h, nodeInfoID) && attribute == 0xff20:
			copy(info[37:], "\x00\x02\xc9")
		case isReply(h, portInfoID) && attribute == 0xffb0:
			info[22], info[61] = info[22]|0x80, info[61]|0x04
		case h.Attribute >= 0xff00 && h.Attribute != 0xff90:
			asked[fmt.Sprintf("%x at %s", h.Attribute, placeOf(h, info))] = true
			h.Attribute, h.Modifier = descriptionID, disguised
		case isReply(h, descriptionID) && h.Modifier == disguised:
			h.Attribute, h.Modifier = attribute, 0
			binary.BigEndian.PutUint64(info, word)
			if placeOf(h, info) != place {
				h.Status = unsupported
			}
		}
	}
}

func TestVirtualPortsAndAdaptiveRoutingAreRefused(t *testing.T) {
	for says, c := range map[string]struct {
		attribute uint16
		place     string
		bit       uint64
		devices   int
	}{
		`"H1" has virtualization (virtual ports)`: {0xffb0, "0,1,2 0", 1 << 31, 8},
		`"C0" has adaptive routing`:               {0xff20, "0,1,3 0", 1 << 32, 6},
	} {
		f, asked := newFabric(t, ibsim.TwoLevels(4)), map[string]bool{}
		Must(f.onHardware(Context(t), "--write --once", withExtension(c.attribute, c.place, ^c.bit, asked)))
		Equal(t, fmt.Sprint("the number of ", asked), len(asked), c.devices)
		on := withExtension(c.attribute, c.place, c.bit, asked)
		for _, args := range []string{"", "--write"} {
			_, err := f.onHardware(Context(t), args, func(h *mad.Header, info []byte) {
				on(h, info)
				f.forbidWrites(h, info)
			})
			ErrorSays(t, err, "the fabric is left as it was", says, "--force")
		}
		Equal(t, "the dry run says so", strings.Contains(Must(f.onHardware(Context(t), "--force", on)), "would leave on, but not manage"), true)
		Must(f.onHardware(Context(t), "--write --once --force", on))
	}
}

func TestSwitchesThatDropAVendorsAttributeAreManaged(t *testing.T) {
	f, requests := newFabric(t, ibsim.ThreeLevels(6)), 0
	Must(f.onHardware(Context(t), "--write --once", func(h *mad.Header, info []byte) {
		if isReply(h, 0x11) {
			copy(info[37:], "\x00\x02\xc9")
		} else if h.Attribute == 0xff20 {
			requests++
		}
	}))
	Equal(t, "requests, in three tries to 16 of 45 switches", requests, 3*16)
	Equal(t, "active links", f.activeLinks(), f.plan.Links)
}

func TestTheTopOfAMulticastTableOnlyRises(t *testing.T) {
	const capabilitiesAt, hasTop, topAt, empty = 20, 0x40, 18, 0xbfff
	var written atomic.Uint32
	topIs := func(top uint16) edit {
		return func(h *mad.Header, info []byte) {
			switch {
			case isReply(h, portInfoID):
				info[capabilitiesAt] |= hasTop
			case isReply(h, switchInfoID):
				binary.BigEndian.PutUint16(info[topAt:], top)
			case h.Method == mad.Set && h.Attribute == switchInfoID:
				written.Store(uint32(binary.BigEndian.Uint16(info[topAt:])))
			}
		}
	}
	f := newFabric(t, ibsim.TwoLevels(4))
	Must(f.onHardware(Context(t), "--write --once", topIs(0xc01f)))
	Equal(t, "the top of another manager's groups", written.Load(), 0xc01f)
	defer f.stayOnHardware(onlyTraps, topIs(empty))()
	f.awaitMaster("H0")
	f.member("H3", mad.Set)
	Eventually(t, "the group is below the top", func() bool { return written.Load() == 0xc000 })
}

func TestAHostIsAskedToRegisterUntilItHasHeard(t *testing.T) {
	const capabilitiesAt, can, reregisterAt, reregister, invalid = 20, 0x02, 51, 0x80, 0x1c
	f := newFabric(t, ibsim.TwoLevels(4))
	f.sm("--once", 0)
	lid := uint16(f.readBack().LIDs()["H5"])
	var askedAgain atomic.Bool
	var first uint32 // the serial number of that request, which its repeats share
	defer f.stayOnHardware(onlyTraps, func(h *mad.Header, info []byte) {
		switch serial := uint32(h.Transaction)>>8 + 1; {
		case h.Attribute != portInfoID || binary.BigEndian.Uint16(info[16:]) != lid:
		case h.Method == mad.Set && info[reregisterAt]&reregister != 0:
			if first = cmp.Or(first, serial); serial != first {
				askedAgain.Store(true)
			}
		case h.Method == mad.Response && serial == first:
			h.Status = invalid
		case h.Method == mad.Response:
			info[capabilitiesAt] |= can
		}
	})()
	Eventually(t, "it is asked again", askedAgain.Load)
}

// A pretence changes the priority and the state that the manager hears from one of priority 9.
type pretence struct {
	priorityAndState atomic.Uint32 // zero for the truth
	heard            atomic.Int32
}

const masterOfPriority1, discoveringOfPriority1, notActiveOfPriority1 = 0x13, 0x11, 0x10

func (p *pretence) edit(h *mad.Header, info []byte) {
	const at = 20
	if now := p.priorityAndState.Load(); now != 0 && isReply(h, managerInfoID) && info[at]>>4 == 9 {
		info[at] = byte(now)
		p.heard.Add(1)
	}
}

// begin returns when the manager has acted on it.
func (p *pretence) begin(t *testing.T, priorityAndState uint32) {
	p.priorityAndState.Store(priorityAndState)
	before := p.heard.Load()
	Eventually(t, "it has polled again", func() bool { return p.heard.Load() > before+2 })
}

func TestItHidesFromAMasterWhosePriorityFalls(t *testing.T) {
	for name, apart := range map[string]bool{"in one fabric": false, "in two that were joined": true} {
		t.Run(name, func(t *testing.T) {
			f := newFabric(t, ibsim.Ring(4))
			if apart {
				f.tell(`Unlink "S0"[2]`, `Unlink "S1"[1]`)
			}
			f.start("H6", briskly+"--priority 9").await("after=sweep")
			var p pretence
			defer f.stayOnHardware("--interval 10ms --priority 5", p.edit)()
			if apart {
				Eventually(t, "its half is up", func() bool { return f.activeLinks() == 5 })
				f.tell(`ReLink "S0"[2]`, `ReLink "S1"[1]`)
			}
			f.awaitMaster("H6")
			f.awaitState("H0", "STANDBY")
			for _, now := range []uint32{masterOfPriority1, discoveringOfPriority1} {
				p.begin(t, now)
				f.tool(fmt.Sprint("sminfo ", f.readBack().LIDs()["H0"]), "SMINFO_NOTACT")
			}
		})
	}
}

func TestItAsksForNoFabricThatItWouldRefuse(t *testing.T) {
	f := newFabric(t, ibsim.Ring(4))
	f.tell(`Unlink "S0"[2]`, `Unlink "S1"[1]`)
	high := f.start("H6", briskly+"--priority 9")
	high.awaitSweep(2, 4)
	var p pretence // by which the other stays the master
	p.priorityAndState.Store(notActiveOfPriority1)
	defer f.stayOnHardware(onlyTraps, p.edit)()
	Eventually(t, "its half is up", func() bool { return f.activeLinks() == 5 })
	f.tell(`Baselid "H1"[1] 500 1`, `ReLink "S0"[2]`, `ReLink "S1"[1]`)
	high.await("standing by")
	Equal(t, "it hides", high.metric(`state{state="not_active"}`), 1)
}
