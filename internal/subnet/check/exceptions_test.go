package check

import (
	"strings"
	"testing"

	"github.com/weft/weft/ib"
	"github.com/weft/weft/internal/testenv"
)

func exceptions(text string) *Exceptions {
	return testenv.Must(ReadExceptions("known", strings.NewReader(text)))
}

func TestWaysToNameAFinding(t *testing.T) {
	l := newLab()
	l.reads("h2/1", ib.RcvErrors, 3, false)
	l.at("h2/1").GUID = 0x44
	l.rename("h2", "h2 mlx5_0", "s1", "MF0;leaf #1:MQM9701/U1")
	for _, name := range []string{
		"h2", "h2.example.org", "H2  mlx5_0", "h2[1]", "h2 mlx5_0/1 # the cable is missing", `"leaf #1"[2]`, `"MF0;leaf #1:MQM9701/U1" # all of it`,
		"0x4", "0X0000000000000001/2", "0x44", "0x44[1]",
	} {
		says(t, Run(l.Fabric, Options{Accept: exceptions("\ufeff# known\r\nport_errors\t" + name)}), "accepted port_errors")
	}
	for _, line := range []string{"port_errors h1", "port_errors 0x1/3", "port_errors h2 mlx5_1", "degraded_link h2", "no_master"} {
		says(t, Run(l.Fabric, Options{Accept: exceptions(line)}), "port_errors h2 mlx5_0[1] to MF0;leaf #1:MQM9701/U1[2]: PortRcvErrors is 3",
			"(unused_exception) this exception matches no finding: "+line)
	}
}

func TestAPastedReportAcceptsItsFindings(t *testing.T) {
	damaged := func(errors uint64) *ib.Fabric {
		l := newLab()
		l.add("h4", ib.Adapter, 1)
		l.add("h5", ib.Adapter, 1)
		l.remove("h2", "h3")
		l.plug("h4/1 s2/1", "h5/1 s2/2", "h1/1 s1/3")
		l.pull("s1/8")
		l.at("h5/1").LID, l.at("h5/1").State, l.Managers = 4, ib.Armed, nil
		l.both("s1/7", func(p *ib.Port) { p.Width = ib.Width1x })
		l.reads("s1/7", ib.RcvErrors, errors, false)
		return l.Fabric
	}
	for _, c := range []struct {
		actual   func(uint64) *ib.Fabric
		expected *ib.Fabric
		findings int
	}{
		{damaged, newLab().Fabric, 10}, {damaged, parsed(plan), 10}, {func(uint64) *ib.Fabric { return parsed(plan) }, damaged(0), 5},
	} {
		o := Options{Expect: c.expected, FromFile: true}
		for range 2 { // the second time, the lines are those of accepted findings
			var text strings.Builder
			testenv.NoError(t, Run(c.actual(3), o).WriteText(&text))
			o.Accept = exceptions(text.String())
			r := Run(c.actual(70), o)
			testenv.Equal(t, "findings despite\n"+text.String(), len(r.Findings), 0)
			testenv.Equal(t, "accepted", len(r.Accepted), c.findings)
		}
	}
}

func TestAnExceptionCoversNoOtherNode(t *testing.T) {
	l := newLab()
	l.remove("s2", "h3")
	for _, line := range []string{"missing_node s1", "missing_node s2[1]", "missing_node h3"} {
		r := Run(l.Fabric, Options{Expect: newLab().Fabric, Accept: exceptions(line)})
		testenv.Equal(t, "the switch is missing despite "+line, strings.HasPrefix(r.Findings[0].Text, "s2 "), true)
	}
}

func TestAnAcceptedPortMayStaySaturated(t *testing.T) {
	l := newLab()
	l.reads("h2/1", ib.SymbolErrors, 65535, true)
	says(t, Run(l.Fabric, Options{Since: l.Fabric, Accept: exceptions("port_errors h2")}))
}

func TestBrokenExceptions(t *testing.T) {
	for line, want := range map[string]string{
		"degraded leaf[1]":      `known:2: "degraded" is no kind of finding; those are no_master`,
		"port_errors # all":     "known:2: port_errors needs a node or a port",
		`port_errors "leaf`:     "needs a node or a port",
		"port_errors leaf[x]":   "needs a node or a port",
		"port_errors leaf[256]": `port "256" is not a number up to 255`,
	} {
		_, err := ReadExceptions("known", strings.NewReader("\n"+line))
		testenv.ErrorSays(t, err, want)
	}
}
