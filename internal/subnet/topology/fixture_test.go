package topology

import (
	"errors"
	"fmt"
	"io"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/weft/weft/ib"
	. "github.com/weft/weft/internal/testenv"
)

var hostile = []string{
	"", " padded ", strings.Repeat("x", 64), strings.Repeat("\xff", 64), strings.Repeat("é", 300), `a "b" lid 9 lmc 1 1xSDR`, `\x22\`,
	"</script><b>", "# w=1 =", "a\nSwitch 1 \"b\"\r\n", "\x1b[2J\x00\x7f\u009b", "\u202eabc\u2066\u2028", "\ufeff\ufffd",
}

// netSample is as "ibnetdiscover -g" writes: with a chassis, a router, parallel cables and a host with two ports.
const netSample = `#
# Topology file: generated on Tue Jun  2 14:15:10 2026
#
# Initiated from node 00000000000000c0 port 00000000000000c2

Chassis 1 (guid 0xaf)

# Spine Nodes
vendid=0x2c9
devid=0xd2f0
sysimgguid=0xaf		# Chassis 1
switchguid=0xa0(a1)	# ISR9288 Spine 1 Chip 1
Switch	4 "S-00000000000000a0"		# "spine "one"" enhanced port 0 lid 1 lmc 0
[1][ext 7]	"S-00000000000000b0"[1]		# "leaf" lid 2 4xNDR
[2]	"S-00000000000000b0"[2]		# "leaf" lid 2 1xFDR10
[3]	"H-00000000000000c0"[2](c2) 		# "host" lid 8 2xHDR

Non-Chassis Nodes

switchguid=0xb0(b0)	# 
Switch	4 "S-00000000000000b0"		# "leaf" base port 0 lid 2 lmc 0
[1]	"S-00000000000000a0"[1][ext 7]		# "spine "one"" lid 1 4xNDR
[2]	"S-00000000000000a0"[2]		# "spine "one"" lid 1 1xFDR10
[3]	"H-00000000000000c0"[1](c1) 		# "host" lid 4 4xZDR
[4]	"R-00000000000000d0"[1](d1) 		# "" lid 16 8xSDR s=1 w=4 v=4

caguid=0xc0
Ca	2 "H-00000000000000c0"		# "host"
[2](c2) 	"S-00000000000000a0"[3]		# lid 8 lmc 2 "spine "one"" lid 1 2xHDR
[1](c1) 	"S-00000000000000b0"[3]		# lid 4 lmc 2 "leaf" lid 2 4xZDR

rtguid=0xd0
Rt	1 "R-00000000000000d0"		# ""
[1](d1) 	"S-00000000000000b0"[4]		# lid 16 lmc 0 "leaf" lid 2 8xSDR s=1 w=4 v=4
`

// cabling returns what netSample says.
func cabling() *ib.Fabric {
	spine := &ib.Node{GUID: 0xa0, SystemGUID: 0xaf, Type: ib.Switch, Description: `spine "one"`, NumPorts: 4}
	spine.VendorID, spine.DeviceID = 0x2c9, 0xd2f0
	leaf := &ib.Node{GUID: 0xb0, Type: ib.Switch, Description: "leaf", NumPorts: 4}
	for i := range 5 {
		spine.Ports = append(spine.Ports, &ib.Port{Node: spine, Number: i, GUID: 0xa1, LID: 1})
		leaf.Ports = append(leaf.Ports, &ib.Port{Node: leaf, Number: i, GUID: 0xb0, LID: 2})
	}
	host := &ib.Node{GUID: 0xc0, Type: ib.Adapter, Description: "host", NumPorts: 2}
	host.Ports = []*ib.Port{{Node: host, Number: 1, GUID: 0xc1, LID: 4, LMC: 2}, {Node: host, Number: 2, GUID: 0xc2, LID: 8, LMC: 2}}
	router := &ib.Node{GUID: 0xd0, Type: ib.Router, NumPorts: 1}
	router.Ports = []*ib.Port{{Node: router, Number: 1, GUID: 0xd1, LID: 16}}
	join := func(a, b *ib.Port, w ib.Width, s ib.Speed) {
		a.Peer, b.Peer, a.Width, b.Width, a.Speed, b.Speed = b, a, w, w, s, s
	}
	join(spine.Port(1), leaf.Port(1), ib.Width4x, ib.NDR)
	join(spine.Port(2), leaf.Port(2), ib.Width1x, ib.FDR10)
	join(spine.Port(3), host.Port(2), ib.Width2x, ib.HDR)
	join(leaf.Port(3), host.Port(1), ib.Width4x, 0)
	join(leaf.Port(4), router.Port(1), ib.Width8x, ib.SDR)
	began := time.Date(2026, 6, 2, 14, 15, 10, 0, time.Local)
	return &ib.Fabric{Time: began, Local: host.Port(2), Nodes: []*ib.Node{spine, leaf, host, router}}
}

// everything adds what only JSON can hold.
func everything() *ib.Fabric {
	f := cabling()
	f.Time = f.Time.Add(123)
	p := f.Local
	p.State, p.Physical = ib.Armed, ib.LinkUp
	p.SupportedWidths, p.EnabledWidths = ib.Width1x|ib.Width2x|ib.Width4x, ib.Width1x|ib.Width2x
	p.SupportedSpeeds, p.EnabledSpeeds = ib.EDR|ib.HDR|ib.NDR, ib.EDR|ib.HDR
	p.Counters = []ib.Reading{
		{Counter: ib.SymbolErrors, Value: 65535, Saturated: true}, {Counter: ib.LinkDowns}, {Counter: ib.XmitData, Value: 1<<64 - 1},
	}
	f.Managers = []ib.Manager{{Port: p, Master: true, Priority: 15}, {Port: f.Nodes[0].Port(0)}}
	f.Problems = []ib.Problem{
		{Port: f.Nodes[0].Port(4), Err: fmt.Errorf("behind it: %w", ib.ErrDuplicateGUID)}, {Err: errors.New("odd\x1b\xff")},
	}
	return f
}

func written(write func(io.Writer, *ib.Fabric) error, f *ib.Fabric) string {
	var b strings.Builder
	if err := write(&b, f); err != nil {
		panic(err)
	}
	return b.String()
}

func read(tb testing.TB, text string) *ib.Fabric {
	tb.Helper()
	f, err := Read("f", strings.NewReader(text))
	if err != nil {
		tb.Fatalf("%v in:\n%s", err, text)
	}
	return f
}

func sameFabric(tb testing.TB, got, want *ib.Fabric) {
	tb.Helper()
	Equal(tb, "the time", got.Time.UTC(), want.Time.UTC())
	Equal(tb, "problems", len(got.Problems), len(want.Problems))
	for i, p := range want.Problems {
		q := got.Problems[i]
		Equal(tb, "a problem", fmt.Sprint(q.Port, q.Err, errors.Is(q.Err, ib.ErrDuplicateGUID)),
			fmt.Sprint(p.Port, p.Err, errors.Is(p.Err, ib.ErrDuplicateGUID)))
	}
	if !reflect.DeepEqual([]any{got.Nodes, got.Local, got.Managers}, []any{want.Nodes, want.Local, want.Managers}) {
		tb.Fatalf("got:\n%s\nwant:\n%s", written(WriteJSON, got), written(WriteJSON, want))
	}
}
