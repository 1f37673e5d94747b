package topology

import (
	"encoding/json"
	"io"
	"strings"
	"testing"

	"github.com/weft/weft/ib"
	. "github.com/weft/weft/internal/testenv"
)

// Scripts depend on these names.
func TestJSONShape(t *testing.T) {
	text := written(WriteJSON, everything())
	Equal(t, "valid", json.Valid([]byte(text)), true)
	Equal(t, "the version first", strings.HasPrefix(text, `{"version":1,"time":"2026-`), true)
	for _, want := range []string{
		`"local":{"guid":"0x00000000000000c0","port":2}`,
		`{"guid":"0x00000000000000a0","system_guid":"0x00000000000000af","type":"switch","description":"spine \"one\"",` +
			`"vendor_id":713,"device_id":54000,"num_ports":4,"ports":[`,
		`{"number":2,"guid":"0x00000000000000c2","lid":8,"lmc":2,"state":"armed","physical_state":"up","width":"2x","speed":"HDR",` +
			`"supported_widths":"1x|2x|4x","enabled_widths":"1x|2x","supported_speeds":"EDR|HDR|NDR","enabled_speeds":"EDR|HDR",` +
			`"peer":{"guid":"0x00000000000000a0","port":3},"counters":{"SymbolErrorCounter":65535,"LinkDownedCounter":0,` +
			`"PortXmitData":18446744073709551615},"saturated":["SymbolErrorCounter"]}`,
		`{"at":{"guid":"0x00000000000000c0","port":2},"master":true,"priority":15}`,
		`{"error":"odd\\x1b\\xff","error_hex":"6f64641bff","duplicate_guid":false}`,
	} {
		if !strings.Contains(text, want) {
			t.Errorf("no %s in:\n%s", want, text)
		}
	}
}

func TestNetSuitsIbsim(t *testing.T) {
	f := cabling()
	f.Local.Width, f.Local.Speed = ib.Width4x, 0 // the other end has 2x HDR
	text := written(WriteNet, f)
	Equal(t, "the first record", strings.Split(text, "\n\n")[1], `vendid=0x0
devid=0x0
caguid=0xc0
Ca	2 "H-00000000000000c0"		# "host"
[1](c1) 	"S-00000000000000b0"[3]		# lid 4 lmc 2 "leaf" lid 2 4x???
[2](c2) 	"S-00000000000000a0"[3]		# lid 8 lmc 2 "spine 'one'" lid 1 2xHDR`)
	Equal(t, "the router's width as an option", strings.HasSuffix(text, " 8xSDR w=4\n"), true)
}

func TestRenamingInANetFileCounts(t *testing.T) {
	text := strings.ReplaceAll(written(WriteNet, cabling()), "spine 'one'", "core")
	Equal(t, "the description", read(t, text).Nodes[0].Description, "core")
}

func TestWritersReportFailure(t *testing.T) {
	r, w := io.Pipe()
	_ = r.Close()
	ErrorIs(t, WriteJSON(w, cabling()), io.ErrClosedPipe)
	ErrorIs(t, WriteNet(w, cabling()), io.ErrClosedPipe)
}
