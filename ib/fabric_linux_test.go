package ib_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/weft/weft/ib"
	"github.com/weft/weft/ib/mad"
	"github.com/weft/weft/internal/subnet/ibsim"
	. "github.com/weft/weft/internal/testenv"
)

// oddments has parallel cables at every rate, a cable from a switch to itself, two-port hosts and a router.
func oddments() *ibsim.Plan {
	p := new(ibsim.Plan)
	a, b := p.Add("Switch", "L0", 16), p.Add("Switch", "L1", 16)
	p.AddHosts(a, 1, 1)
	for i, rate := range []string{"1xSDR", "4xDDR", "8xQDR", "12xFDR", "4xEDR", "2xHDR"} {
		p.Cable(a, 2+i, b, 7-i, rate)
	}
	p.Cable(b, 8, b, 9, "4xQDR")
	p.Cable(p.Add("Hca", "both", 2), 1, a, 10, "4xHDR")
	p.Cable("both", 2, b, 10, "4xHDR")
	p.Cable(p.Add("Hca", "second", 2), 2, b, 11, "4xHDR")
	p.Cable(p.Add("Rt", "router", 2), 1, b, 12, "4xQDR")
	return p
}

func onEveryFabric(t *testing.T, test func(*lab, *ibsim.Plan)) {
	for name, plan := range map[string]*ibsim.Plan{
		"two levels": ibsim.TwoLevels(8), "three levels": ibsim.ThreeLevels(6), "torus": ibsim.Torus(4), "oddments": oddments(),
	} {
		t.Run(name, func(t *testing.T) { test(newLab(t, plan.String()), plan) })
	}
}

func TestDiscoveryAgreesWithTheTools(t *testing.T) {
	onEveryFabric(t, func(l *lab, plan *ibsim.Plan) {
		f, c := l.discover()
		l.agreesWithTheTools(f)
		links := 0
		for range f.Links() {
			links++
		}
		Equal(l, "links", links, plan.Links)
		ErrorIs(l, ib.ReadCounters(l.ctx, c, f, nil), ib.ErrNotRouted)
		l.configure()
		f, _ = l.discover()
		l.agreesWithTheTools(f)
	})
}

// lossy returns the console's command that has a switch near the first host lose so much.
func lossy(f *ib.Fabric, percent int) string {
	return fmt.Sprintf("Error %q %d", f.Local.Peer.Node.Description, percent)
}

func TestLossAtASwitchChangesNothing(t *testing.T) {
	onEveryFabric(t, func(l *lab, _ *ibsim.Plan) {
		l.configure()
		before, _ := l.discover()
		l.tell(lossy(before, 30))
		f, c := l.discover()
		NoError(l, ib.ReadCounters(l.ctx, c, f, nil))
		l.tell(lossy(before, 0))
		l.agreesWithTheTools(f)
		for p := range f.Links() {
			Equal(l, "it has counters", len(p.Counters) == int(ib.MulticastRcvPackets)+1, p.LID != 0) // the simulator's router takes no LID
		}
	})
}

// A pullingPort calls pull before its nth request.
type pullingPort struct {
	mad.Port
	left int
	pull func()
}

func (p *pullingPort) Send(d mad.Datagram, timeout time.Duration) error {
	if p.left--; p.left == 0 {
		p.pull()
	}
	pool := mad.NewPool(1)
	return p.Port.Send(Must(pool.Wrap(p.Port, d.Address(), d.Bytes())), timeout)
}

func TestACablePulledDuringTheWalk(t *testing.T) {
	l := newLab(t, ibsim.TwoLevels(6).String())
	l.configure()
	const cable = `"L0"[4]` // the first route to all other leaves
	afterwards := 0
	for moment := 2; moment < 140; moment += 9 {
		t.Run(fmt.Sprint(moment), func(t *testing.T) {
			l := &lab{t, l.Simulator, l.ctx}
			f := Must(ib.Discover(l.ctx, l.clientOn(&pullingPort{l.port(), moment, func() { l.tell("Unlink " + cable) }})))
			Equal(t, "nodes", len(f.Nodes), 27)
			if named(f, "L0").Port(4).Peer == nil {
				afterwards++
				l.agreesWithTheTools(f)
			}
			Equal(t, "problems", fmt.Sprint(f.Problems), "[]")
			l.tell("ReLink " + cable)
		})
	}
	Equal(t, "most walks have found it pulled", afterwards > 10, true)
}

func TestANodeThatNeverAnswersGivesAPartialResult(t *testing.T) {
	l := newLab(t, ibsim.TwoLevels(4).String())
	l.configure()
	l.tell(`Error "L2" 100`, `Error "H2" 100`, `Error "L3" 100 18`)
	f, c := l.discover()
	Equal(t, "nodes", len(f.Nodes), 14-4)
	ErrorIs(t, ib.ReadCounters(l.ctx, c, f, named(f, "L3").Ports[:2]), ib.ErrIncomplete)
	var at []string
	for _, p := range f.Problems {
		ErrorIs(t, p.Err, mad.ErrNoReply)
		at = append(at, fmt.Sprint(p.Port.Node.Description, " ", p.Port.Number))
	}
	l.sameLines("the problems", at, []string{"C0 3", "C1 3", "L1 1", "L3 1"})
}

// A portWithoutZero asks for a port that no switch has, in the place of port 0.
type portWithoutZero struct{ mad.Port }

func (p portWithoutZero) Send(d mad.Datagram, timeout time.Duration) error {
	_, portInfo := new(mad.PortInfo).Kind()
	if h := Must(mad.ReadHeader(d.Bytes())); h.Attribute == portInfo && h.Modifier == 0 {
		h.Modifier = 200
		h.Put(d.Bytes())
	}
	return p.Port.Send(Must(mad.NewPool(1).Wrap(p.Port, d.Address(), d.Bytes())), timeout)
}

func TestASwitchWhoseCapabilitiesAreUnreadHasUnknownSpeeds(t *testing.T) {
	l := newLab(t, ibsim.Ring(2).String())
	f := Must(ib.Discover(l.ctx, l.clientOn(portWithoutZero{l.port()})))
	Equal(t, "problems", len(f.Problems), 2)
	Equal(t, "the ends of a cable", fmt.Sprint(f.Local.Speed, f.Local.Peer.Speed, f.Local.Peer.Width), "EDR unknown 4x")
}

func TestAPortThatDoesNotSayWhetherItRunsAtFDR10HasAnUnknownSpeed(t *testing.T) {
	_, asked := new(mad.MellanoxPortInfo).Kind()
	p := new(ibsim.Plan)
	p.Cable(p.Add("Hca", "H0", 1), 1, p.Add("Hca", "H1", 1), 1, "4xQDR")
	l := newLab(t, strings.ReplaceAll(p.String(), "Hca", "vendid=0x2c9\nHca"))
	l.tell(fmt.Sprint(`Error "H1" 100 `, asked))
	f, _ := l.discover()
	Equal(t, "problems", len(f.Problems), 1)
	Equal(t, "the ends of the cable", fmt.Sprint(f.Local.Speed, f.Local.Peer.Speed), "QDR unknown")
}

func TestDuplicateGUIDs(t *testing.T) {
	for first, second := range map[string]string{"H1": "H5", "L1": "L2", "C0": "C1", "L3": "H3"} {
		t.Run(first, func(t *testing.T) {
			l := newLab(t, ibsim.TwoLevels(4).String())
			f, _ := l.discover()
			guid := named(f, first).GUID
			l.tell(fmt.Sprintf("Guid %q %v", second, guid))
			f, _ = l.discover()
			Equal(t, "there are problems", len(f.Problems) > 0, true)
			for _, p := range f.Problems {
				ErrorIs(t, p.Err, ib.ErrDuplicateGUID)
				ErrorSays(t, p.Err, guid.String())
			}
		})
	}
}

func TestOfTwoNodesWithOneGUIDThatOnAnActiveLinkIsKept(t *testing.T) {
	l := newLab(t, ibsim.TwoLevels(4).String())
	l.tell(`Unlink "L0"[2]`) // that of H1, which is nearer than H7
	l.configure()
	before, _ := l.discover()
	guid := named(before, "H7").GUID
	l.tell(fmt.Sprintf(`Guid "H1" %v`, guid), `ReLink "L0"[2]`)
	f, _ := l.discover()
	Equal(t, "the GUID of H7", named(f, "H7").GUID, guid)
	Equal(t, "problems", len(f.Problems), 1)
	Equal(t, "where it is", f.Problems[0].Port, named(f, "L0").Port(2))
	ErrorIs(t, f.Problems[0].Err, ib.ErrDuplicateGUID)
}

func TestALocalPortWithNoLink(t *testing.T) {
	l := newLab(t, ibsim.TwoLevels(4).String())
	l.tell(`Unlink "H0"[1]`)
	f, c := l.discover()
	Equal(t, "problems", len(f.Problems), 1)
	ErrorIs(t, f.Problems[0].Err, ib.ErrNoLink)
	ErrorIs(t, ib.ReadCounters(l.ctx, c, f, nil), ib.ErrNoLink)
}

func TestAFabricCanBeMarshalled(t *testing.T) {
	f, _ := newLab(t, ibsim.TwoLevels(4).String()).discover()
	for _, v := range []any{f, f.Local, f.Local.Node} {
		NoError(t, errorOf(json.Marshal(v)))
	}
}

func TestAFailedReadingLeavesNothingStale(t *testing.T) {
	l := newLab(t, ibsim.TwoLevels(4).String())
	l.configure()
	f, c := l.discover()
	p := named(f, "H5").Ports[0]
	ended, cancel := context.WithCancel(l.ctx)
	cancel()
	for _, failure := range []struct {
		command string
		ctx     context.Context
		want    error
	}{
		{`Error "H5" 100`, l.ctx, ib.ErrIncomplete},
		{`Error "H5" 100 18`, l.ctx, ib.ErrIncomplete}, // only PortCounters
		{`Error "H5" 0`, ended, context.Canceled},
	} {
		NoError(t, ib.ReadCounters(l.ctx, c, f, nil))
		Equal(t, "problems while all is well", fmt.Sprint(f.Problems), "[]")
		l.tell(failure.command)
		for range 3 {
			ErrorIs(t, ib.ReadCounters(failure.ctx, c, f, []*ib.Port{p}), failure.want)
			Equal(t, "counters and problems", [2]int{len(p.Counters), len(f.Problems)}, [2]int{0, 1})
		}
		l.tell(`Error "H5" 0`)
	}
}

func TestAResetIsOfTheGivenPortsOrFails(t *testing.T) {
	l := newLab(t, oddments().String())
	l.configure()
	l.tell(`PerformanceSet "second"[2] PortCounters.SymbolErrorCounter=7`)
	f, c := l.discover()
	ports := named(f, "second").Ports
	for _, none := range [][]*ib.Port{nil, {}} {
		NoError(t, ib.ResetCounters(l.ctx, c, f, none))
	}
	Equal(t, "the counter", l.perfquery(ports[0])["SymbolErrorCounter"], 7)
	ErrorIs(t, ib.ResetCounters(l.ctx, c, f, named(f, "router").Ports), ib.ErrIncomplete) // it has no LID
	l.tell(`Error "second" 100 18`)
	ErrorIs(t, ib.ResetCounters(l.ctx, c, f, ports), mad.ErrNoReply)
}

func TestCountersAgreeWithPerfquery(t *testing.T) {
	onEveryFabric(t, func(l *lab, _ *ibsim.Plan) {
		l.configure()
		f, c := l.discover()
		own := f.Local.Peer.Node
		ports := []*ib.Port{own.Ports[own.NumPorts], own.Ports[2]}
		for _, p := range ports {
			for counter := range ib.VL15Dropped + 1 {
				l.tell(fmt.Sprintf("PerformanceSet %q[%d] PortCounters.%v=%d", own.Description, p.Number, counter, counter+1))
			}
			l.tell(fmt.Sprintf("PerformanceSet %q[%d] PortCounters.PortXmitWait=123456", own.Description, p.Number),
				fmt.Sprintf("PerformanceSet %q[%d] PortCountersExtended.PortXmitData=123456789012", own.Description, p.Number))
		}
		NoError(l, ib.ReadCounters(l.ctx, c, f, nil))
		for _, p := range ports {
			before, theirs := p.Counters, l.perfquery(p)
			NoError(l, ib.ReadCounters(l.ctx, c, f, []*ib.Port{p}))
			Equal(l, "counters", len(before), int(ib.MulticastRcvPackets)+1)
			for i, r := range before { // the requests themselves count as traffic
				value, after := theirs[r.Counter.String()], p.Counters[i].Value
				if r.Counter == ib.XmitData || r.Counter == ib.RcvData {
					value *= 4
				}
				if value < r.Value || value > after || r.Counter.IsError() && after != r.Value {
					l.Fatalf("%v: perfquery has %d between %d and %d", r.Counter, value, r.Value, after)
				}
			}
			Equal(l, "the wait", p.Counters[ib.XmitWait].Value, 123456)
			Equal(l, "a counter that was set", p.Counters[ib.XmitDiscards].Value, 7)
			Equal(l, "the data is beyond 32 bits", p.Counters[ib.XmitData].Value >= 4*123456789012, true)
		}
	})
}

func TestUnicastAndMulticastCountsAndTheirReset(t *testing.T) {
	l := newLab(t, oddments().String())
	l.configure()
	f, c := l.discover()
	p := named(f, "L1").Port(16)                                                                   // it has no cable, and so no traffic
	counters := []ib.Counter{ib.UnicastXmitPackets, ib.UnicastRcvPackets, ib.MulticastXmitPackets} // the simulator always answers 0 for the fourth
	for _, counter := range counters {
		name := strings.Replace(counter.String(), "Multicast", "MultiCast", 1) // as the simulator spells it
		l.tell(fmt.Sprintf(`PerformanceSet "L1"[16] PortCountersExtended.%s=%d`, name, uint64(counter)<<40))
	}
	NoError(t, ib.ReadCounters(l.ctx, c, f, nil))
	theirs := l.perfquery(p)
	for _, counter := range counters {
		Equal(t, counter.String(), p.Counters[counter].Value, uint64(counter)<<40)
		Equal(t, "perfquery's "+counter.String(), theirs[counter.String()], uint64(counter)<<40)
	}
	NoError(t, ib.ResetCounters(l.ctx, c, f, []*ib.Port{p}))
	NoError(t, ib.ReadCounters(l.ctx, c, f, nil))
	for _, counter := range counters {
		Equal(t, counter.String()+" after a reset", p.Counters[counter].Value, 0)
	}
}

func TestSaturatedCountersAndTheirReset(t *testing.T) {
	l := newLab(t, oddments().String())
	l.configure()
	for _, setting := range []string{
		"PortCounters.SymbolErrorCounter=65535", "PortCounters.LinkDownedCounter=254", "PortCounters.LocalLinkIntegrityErrors=15",
		"PortCounters.PortXmitWait=4294967295", "PortCounters.PortXmitData=4294967295", "PortCountersExtended.PortRcvData=9223372036854775807",
	} {
		l.tell(`PerformanceSet "L1"[16] `+setting, `PerformanceSet "L1"[15] `+setting)
	}
	f, c := l.discover()
	p, neighbour := named(f, "L1").Port(16), named(f, "L1").Port(15)
	saturated := func(p *ib.Port) string {
		NoError(t, ib.ReadCounters(l.ctx, c, f, []*ib.Port{p}))
		var all []ib.Counter
		for _, r := range p.Counters {
			if r.Saturated {
				all = append(all, r.Counter)
			}
		}
		return fmt.Sprintf("%v", all)
	}
	const all = "[SymbolErrorCounter LocalLinkIntegrityErrors PortRcvData PortXmitWait]"
	Equal(t, "saturated", saturated(p), all)
	Equal(t, "bytes beyond 64 bits", p.Counters[ib.RcvData].Value, math.MaxUint64)
	NoError(t, ib.ResetCounters(l.ctx, c, f, []*ib.Port{p}))
	Equal(t, "saturated after a reset", saturated(p), "[]")
	Equal(t, "a counter after it", p.Counters[ib.LinkDowns].Value, 0)
	Equal(t, "those of the next port", saturated(neighbour), all)
}

var tracedHop = regexp.MustCompile(`(?m)^\[(\d+)\] -> \w+ port \{(0x\w+)\}\[(\d+)\]`)

func TestTracesAgreeWithIbtracert(t *testing.T) {
	onEveryFabric(t, func(l *lab, _ *ibsim.Plan) {
		l.configure()
		f, c := l.discover()
		ends := []*ib.Node{named(f, "H0"), f.Nodes[len(f.Nodes)/2], f.Nodes[2], f.Nodes[len(f.Nodes)-2]}
		for i, n := range ends {
			from, to := n.Ports[0], ends[(i+1)%len(ends)].Ports[0]
			var got, want []string
			for _, p := range Must(ib.Trace(l.ctx, c, from, to.LID)) {
				got = append(got, fmt.Sprint(p.Number, " ", p.Peer.GUID, " ", p.Peer.Number))
			}
			for _, m := range tracedHop.FindAllStringSubmatch(l.output("ibtracert", fmt.Sprint(from.LID), fmt.Sprint(to.LID)), -1) {
				want = append(want, strings.Join(m[1:], " "))
			}
			Equal(l, "the route", fmt.Sprint(got), fmt.Sprint(want))
		}
	})
}

func TestATraceEndsWhereTheRouteDoes(t *testing.T) {
	l := newLab(t, ibsim.TwoLevels(4).String())
	l.configure()
	f, c := l.discover()
	goal := named(f, "H7").Ports[0].LID
	whole := Must(ib.Trace(l.ctx, c, f.Local, goal))
	Equal(t, "cables", len(whole), 4)
	ErrorIs(t, errorOf(ib.Trace(l.ctx, c, f.Local, 4000)), ib.ErrNoRoute)
	l.tell(fmt.Sprintf("Unlink %q[%d]", whole[2].Node.Description, whole[2].Number))
	f, c = l.discover()
	part, err := ib.Trace(l.ctx, c, f.Local, goal)
	ErrorIs(t, err, ib.ErrNoRoute)
	Equal(t, "cables up to there", len(part), 2)
}

func TestWhatCouldNotBeReadIsNoMissingRoute(t *testing.T) {
	l := newLab(t, ibsim.TwoLevels(4).String())
	l.configure()
	f, _ := l.discover()
	goal := named(f, "H7").Ports[0].LID
	for _, command := range []string{`Error "H7" 100`, `Error "H7" 100 21`} { // all of it, or its PortInfo
		l.tell(command)
		f, c := l.discover()
		part, err := ib.Trace(l.ctx, c, f.Local, goal)
		ErrorIs(t, err, ib.ErrIncomplete)
		Equal(t, "there is no route", errors.Is(err, ib.ErrNoRoute), false)
		Equal(t, "cables up to there", len(part), 3)
	}
}

func errorOf[T any](_ T, err error) error { return err }

func TestARunningManagerIsFound(t *testing.T) {
	l := newLab(t, ibsim.TwoLevels(4).String())
	manager := l.Manager(l.ctx, "-p", "7")
	manager.Env = append(manager.Env, "SIM_HOST=H3")
	NoError(t, manager.Start())
	defer func() { _, _ = manager.Process.Kill(), manager.Wait() }()
	c := l.clientOn(l.port())
	var f *ib.Fabric
	Eventually(t, "it is the master", func() bool {
		f = Must(ib.Discover(l.ctx, c))
		return slices.ContainsFunc(f.Managers, func(m ib.Manager) bool { return m.Master })
	})
	Equal(t, "the manager", fmt.Sprint(len(f.Managers), f.Managers[0].Port.Node.Description, f.Managers[0].Priority), "1H37")
}

func TestTheEndOfTheSimulatorOrOfTheContext(t *testing.T) {
	l := newLab(t, ibsim.TwoLevels(4).String())
	ErrorSays(t, errorOf(mad.OpenSimulator(&mad.SimulatorConfig{Socket: l.Socket, Host: "nobody"})), `no node "nobody"`)
	t.Setenv("IBSIM_SOCKNAME", l.Socket)
	t.Setenv("SIM_HOST", "L2")
	f := Must(ib.Discover(l.ctx, l.clientOn(Must(mad.OpenSimulator(nil)))))
	Equal(t, "the local node, and all", fmt.Sprint(f.Local.Node.Description, " ", len(f.Nodes)), "L2 14")

	ctx, cancel := context.WithCancel(l.ctx)
	f, err := ib.Discover(ctx, l.clientOn(&pullingPort{l.port(), 20, cancel}))
	ErrorIs(t, err, context.Canceled)
	Equal(t, "there is a part", len(f.Nodes) > 1 && len(f.Nodes) < 14, true)
	Equal(t, "where the first problem is", f.Problems[0].Port, f.Local)
	ErrorIs(t, f.Problems[0].Err, ib.ErrCutShort)
	_, err = ib.Discover(l.ctx, l.clientOn(&pullingPort{l.port(), 20, l.Stop}))
	Equal(t, "it fails", err != nil && !errors.Is(err, context.DeadlineExceeded), true)
	ErrorSays(t, errorOf(mad.OpenSimulator(nil)), "not running")
}
