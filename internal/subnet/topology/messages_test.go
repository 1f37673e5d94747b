package topology

import (
	"fmt"
	"strings"
	"testing"

	"github.com/weft/weft/ib"
	. "github.com/weft/weft/internal/testenv"
)

const progress = `DR path slid 0; dlid 0; 0,2 -> new Switch {00000000000000a0} portnum 0 lid 0-0 ""` + "\n"

func timeout(request string) string {
	return "src/query_smp.c:195; umad (DR path slid 0; dlid 0; " + request + ") bad status 110; Connection timed out\n"
}

func problemPorts(f *ib.Fabric) string {
	var at []string
	for _, p := range f.Problems {
		if p.Port == nil {
			at = append(at, "nowhere")
		} else {
			at = append(at, fmt.Sprintf("%x/%d", uint64(p.Port.Node.GUID), p.Port.Number))
		}
	}
	return strings.Join(at, " ")
}

func TestWarningsBecomeProblemsAtTheirPorts(t *testing.T) {
	for messages, want := range map[string]string{
		timeout("0,2,4 Attr 0x11:0"):                                "a0/4",
		timeout("0,2,4 Attr 0x11:0") + timeout("0,2,4 Attr 0x11:0"): "a0/4",
		timeout("0,2,1 Attr 0x15:3"):                                "b0/3",
		timeout("0,2,1 Attr 0x15:0"):                                "b0/0",
		timeout("0,2,1,4 Attr 0x10:0"):                              "b0/4",
		timeout("0,2,4,1 Attr 0x11:0"):                              "nowhere",
		timeout("0,2,9 Attr 0x11:0"):                                "nowhere",
		timeout("0,2 Attr 0x12:0") + timeout("0,2 Attr 0xff90:1"):   "",
		"# " + timeout("0,2,4 Attr 0x11:0"):                         "",
		progress:                                                    "",

		"/var/tmp/rdma-core-1.0/libibnetdisc/query_smp.c:9; mad (DR path slid 0; dlid 0; 0,2 Attr 0x15:4) bad status 0x1c\n": "a0/4",
		"ibwarn: [7] _do_madrpc: recv failed: Connection timed out\n" +
			"ibwarn: [7] handle_port: NodeInfo on DR path slid 0; dlid 0; 0,2,4 failed, skipping port\n": "a0/4",
		"ibwarn: [7] discover: can't reach node DR path 0,2,1 port 2\n":                   "b0/2",
		"./libibnetdisc/query_smp.c:80; send failed; -5\n":                                "nowhere",
		"ibwarn: [7] sim_connect: attached as client 0 at node \"host\"\n":                "",
		"WARNING failed to open node name map \"names\" (No such file or directory)\n":    "",
		"/usr/sbin/ibnetdiscover: iberror: failed: caching ibnetdiscover data failed\n\n": "",
	} {
		for _, sample := range []string{netSample, portsSample} {
			Equal(t, messages, problemPorts(read(t, messages+sample)), want)
		}
	}
}

func TestAWarningMayInterruptAnyLine(t *testing.T) {
	const header = len("#\n# Topology file: generated on Tue Jun  2 14:15:10 2026\n#\n")
	warning := timeout("0,2,4 Attr 0x11:0")
	for _, sample := range []string{progress + netSample[header:], progress + portsSample} {
		want := read(t, warning+sample)
		for i := 0; i < len(sample); i += 7 { // every byte would take seconds under the race detector
			if strings.HasSuffix(strings.TrimRight(sample[:i], " "), "\n#") { // that is how one is commented out
				continue
			}
			sameFabric(t, read(t, sample[:i]+[]string{"", "./libibnetdisc/"}[i%2]+warning+sample[i:]), want)
		}
	}
}

func TestADescriptionIsNoWarning(t *testing.T) {
	const odd = "ibwarn: [1] x: failed"
	for _, text := range []string{
		strings.ReplaceAll(netSample, `"host"`, `"`+odd+`"`), strings.ReplaceAll(portsSample, "'host'", "'"+odd+"'"),
	} {
		f := read(t, text)
		Equal(t, "the description", f.Nodes[2].Description, odd)
		Equal(t, "problems", len(f.Problems), 0)
	}
}

func TestARunThatFailed(t *testing.T) {
	_, err := Read("f", strings.NewReader("ibwarn: [7] mad_rpc_open_port: can't open UMAD port ((null):0)\n"+
		"ibnetdiscover: iberror: failed: discover failed\n"))
	ErrorSays(t, err, "f:1: ", "ibnetdiscover failed", "can't open UMAD port")
	alone := read(t, "# Initiated from node c0 port c1\nCa 1 \"H-00000000000000c0\"\n")
	ErrorIs(t, alone.Problems[0].Err, ib.ErrCutShort)
}
