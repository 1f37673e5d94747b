package ib_test

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/weft/weft/ib"
	"github.com/weft/weft/ib/mad"
	"github.com/weft/weft/internal/subnet/ibsim"
	. "github.com/weft/weft/internal/testenv"
)

func TestMain(m *testing.M) { Main(m, nil) }

// A lab is a simulated fabric.
type lab struct {
	*testing.T
	*ibsim.Simulator
	ctx context.Context
}

func newLab(t *testing.T, fabric string) *lab {
	Need(t, ibsim.Missing() == "", ibsim.Missing())
	l := &lab{T: t, ctx: Context(t)}
	l.Simulator = Must(ibsim.Start(l.ctx, t.TempDir(), fabric))
	t.Cleanup(l.Stop)
	return l
}

// configure has OpenSM bring the fabric up and leave.
func (l *lab) configure() { NoError(l, l.Manager(l.ctx, "-o").Run()) }

func (l *lab) tell(commands ...string) { NoError(l, l.Tell(l.ctx, commands...)) }

func (l *lab) port() mad.Port { return Must(mad.OpenSimulator(&mad.SimulatorConfig{Socket: l.Socket})) }

// clientOn returns a client after whose end the pool must have all its datagrams.
func (l *lab) clientOn(port mad.Port) *mad.Client {
	pool := mad.NewPool(0)
	c := Must(mad.NewClient(port, &mad.ClientConfig{Pool: pool}))
	l.Cleanup(func() { NoError(l, errors.Join(c.Close(), pool.Close())) })
	return c
}

func (l *lab) discover() (*ib.Fabric, *mad.Client) {
	c := l.clientOn(l.port())
	return Must(ib.Discover(l.ctx, c)), c
}

func (l *lab) output(tool ...string) string {
	l.Helper()
	out, err := l.Tool(l.ctx, tool...).Output()
	NoError(l, err)
	return string(out)
}

func named(f *ib.Fabric, description string) *ib.Node {
	return f.Nodes[slices.IndexFunc(f.Nodes, func(n *ib.Node) bool { return n.Description == description })]
}

func (l *lab) sameLines(what string, got, want []string) {
	l.Helper()
	slices.Sort(got)
	slices.Sort(want)
	if len(want) == 0 || !slices.Equal(got, want) {
		l.Fatalf("%s: got\n%s\nwant\n%s", what, strings.Join(got, "\n"), strings.Join(want, "\n"))
	}
}

var (
	discoveredEnd = `(\w\w) +(\d+) +(\d+) (0x\w+)`
	discovered    = regexp.MustCompile(discoveredEnd + ` (\w+) (\w+) - ` + discoveredEnd + ` \( '(.*)' - '(.*)' \)`)
	linkInfo      = regexp.MustCompile(`(?m)^(0x\w+) ".*" +(\d+) +(\d+)\[  \] ==\( *(?:(\w+) +[\d.]+ Gbps(?: \(FDR10\))?)? +(\w+)/ *\w+\)==>`)
)

// agreesWithTheTools compares every end of every cable with ibnetdiscover, and every port with iblinkinfo.
func (l *lab) agreesWithTheTools(f *ib.Fabric) {
	l.Helper()
	Equal(l, "problems", fmt.Sprint(f.Problems), "[]")
	var cables, ports, theirCables, theirPorts []string
	end := func(p *ib.Port) string {
		return fmt.Sprint([]string{"", "CA", "SW", "RT"}[p.Node.Type], " ", p.LID, " ", p.Number, " ", p.GUID)
	}
	for p := range f.Ports() {
		width := ""
		if p.Peer != nil {
			cables = append(cables, fmt.Sprintln(end(p), p.Width, p.Speed, end(p.Peer), p.Node.Description, p.Peer.Node.Description))
			width = strings.ToUpper(p.Width.String())
		}
		if p.Number > 0 {
			ports = append(ports, fmt.Sprintln(p.GUID, p.LID, p.Number, width, []string{"", "Down", "Initialize", "Armed", "Active"}[p.State]))
		}
	}
	for _, m := range discovered.FindAllStringSubmatch(l.output("ibnetdiscover", "-p"), -1) {
		theirCables = append(theirCables, strings.Join(m[1:], " ")+"\n")
	}
	for _, m := range linkInfo.FindAllStringSubmatch(l.output("iblinkinfo", "-l"), -1) {
		theirPorts = append(theirPorts, strings.Join(m[1:], " ")+"\n")
	}
	l.sameLines("the cables", cables, theirCables)
	l.sameLines("the ports", ports, theirPorts)
}

var counterLine = regexp.MustCompile(`(?m)^(\w+):\.*(\d+)$`)

// perfquery returns the counters of a port, with those of 64 bits in the place of the others.
func (l *lab) perfquery(p *ib.Port) map[string]uint64 {
	lid, number, values := fmt.Sprint(p.LID), fmt.Sprint(p.Number), map[string]uint64{}
	for _, m := range counterLine.FindAllStringSubmatch(l.output("perfquery", lid, number)+l.output("perfquery", "-x", lid, number), -1) {
		values[m[1]] = Must(strconv.ParseUint(m[2], 10, 64))
	}
	return values
}
