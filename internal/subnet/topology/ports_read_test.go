package topology

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/weft/weft/ib"
	. "github.com/weft/weft/internal/testenv"
)

// portsSample is the fabric of netSample as "ibnetdiscover -p" writes it.
const portsSample = `RT    16  1 0x00000000000000d1 8x SDR - SW     2  4 0x00000000000000b0 ( '' - 'leaf' )
SW     2  4 0x00000000000000b0 8x SDR - RT    16  1 0x00000000000000d1 ( 'leaf' - '' )
SW     2  3 0x00000000000000b0 ?? ??? - CA     4  1 0x00000000000000c1 ( 'leaf' - 'host' )
SW     2  2 0x00000000000000b0 1x FDR10 - SW     1  2 0x00000000000000a0 ( 'leaf' - 'Al's spine' )
SW     2  1 0x00000000000000b0 4x NDR - SW     1  1 0x00000000000000a0 ( 'leaf' - 'Al's spine' )
SW     1  4 0x00000000000000a0 4x SDR                                    'Al's spine'
SW     1  3 0x00000000000000a0 2x HDR - CA     8  2 0x00000000000000c2 ( 'Al's spine' - 'host' )
SW     1  2 0x00000000000000a0 1x FDR10 - SW     2  2 0x00000000000000b0 ( 'Al's spine' - 'leaf' )
SW     1  1 0x00000000000000a0 4x NDR - SW     2  1 0x00000000000000b0 ( 'Al's spine' - 'leaf' )
CA     8  2 0x00000000000000c2 2x HDR - SW     1  3 0x00000000000000a0 ( 'host' - 'Al's spine' )
CA     4  1 0x00000000000000c1 ?? ??? - SW     2  3 0x00000000000000b0 ( 'host' - 'leaf' )
`

func TestPortsReport(t *testing.T) {
	f := read(t, portsSample)
	var got strings.Builder
	for a, b := range f.Links() {
		fmt.Fprintf(&got, "%s/%d %s/%d %x lid %d %v %v\n", a.Node.Description, a.Number, b.Node.Description, b.Number, uint64(b.GUID), b.LID,
			a.Width, a.Speed)
	}
	Equal(t, "cables", got.String(), `Al's spine/1 leaf/1 b0 lid 2 4x NDR
Al's spine/2 leaf/2 b0 lid 2 1x FDR10
Al's spine/3 host/2 c2 lid 8 2x HDR
leaf/3 host/1 c1 lid 4 unknown unknown
leaf/4 /1 d1 lid 16 8x SDR
`)
	Equal(t, "nodes", len(f.Nodes), 4)
	Equal(t, "the speed of a port without a cable", f.Nodes[0].Port(4).Speed, 0)
	converted := read(t, written(WriteNet, f))
	sameFabric(t, converted, f)
	Equal(t, "GUIDs that are marked as those of ports", strings.Count(written(WriteJSON, converted), `"guid_origin":"port"`), 2)

	Names{0xc0: "by its node GUID"}.Apply(f)
	Equal(t, "the name", f.Nodes[2].Description, "by its node GUID")
}

func TestASortedReportHasNoRoutes(t *testing.T) {
	sorted := strings.Join(slices.Sorted(strings.Lines(portsSample)), "")
	Equal(t, "problems", problemPorts(read(t, timeout("0,2,4 Attr 0x11:0")+sorted)), "nowhere")
}

func TestAReportThatHasBeenThroughGrep(t *testing.T) {
	grep := func(prefix string) *ib.Fabric {
		lines := slices.DeleteFunc(slices.Collect(strings.Lines(portsSample)), func(line string) bool { return !strings.HasPrefix(line, prefix) })
		return read(t, strings.Join(lines, ""))
	}
	sameFabric(t, grep("SW"), read(t, portsSample))
	adapters := grep("CA")
	Equal(t, "nodes", len(adapters.Nodes), 3)
	Equal(t, "problems", len(adapters.Problems), 1)
	ErrorIs(t, adapters.Problems[0].Err, ib.ErrCutShort)
}

func TestBrokenReportIsReportedByLine(t *testing.T) {
	refused(t, portsSample, []breakage{
		{portsSample, portsSample[:len(portsSample)-5], "f:11: \"CA     4"},
		{"SW     2  3", "SW     2  4", "f:3: port 4 of this node is listed twice"},
		{"SW     1  4", "SW     1  400", `f:6: port "400"`},
	})
}
