package check

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/weft/weft/ib"
	"github.com/weft/weft/internal/subnet/fattree"
	"github.com/weft/weft/internal/subnet/symmetry"
	"github.com/weft/weft/internal/subnet/topology"
	"github.com/weft/weft/internal/testenv"
)

func parsed(text string) *ib.Fabric { return testenv.Must(topology.Read("f", strings.NewReader(text))) }

// dumped returns what the net format keeps of the fabric.
func (l lab) dumped() *ib.Fabric {
	var b strings.Builder
	if err := topology.WriteNet(&b, l.Fabric); err != nil {
		panic(err)
	}
	return parsed(b.String())
}

// rename takes pairs of an old and a new description.
func (l lab) rename(names ...string) {
	for i := 0; i < len(names); i += 2 {
		l.node(names[i]).Description = names[i+1]
	}
}

// renew gives nodes other GUIDs, and keeps their order.
func (l lab) renew(names ...string) {
	for _, name := range names {
		n := l.node(name)
		n.GUID += 0x100
		for _, p := range n.Ports {
			p.GUID = n.GUID
		}
	}
}

// addAggregationNodes puts one on port 6 of each switch.
func (l lab) addAggregationNodes() {
	for _, name := range []string{"s1", "s2"} {
		l.add(name+" Aggregation Node", ib.Adapter, 1)
		connect(l.at(name+"/6"), l.at(name+" Aggregation Node/1"))
	}
}

func TestExpectedRates(t *testing.T) {
	runs := func(l lab, w ib.Width, s, best ib.Speed) {
		l.both("h1/1", func(p *ib.Port) { p.Width, p.Speed, p.SupportedSpeeds = w, s, best })
	}
	expected := newLab()
	expected.both("h2/1", func(p *ib.Port) { p.Width, p.Speed = 0, 0 })
	play(t, Options{Expect: expected.dumped()}, []scenario{
		{"older ends", func(l lab) { runs(l, ib.Width4x, ib.EDR, ib.EDR) }, "slower_link s1[1] to h1[1] runs at EDR where HDR was expected"},
		{"degraded too", func(l lab) { runs(l, ib.Width1x, ib.HDR, ib.HDR) },
			"degraded_link s1[1] to h1[1] runs at 1x where both ends support 4x; 4x HDR was expected"},
		{"faster", func(l lab) { runs(l, ib.Width4x, ib.NDR, ib.NDR) },
			"(faster_link) 1 cable faster than expected: s1[1] to h1[1] at NDR where HDR was expected"},
		{"the file does not say", func(l lab) { l.both("h2/1", func(p *ib.Port) { p.Speed, p.SupportedSpeeds = ib.SDR, ib.SDR }) }, ""},
	})
}

func TestReplacedNodes(t *testing.T) {
	expected := newLab()
	expected.addAggregationNodes()
	const s2 = "replaced_node s2 (0x0000000000000002) was replaced by s2 (0x0000000000000102)"
	with := func(change func(lab)) func(lab) { return func(l lab) { l.addAggregationNodes(); change(l) } }
	play(t, Options{Expect: expected.Fabric}, []scenario{
		{"a switch", with(func(l lab) { l.renew("s2", "s2 Aggregation Node") }), s2},
		{"and its host", with(func(l lab) { l.renew("s2", "h3") }),
			s2 + "\nreplaced_node h3 (0x0000000000000005) was replaced by h3 (0x0000000000000105), on s2[1]"},
		{"and a cable forgotten", with(func(l lab) { l.renew("s2"); l.pull("s1/8") }), s2 + "\nmissing_cable s1[8] to s2[8] is missing"},
		{"another switch on one cable", with(func(l lab) {
			l.remove("s2", "h3", "s2 Aggregation Node")
			l.add("s3", ib.Switch, 2)
			l.plug("s1/7 s3/1")
		}), "missing_node s2 (0x0000000000000002) is missing, with 4 cables to h3[1], s2 Aggregation Node[1], s1[7], s1[8]\n" +
			"missing_node h3 (0x0000000000000005) is missing, with 1 cable to s2[1]\n" +
			"unexpected_cable s1[7] to s3[1] is not among the expected cables"},
		{"an aggregation node gone", with(func(l lab) { l.remove("s2 Aggregation Node") }),
			"missing_node s2 Aggregation Node (0x0000000000000007) is missing, with 1 cable to s2[6]"},
	})
}

const plan = `Switch 8 "s2"
[1] "h3"[1]
[7] "s1"[7]
[8] "s1"[8]
Switch 8 "s1"
[1] "h1"[1]
[2] "h2"[1]
[7] "s2"[7]
[8] "s2"[8]
Ca 1 "h3"
[1] "s2"[1]
Ca 1 "h2"
[1] "s1"[2]
Ca 1 "h1"
[1] "s1"[1]
`

func TestPlan(t *testing.T) {
	play(t, Options{Expect: parsed(plan)}, []scenario{
		{"as planned", func(lab) {}, ""},
		{"real names", func(l lab) { l.rename("s1", "MF0;s1:MQM9701/U1", "h2", "H2.example.org mlx5_0", "h3", "h3 HCA-1") }, ""},
		{"aggregation nodes", lab.addAggregationNodes, ""},
		{"swapped", func(l lab) { l.plug("h2/1 s2/1", "h3/1 s1/2"); l.rename("h2", "h2 mlx5_0") },
			"moved_cable h3[1] goes to s1[2] instead of s2[1]\nmoved_cable h2 mlx5_0[1] goes to s2[1] instead of s1[2]"},
		{"another host", func(l lab) { l.rename("h2", "h9") }, "replaced_node h2 was replaced by h9 (0x0000000000000004), on s1[2]"},
		{"missing", func(l lab) { l.remove("h2") }, "missing_node h2 is missing, with 1 cable to s1[2]"},
		{"a second adapter", func(l lab) {
			l.add("new", ib.Adapter, 1)
			l.plug("h2/1 s1/3", "new/1 s1/2")
			l.rename("h2", "h2 mlx5_0", "new", "h2 mlx5_1")
		}, "unexpected_cable s1[3] to h2 mlx5_0[1] is not among the expected cables"},
		{"no names", func(l lab) { l.rename("s2", "Quantum Mellanox Technologies", "h3", "localhost HCA-1") },
			"(unnamed_node) 2 nodes without a name, matched by cables alone: " +
				"Quantum Mellanox Technologies (0x0000000000000002) for s2, localhost HCA-1 (0x0000000000000005) for h3"},
	})
}

func TestPlansAsPeopleWriteThem(t *testing.T) {
	const slower = "slower_link s1[1] to h1[1] runs at HDR where NDR was expected"
	for _, c := range []struct{ old, with, want string }{
		{`8 "s1"`, `8 "s1" # in rack "A3"`, ""},
		{`"s1"`, `"s1.example.org"`, ""},
		{`[1] "h1"[1]`, `[1] "h1"[1] # NDR`, slower},
		{`[1] "h1"[1]`, `[1] "h1"[1] # rack 3, 4x NDR, the "blue" cable`, slower},
		{`[1] "h1"[1]`, `[1] "h1"[1] # 2x PDU`, ""},
	} {
		play(t, Options{Expect: parsed(strings.ReplaceAll(plan, c.old, c.with))}, []scenario{{c.with, func(lab) {}, c.want}})
	}
	_, err := topology.Read("f", strings.NewReader(strings.Replace(plan, `[1] "h1"[1]`, `[1] "h1"[1] # 4xNRD`, 1)))
	testenv.ErrorSays(t, err, `f:6: "NRD" is none of`)
	play(t, Options{Expect: parsed("[root@ufm ~]# ibnetdiscover\n" + plan + "admin@ufm:~$\n")}, []scenario{
		{"switches as they left the factory", func(l lab) { l.rename("s1", "MF0;switch:MQM9700/U1", "s2", "MF0;switch-1a2b3c:MQM9700/U1") },
			"(unnamed_node) 2 nodes without a name, matched by cables alone: " +
				"MF0;switch:MQM9700/U1 (0x0000000000000001) for s1, MF0;switch-1a2b3c:MQM9700/U1 (0x0000000000000002) for s2"},
	})
}

func TestAPlanOfWholeHostsLeavesTheirRailsToTheNotes(t *testing.T) {
	var plan, fabric strings.Builder
	for rail := range 2 {
		fmt.Fprintf(&plan, "Switch 4 \"leaf%d\"\n", rail)
		fmt.Fprintf(&fabric, "switchguid=%d\nSwitch 4 \"leaf%d\"\n", 1+rail, rail)
		for port := 1; port <= 4; port++ {
			fmt.Fprintf(&plan, "[%d] \"gpu%[1]d\"[%d]\n", port, 1+rail)
			fmt.Fprintf(&fabric, "[%d] \"gpu%[1]d mlx5_%d\"[1]\n", port, rail)
		}
	}
	for host := 1; host <= 4; host++ {
		fmt.Fprintf(&plan, "Ca 2 \"gpu%d\"\n[1] \"leaf0\"[%[1]d]\n[2] \"leaf1\"[%[1]d]\n", host)
		for rail := range 2 {
			fmt.Fprintf(&fabric, "caguid=%d%d\nCa 1 \"gpu%[1]d mlx5_%[2]d\"\n[1] \"leaf%[2]d\"[%[1]d]\n", host, rail)
		}
	}
	swapped := parsed(strings.NewReplacer("gpu3 mlx5_0", "gpu3 mlx5_1", "gpu3 mlx5_1", "gpu3 mlx5_0").Replace(fabric.String()))
	r := Run(swapped, Options{Expect: parsed(plan.String()), Structure: fattree.StructureOf(swapped), FromFile: true})
	testenv.Equal(t, "findings", len(r.Findings), 0)
	testenv.Equal(t, "the last note", r.Notes[len(r.Notes)-1].Kind, symmetry.BrokenRail)
}

func TestAPlanMayGiveAHostAllItsPorts(t *testing.T) {
	host := parsed(strings.NewReplacer("Ca 1 \"h3\"\n[1] \"s2\"[1]\n", "", `"h3"[1]`, `"h2"[2]`,
		`Ca 1 "h2"`, "Ca 2 \"h2\"\n[2] \"s2\"[1]").Replace(plan))
	named := func(change func(lab)) func(lab) {
		return func(l lab) { change(l); l.rename("h2", "h2 mlx5_0") }
	}
	play(t, Options{Expect: host}, []scenario{
		{"as planned", named(func(l lab) { l.rename("h3", "h2 mlx5_1") }), ""},
		{"one moved", named(func(l lab) { l.plug("h3/1 s2/2"); l.rename("h3", "h2 mlx5_1") }),
			"moved_cable h2 mlx5_1[1] goes to s2[2] instead of s2[1]"},
		{"both moved", named(func(l lab) { l.plug("h2/1 s1/3", "h3/1 s2/2"); l.rename("h3", "h2 mlx5_1") }),
			"moved_cable h2 mlx5_1[1] goes to s2[2] instead of s2[1]\nmoved_cable h2 mlx5_0[1] goes to s1[3] instead of s1[2]"},
		{"one missing", named(func(l lab) { l.remove("h3") }), "missing_cable s2[1] to h2[2] is missing"},
	})
}

func TestAmbiguousNames(t *testing.T) {
	switches := strings.NewReplacer(`8 "s1"`, `8 "s1" # "s"`, `8 "s2"`, `8 "s2" # "s"`).Replace(plan)
	play(t, Options{Expect: parsed(switches)}, []scenario{
		{"settled by cables", func(l lab) { l.rename("s1", "s", "s2", "s") }, ""},
		{"by most cables", func(l lab) { l.plug("h3/1 s1/3"); l.rename("s1", "s", "s2", "s") }, "moved_cable h3[1] goes to s[3] instead of s[1]"},
	})
	l := newLab()
	l.rename("s1", "s", "s2", "s", "h1", "h a", "h2", "h a", "h3", "h a")
	all := strings.NewReplacer(`1 "h1"`, `1 "h1" # "h a"`, `1 "h2"`, `1 "h2" # "h a"`, `1 "h3"`, `1 "h3" # "h a"`).Replace(switches)
	r := Run(l.Fabric, Options{Expect: parsed(all)})
	testenv.Equal(t, "findings", len(r.Findings), 0)
	testenv.Equal(t, "unchecked", r.Unchecked[1],
		`the name "s" is ambiguous, and the cables do not settle it: 2 nodes expected, and it fits s (0x0000000000000001), s (0x0000000000000002)`)
}

func TestAPlanMayUseTheNamesFromBeforeAMap(t *testing.T) {
	l := newLab()
	says(t, Run(l.Fabric, Options{Expect: parsed(plan), Aliases: topology.Names{4: "filer"}.Apply(l.Fabric)}))
}

const netLimits = "(file_limits) the file cannot show port states, subnet managers, the widths and speeds that ports support, or error counters"

func TestAReportMatchesByPortGUID(t *testing.T) {
	for _, second := range []string{"c2", "c9"} { // only with the first does the report know that the ports are of one adapter
		guids := strings.NewReplacer("??", second)
		dump := parsed(guids.Replace(`switchguid=0xb0(b1)
			Switch 2 "s"
			[1] "h"[1]
			[2] "h"[2]
			caguid=0xc0
			Ca 2 "h"
			[1](c1) "s"[1] # 4xHDR
			[2](??) "s"[2]`))
		report := parsed(guids.Replace(`CA 1 1 0xc1 4x HDR - SW 3 1 0xb1 ( 'x' - 'y' )
			CA 2 2 0x?? 4x HDR - SW 3 2 0xb1 ( 'x' - 'y' )
			SW 3 1 0xb1 4x HDR - CA 1 1 0xc1 ( 'y' - 'x' )
			SW 3 2 0xb1 4x HDR - CA 2 2 0x?? ( 'y' - 'x' )`))
		says(t, Run(dump, Options{Expect: report, FromFile: true}), netLimits)
		says(t, Run(report, Options{Expect: dump, FromFile: true}), netLimits)
	}
}

func TestAReportMatchesAPlanWithTheGUIDsOfNodes(t *testing.T) {
	plan := parsed("switchguid=0xb0\nSwitch 1 \"s\"\n[1] \"h\"[1]\ncaguid=0xc0\nCa 1 \"h\"\n[1] \"s\"[1]")
	report := parsed("SW 3 1 0xb0 4x HDR - CA 1 1 0xc1 ( 's' - 'h' )")
	says(t, Run(report, Options{Expect: plan, FromFile: true}), netLimits)
	testenv.Equal(t, "findings the other way round", len(Run(plan, Options{Expect: report, FromFile: true}).Findings), 0)
}

func TestACableRunsAtTheRateOfItsSlowerEnd(t *testing.T) {
	l := newLab()
	edited := l.dumped()
	edited.Nodes[0].Port(1).Speed = ib.EDR
	says(t, Run(edited, Options{Expect: l.Fabric, FromFile: true}), "slower_link s1[1] to h1[1] runs at EDR where HDR was expected", netLimits)
	says(t, Run(lab{Fabric: edited}.dumped(), Options{Expect: edited, FromFile: true}), netLimits)

	l.plug("h1/1 s1/3")
	l.both("h1/1", func(p *ib.Port) { p.Speed, p.SupportedSpeeds = ib.EDR, ib.EDR })
	says(t, Run(l.Fabric, Options{Expect: newLab().Fabric}), "moved_cable h1[1] goes to s1[3] instead of s1[1]",
		"slower_link s1[3] to h1[1] runs at EDR where HDR was expected")
}

func TestWhatAFileCannotShow(t *testing.T) {
	l := newLab()
	says(t, Run(l.Fabric, Options{FromFile: true}))
	says(t, Run(l.dumped(), Options{FromFile: true, Expect: parsed(plan)}), netLimits)
	says(t, Run(parsed(plan), Options{FromFile: true, Expect: l.Fabric}),
		"(file_limits) the file cannot show port states, subnet managers, widths, speeds, or error counters")
	for _, o := range []Options{{FromFile: true, Since: l.Fabric}, {FromFile: true, Thresholds: Thresholds{}}} {
		says(t, Run(l.dumped(), o), netLimits, "? errors: the file has no counters to compare")
	}
	for p := range l.Ports() {
		p.Counters = nil
	}
	says(t, Run(l.Fabric, Options{FromFile: true}), "(file_limits) the file cannot show error counters, since it was saved without them")
}

func TestIncompleteDumps(t *testing.T) {
	partial := newLab()
	partial.remove("s2", "h3", "h2")
	partial.fail("s1/7", "s1/8")
	const cables = "s1[7] to s2[7], s1[8] to s2[8], s2[1] to h3[1]"
	says(t, Run(newLab().Fabric, Options{Expect: partial.dumped()}), "unexpected_cable s1[2] to h2[1] is not among the expected cables",
		"(incomplete_baseline) the saved walk of the expected fabric was incomplete: s1[7]: no reply, s1[8]: no reply; "+
			"so it says nothing of 3 cables: "+cables)
	says(t, Run(partial.dumped(), Options{Expect: newLab().Fabric, FromFile: true}),
		"missing_node h2 (0x0000000000000004) is missing, with 1 cable to s1[2]", netLimits,
		"? s1[7]: no reply", "? s1[8]: no reply", "? 3 expected cables behind ports that could not be read: "+cables)
	partial.Problems = []ib.Problem{{Err: errors.New("somewhere")}}
	testenv.Equal(t, "findings", len(Run(partial.dumped(), Options{Expect: newLab().Fabric, FromFile: true}).Findings), 0)
}
