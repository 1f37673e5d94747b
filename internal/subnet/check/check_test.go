package check

import (
	"fmt"
	"strings"
	"testing"

	"github.com/weft/weft/ib"
	"github.com/weft/weft/internal/testenv"
)

// says compares the lines of a report with want, in which "?" is the kind of what is unchecked.
func says(t *testing.T, r Report, want ...string) {
	t.Helper()
	var got strings.Builder
	for _, f := range r.Findings {
		fmt.Fprintf(&got, "\n%s %s", f.Kind, f.Text)
	}
	for _, f := range r.Accepted {
		fmt.Fprintf(&got, "\naccepted %s", f.Kind)
	}
	for _, f := range r.Notes {
		fmt.Fprintf(&got, "\n(%s) %s", f.Kind, f.Text)
	}
	for _, line := range r.Unchecked {
		got.WriteString("\n? " + line)
	}
	testenv.Equal(t, "report", strings.TrimPrefix(got.String(), "\n"), strings.Join(want, "\n"))
}

type scenario struct {
	name   string
	change func(l lab)
	want   string
}

func play(t *testing.T, o Options, scenarios []scenario) {
	for _, s := range scenarios {
		t.Run(s.name, func(t *testing.T) {
			l := newLab()
			s.change(l)
			r := Run(l.Fabric, o)
			says(t, r, s.want)
			for _, e := range r.Entries() {
				if e.Port != nil {
					testenv.Equal(t, "port of the live fabric", indexOf(l.Fabric).port(e.Port), e.Port)
				}
			}
		})
	}
}

func TestManagersAndStates(t *testing.T) {
	play(t, Options{}, []scenario{
		{"healthy", func(lab) {}, ""},
		{"manager gone", func(l lab) { l.Managers = nil }, "no_master no subnet manager answers"},
		{"standby only", func(l lab) { l.Managers[0].Master = false }, "no_master no subnet manager is master, of those at h1[1]"},
		{"and a standby", func(l lab) { l.Managers = append(l.Managers, ib.Manager{Port: l.at("h2/1")}) }, ""},
		{"two masters", func(l lab) { l.Managers = append(l.Managers, ib.Manager{Port: l.at("s2/0"), Master: true}) },
			"several_masters 2 subnet managers are master: h1[1], s2[0]"},
		{"both ends", func(l lab) { l.both("h2/1", func(p *ib.Port) { p.State = ib.Initializing }) },
			"inactive_link s1[2] to h2[1] is not active: both ends are initializing (physically up)"},
		{"one end", func(l lab) { l.at("h2/1").State = ib.Armed },
			"inactive_link s1[2] to h2[1] is not active: the first end is active (physically up), the second armed (physically up)"},
		{"unknown state", func(l lab) { l.at("h2/1").State = 0 }, "? s1[2] to h2[1]: the state is unknown"},
		{"no peer", func(l lab) { l.at("s1/4").State, l.at("s1/4").Physical = ib.Initializing, ib.LinkUp },
			"inactive_link s1[4] to an unknown peer is not active: initializing (physically up)\n? s1[4]: no counters"},
		{"active with no peer", func(l lab) { l.at("s1/4").State, l.at("s1/4").Physical = ib.Active, ib.LinkUp },
			"? s1[4]: the link is up, but its other end is unknown\n? s1[4]: no counters"},
		{"problems", func(l lab) { l.fail("s1/4"); l.Problems = append(l.Problems, ib.Problem{Err: fmt.Errorf("cut short")}) },
			"? s1[4]: no reply\n? cut short"},
	})
}

func TestWhatIsOutOfSightIsNoFinding(t *testing.T) {
	const unseen = "? the master subnet manager: none was found, but it may be in what could not be read\n"
	unmanaged := func(change func(lab)) func(lab) { return func(l lab) { l.Managers = nil; change(l) } }
	only := func(err error) func(lab) {
		return unmanaged(func(l lab) { l.remove("s2", "h3"); l.Problems = []ib.Problem{{Port: l.at("h1/1"), Err: err}} })
	}
	play(t, Options{}, []scenario{
		{"a silent node", unmanaged(func(l lab) { l.at("s1/4").State, l.at("s1/4").Physical = ib.Active, ib.LinkUp; l.fail("s1/4") }),
			unseen + "? s1[4]: no reply\n? s1[4]: no counters"},
		{"an unread port", unmanaged(func(l lab) { l.at("s2/0").State = 0; l.fail("s2/0") }), unseen + "? s2[0]: no reply"},
		{"an unread local port", unmanaged(func(l lab) {
			l.remove("s1", "s2", "h2", "h3")
			l.Local = l.at("h1/1")
			l.Local.State, l.Local.Physical = 0, 0
			l.fail("h1/1")
		}), unseen + "? h1[1]: no reply\n? errors: no port's counters were read"},
		{"only counters", unmanaged(func(l lab) { l.fail("h2/1") }), "no_master no subnet manager answers\n? h2[1] to s1[2]: no reply"},
	})
	play(t, Options{Expect: newLab().Fabric}, []scenario{
		{"cut short", only(ib.ErrCutShort), "? h1[1] to s1[1]: the walk was cut short"},
		{"no link", only(ib.ErrNoLink), "? h1[1] to s1[1]: the local port has no link"},
	})
}

func TestDuplicates(t *testing.T) {
	play(t, Options{}, []scenario{
		{"node GUID", func(l lab) {
			l.Problems = []ib.Problem{{Port: l.at("s1/4"), Err: fmt.Errorf("%w 7", ib.ErrDuplicateGUID)}}
		},
			"duplicate_guid s1[4]: duplicate GUID 7"},
		{"port GUID", func(l lab) { l.at("h2/1").GUID = 1 },
			"duplicate_guid s1[0] and h2[1] both have the port GUID 0x0000000000000001"},
		{"unknown GUIDs", func(l lab) { l.at("h1/1").GUID, l.at("h2/1").GUID = 0, 0 }, ""},
		{"LID of a switch", func(l lab) { l.at("h2/1").LID = 4 }, "duplicate_lid s1[0] has LID 4 and h2[1] has LID 4"},
		{"no LIDs", func(l lab) { l.at("h1/1").LID, l.at("h2/1").LID = 0, 0 }, ""},
		{"permissive LIDs", func(l lab) { l.at("h1/1").LID, l.at("h2/1").LID = 0xffff, 0xffff }, ""},
		{"ranges that touch", func(l lab) { l.at("h1/1").LMC = 2 }, ""},
		{"range over two", func(l lab) { l.at("h2/1").LMC, l.at("h1/1").LID = 3, 23 },
			"duplicate_lid h2[1] has LIDs 16-23 and h3[1] has LID 20\nduplicate_lid h2[1] has LIDs 16-23 and h1[1] has LID 23"},
	})
}

func TestRates(t *testing.T) {
	runs := func(l lab, w ib.Width, s ib.Speed) { l.both("h1/1", func(p *ib.Port) { p.Width, p.Speed = w, s }) }
	const link = "degraded_link s1[1] to h1[1] runs "
	play(t, Options{}, []scenario{
		{"narrow and slow", func(l lab) { runs(l, ib.Width1x, ib.EDR) },
			link + "at 1x where both ends support 4x, and at EDR where both ends support HDR"},
		{"an older end", func(l lab) { runs(l, ib.Width4x, ib.EDR); l.at("h1/1").SupportedSpeeds = ib.SDR | ib.EDR }, ""},
		{"enabled nowhere", func(l lab) { l.both("h1/1", func(p *ib.Port) { p.SupportedWidths |= ib.Width12x }) }, ""},
		{"not enabled", func(l lab) { runs(l, ib.Width4x, ib.EDR); l.at("h1/1").EnabledSpeeds = ib.EDR },
			link + "at EDR where both ends support HDR (not enabled at h1[1])"},
		{"below what is enabled", func(l lab) { runs(l, ib.Width4x, ib.SDR); l.at("h1/1").EnabledSpeeds = ib.SDR | ib.EDR },
			link + "at SDR where both ends support HDR (EDR is enabled at both)"},
		{"unknown speed", func(l lab) { runs(l, ib.Width4x, 0) }, "? s1[1] to h1[1]: the speed is unknown"},
		{"unknown at one end", func(l lab) { runs(l, ib.Width4x, ib.SDR); l.at("h1/1").Speed = 0 },
			"? s1[1] to h1[1]: the speed is unknown"},
		{"narrow at an unknown speed", func(l lab) { runs(l, ib.Width1x, 0) },
			link + "at 1x where both ends support 4x\n? s1[1] to h1[1]: the speed is unknown"},
		{"unknown support", func(l lab) { l.at("h1/1").SupportedWidths = 0 },
			"? s1[1] to h1[1]: the best width of both ends is unknown"},
		{"down", func(l lab) { runs(l, ib.Width1x, ib.SDR); l.both("h1/1", func(p *ib.Port) { p.State = ib.Down }) },
			"inactive_link s1[1] to h1[1] is not active: both ends are down (physically up)"},
	})
}

func TestCounters(t *testing.T) {
	const found = "port_errors h1[1] to s1[1]: "
	play(t, Options{}, []scenario{
		{"two", func(l lab) {
			l.at("h1/1").Counters = []ib.Reading{{Counter: ib.SymbolErrors, Value: 1}, {Counter: ib.VL15Dropped, Value: 2}}
		}, found + "SymbolErrorCounter is 1; VL15Dropped is 2"},
		{"no error", func(l lab) { l.reads("h1/1", ib.XmitWait, 1<<32-1, true) }, ""},
		{"unread", func(l lab) { l.at("h1/1").Counters = nil }, "? h1[1] to s1[1]: no counters"},
	})
	play(t, Options{Thresholds: Thresholds{ib.LinkDowns: 1000, ib.XmitWait: 10}}, []scenario{
		{"at the threshold", func(l lab) { l.reads("h1/1", ib.XmitWait, 10, false) }, ""},
		{"above it", func(l lab) { l.reads("h1/1", ib.XmitWait, 11, false) },
			found + "PortXmitWait is 11, above the threshold of 10"},
		{"saturated below it", func(l lab) { l.reads("h1/1", ib.LinkDowns, 255, true) },
			"? h1[1] to s1[1]: LinkDownedCounter is saturated at 255, and counts no more until it is reset"},
	})
}

func TestSince(t *testing.T) {
	then := newLab()
	then.reads("h1/1", ib.SymbolErrors, 100, false)
	then.reads("h2/1", ib.SymbolErrors, 65535, true)
	then.remove("h3")
	const found = "port_errors h1[1] to s1[1]: SymbolErrorCounter "
	const above = ", above the threshold of 5"
	play(t, Options{Since: then.Fabric, Thresholds: Thresholds{ib.SymbolErrors: 5}}, []scenario{
		{"little more", func(l lab) { l.reads("h1/1", ib.SymbolErrors, 105, false) }, ""},
		{"more", func(l lab) { l.reads("h1/1", ib.SymbolErrors, 106, false) }, found + "rose by 6 to 106" + above},
		{"reset", func(l lab) { l.reads("h1/1", ib.SymbolErrors, 7, false) }, found + "rose by 7 after a reset" + above},
		{"newly saturated", func(l lab) { l.reads("h1/1", ib.SymbolErrors, 65535, true) },
			found + "rose by 65435 to 65535 (saturated)" + above},
		{"still saturated", func(l lab) { l.reads("h2/1", ib.SymbolErrors, 65535, true) },
			"? h2[1] to s1[2]: SymbolErrorCounter is saturated at 65535, and counts no more until it is reset"},
		{"no earlier value", func(l lab) { l.reads("h1/1", ib.RcvErrors, 3, false) },
			"? h1[1] to s1[1]: PortRcvErrors is 3, and the snapshot lacks it"},
		{"new node", func(l lab) { l.reads("h3/1", ib.RcvErrors, 3, false) },
			"port_errors h3[1] to s2[1]: PortRcvErrors is 3 at a port that is new since the snapshot"},
	})
	says(t, Run(newLab().Fabric, Options{Since: &ib.Fabric{}}), "? errors: the earlier snapshot has no counters to compare with")
}

func TestExpect(t *testing.T) {
	const h2, h3 = "missing_node h2 (0x0000000000000004) is missing, with 1 cable to s1[2]",
		"missing_node h3 (0x0000000000000005) is missing, with 1 cable to s2[1]"
	const unseen = " behind ports that could not be read: "
	play(t, Options{Expect: newLab().Fabric}, []scenario{
		{"as expected", func(lab) {}, ""},
		{"renamed", func(l lab) { l.node("h2").Description = "other" }, ""},
		{"pulled", func(l lab) { l.pull("s1/8") }, "missing_cable s1[8] to s2[8] is missing"},
		{"added", func(l lab) { l.plug("s1/6 s2/6") }, "unexpected_cable s1[6] to s2[6] is not among the expected cables"},
		{"other port", func(l lab) { l.plug("h2/1 s1/3") }, "moved_cable h2[1] goes to s1[3] instead of s1[2]"},
		{"other switch", func(l lab) { l.plug("h2/1 s2/3") }, "moved_cable h2[1] goes to s2[3] instead of s1[2]"},
		{"both ends", func(l lab) { l.pull("s1/8"); l.plug("s1/5 s2/6") },
			"moved_cable s1[5] to s2[6] is there instead of s1[8] to s2[8]"},
		{"to a new node", func(l lab) { l.add("s3", ib.Switch, 1); l.plug("s1/8 s3/1") },
			"moved_cable s1[8] goes to s3[1] instead of s2[8]"},
		{"hosts swapped", func(l lab) { l.plug("h2/1 s2/1", "h3/1 s1/2") },
			"moved_cable h2[1] goes to s2[1] instead of s1[2]\nmoved_cable h3[1] goes to s1[2] instead of s2[1]"},
		{"crossed", func(l lab) { l.plug("s1/7 s2/8", "s1/8 s2/7") },
			"moved_cable s1[7] goes to s2[8] instead of s2[7]\nmoved_cable s1[8] goes to s2[7] instead of s2[8]"},
		{"into another's port", func(l lab) { l.plug("h3/1 s1/7") },
			"moved_cable h3[1] goes to s1[7] instead of s2[1]\nmissing_cable s1[7] to s2[7] is missing"},
		{"host gone", func(l lab) { l.remove("h2") }, h2},
		{"host replaced", func(l lab) { l.add("h4", ib.Adapter, 1); l.remove("h2"); l.plug("h4/1 s1/2") },
			"replaced_node h2 (0x0000000000000004) was replaced by h4 (0x0000000000000006), on s1[2]"},
		{"switch gone", func(l lab) { l.remove("s2", "h3") },
			"missing_node s2 (0x0000000000000002) is missing, with 3 cables to h3[1], s1[7], s1[8]\n" + h3},
		{"cable unread", func(l lab) { l.pull("s1/8"); l.fail("s2/8") },
			"? s2[8]: no reply\n? 1 expected cable" + unseen + "s1[8] to s2[8]"},
		{"switch silent", func(l lab) { l.remove("s2", "h3", "h2"); l.fail("s1/7", "s1/8") },
			h2 + "\n? s1[7]: no reply\n? s1[8]: no reply\n? 3 expected cables" + unseen +
				"s1[7] to s2[7], s1[8] to s2[8], s2[1] to h3[1]"},
		{"silent, and a cable pulled", func(l lab) { l.remove("s2", "h3"); l.fail("s1/7") },
			"missing_cable s1[8] to s2[8] is missing\n? s1[7]: no reply\n? 2 expected cables" + unseen +
				"s1[7] to s2[7], s2[1] to h3[1]"},
	})
}

// largeLab has 70,000 ports with cables.
func largeLab() lab {
	l := lab{&ib.Fabric{}}
	for range 1000 {
		for _, p := range l.add("s", ib.Switch, 35).Ports[1:] {
			connect(p, l.add("h", ib.Adapter, 1).Ports[0])
		}
	}
	for p := range l.Ports() {
		p.LID = 0
	}
	return l
}

func TestUnmanagedFabricIsBrief(t *testing.T) {
	l := largeLab()
	for p := range l.Ports() {
		if p.Number > 0 {
			p.State, p.Counters = ib.Initializing, nil
		}
	}
	says(t, Run(l.Fabric, Options{Expect: l.Fabric}),
		"no_master no subnet manager answers, and no link is active; start one, such as opensm",
		"? errors: no port's counters were read, which takes the LIDs and routes that a subnet manager sets")
}

func TestUncheckedIsBounded(t *testing.T) {
	l := largeLab()
	for p := range l.Ports() {
		p.Speed = 0
	}
	r := Run(l.Fabric, Options{})
	testenv.Equal(t, "lines", len(r.Unchecked), maxAlike+1)
	testenv.Equal(t, "last", r.Unchecked[maxAlike], "34980 more cables have an unknown width or speed")
}
