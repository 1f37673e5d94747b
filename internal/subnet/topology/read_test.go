package topology

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"regexp"
	"strings"
	"testing"
	"testing/iotest"

	"golang.org/x/text/encoding/unicode"

	"github.com/weft/weft/ib"
	. "github.com/weft/weft/internal/testenv"
)

const namesSample = `# rack 1
0x00000000000000a0 "spine #1" # the old one
0xa0 "the first counts"
00000000000000b0	leaf 1  # no quotes
0000:0000:0000:00ee "elsewhere"
208 "decimal"
0xc0
`

var sampleNames = Names{0xa0: "spine #1", 0xb0: "leaf 1", 0xee: "elsewhere", 0xd0: "decimal"}

func TestUntidyFilesReadTheSame(t *testing.T) {
	replace := func(pairs ...string) func(string) string { return strings.NewReplacer(pairs...).Replace }
	utf16 := func(order unicode.Endianness) func(string) string {
		return func(s string) string { return Must(unicode.UTF16(order, unicode.UseBOM).NewEncoder().String(s)) }
	}
	for name, change := range map[string]func(string) string{
		"clean":       replace(),
		"CRLF":        replace("\n", "\r\n"),
		"BOM":         func(s string) string { return "\ufeff" + s },
		"UTF-16LE":    utf16(unicode.LittleEndian),
		"UTF-16BE":    utf16(unicode.BigEndian),
		"blank lines": func(s string) string { return "\n \n" + strings.ReplaceAll(s, "\n", " \n\t\n  ") },
		"no newline":  strings.TrimSpace,
		"spacing":     replace("\t", " \u00a0 ", "[", "[ ", "]", " ] ", "guid=", "guid = "),
		"upper case": func(s string) string {
			return regexp.MustCompile(`0x[0-9a-f]+|0{8}[0-9a-f]{8}`).ReplaceAllStringFunc(s, strings.ToUpper)
		},
	} {
		t.Run(name, func(t *testing.T) {
			sameFabric(t, read(t, change(netSample)), cabling())
			sameFabric(t, read(t, change(written(WriteJSON, everything()))), everything())
			if names := Must(ReadNames("f", strings.NewReader(change(namesSample)))); !maps.Equal(names, sampleNames) {
				t.Fatal(names)
			}
		})
	}
	sameFabric(t, read(t, strings.ReplaceAll(netSample, "\n", "\n# [1] \"a\"[2]\n")), cabling())
}

func TestShortFormHasTheGUIDsOfIbsim(t *testing.T) {
	f := read(t, `Hca 2 "a"
[2] "s"[1] w=2
Hca 1 "b"
[1] "s" [2] # "s" lid 0 4xHDR
Switch 2 "s"
[1] "a"[2]
[2] "b"
Switch 1 "t"
do Error "s" 30`)
	var got []string
	for p := range f.Ports() {
		got = append(got, fmt.Sprintf("%s:%x:%x", p.Node.Description, uint64(p.Node.GUID), uint64(p.GUID)))
	}
	Equal(t, "ports", strings.Join(got, " "),
		"a:100000:100002 b:100003:100004 s:200000:200000 s:200000:200000 s:200000:200000 t:200001:200001 t:200001:200001")
	Equal(t, "b's speed", f.Nodes[2].Port(2).Peer.Speed, ib.HDR)
}

// A breakage replaces the first occurrence of a text.
type breakage struct{ old, with, want string }

func refused(t *testing.T, good string, cases []breakage) {
	for _, c := range cases {
		t.Run(c.want, func(t *testing.T) {
			text := strings.Replace(good, c.old, c.with, 1)
			for _, r := range []io.Reader{strings.NewReader(text), iotest.OneByteReader(strings.NewReader(text))} {
				_, err := Read("f", r)
				ErrorSays(t, err, c.want)
			}
		})
	}
}

func TestBrokenNetIsReportedByLine(t *testing.T) {
	refused(t, netSample, []breakage{
		{netSample, " \n", "f:1: the file is empty"},
		{netSample, "# nothing\n", "f:1: the file has no nodes"},
		{netSample, "# a note\n{}", "f:2: JSON can have no comments"},
		{"\n", "\r", "f:1: a line ends in CR alone"},
		{"Non-Chassis", "\x1b[2J", `f:18: "\x1b[2J Nodes" is not a node`},
		{"Non-Chassis Nodes", `include "more"`, `f:18: "include \"more\"" is for ibsim alone`},
		{"devid=0xd2f0", "devid=0x1d2f0", `f:10: device ID "0x1d2f0" is not a number up to 65535`},
		{"devid", "david", `f:10: there is no setting "david"`},
		{"caguid=0xc0", "caguid=0xg0", `f:27: "0xg0" is no GUID`},
		{"caguid=0xc0", "caguid=0xc5", `f:28: node "H-00000000000000c0" does not have the GUID that line 27`},
		{"rtguid=0xd0\nRt\t1 \"R-00000000000000d0", "Rt 1 \"R-00000000000000c0", "f:32: node 0x00000000000000c0 is already on line 28"},
		{netSample, "Ca 1 \"a\"\nCa 1 \"a\"", `f:2: node "a" is already on line 1`},
		{"Switch\t4", "Switch 256", "f:13: a node has up to 255 ports"},
		{"Switch\t4", "#", "f:14: this cable comes before"},
		{"[2]\t", "[5]", "f:15: there is no port 5 on this switch"},
		{"[2]\t", "[1]", "f:15: port 1 of this node is listed twice"},
		{"[2]\t", "[2", "f:15: \"[2"},
		{"lid 8 lmc 2", "lid 65536 lmc 2", `f:29: LID "65536"`},
		{"lid 8 lmc 2", "lid 8 lmc 8", "f:29: an LMC is up to 7"},
		{`b0"[2]`, `b1"[2]`, `f:15: spine "one"[2] leads to node "S-00000000000000b1", which is not in the file`},
		{`b0"[2]`, `b0"[9]`, `f:15: spine "one"[2] leads to port 9 of the node on line 21`},
		{`b0"[2]`, `b0"[3]`, `f:15: spine "one"[2] leads to leaf[3], which leads to host[1]`},
		{`b0"[2]`, `a0"[4]`, `f:15: spine "one"[2] leads to spine "one"[4], which has no cable`},
		{`b0"[2]`, `a0"[2]`, `f:15: spine "one"[2] leads to itself`},
		{`b0"[2]`, `b0"[0]`, "f:15: port 0 cannot have a cable"},
		{netSample, netSample + "caguid=0xe0", "f:35: the file ends before the node"},
	})
}

func TestBrokenJSONIsReportedByLine(t *testing.T) {
	good := "\n" + written(WriteJSON, everything())
	refused(t, good, []breakage{
		{`"version":1`, `"version":2,"nodes":7`, "f:2: the file has version 2 of the format, and this weft reads version 1"},
		{`"version":1,`, "", `f:2: there is no "version"`},
		{`"time":"2026`, `"time":"May`, `f:2: "time": "May-06`},
		{`"port":2}`, `"port":3}`, "f:2: this refers to port 3 of the node on line 17"},
		{`"nodes":[`, `"nodes":{`, `f:2: expected "[" here`},
		{`"guid":"0x00000000000000b0","system_guid"`, `"system_guid"`, `f:10: this node has no "guid"`},
		{`"guid":"0x00000000000000b0","system_guid"`, `"guid":176,"system_guid"`, `f:10: "guid": expected a string, not this number`},
		{`"guid":"0x00000000000000b0","system_guid"`, `"guid":"a0","system_guid"`, "f:10: node 0x00000000000000a0 is already on line 3"},
		{`"number":2,`, "", `f:6: this port has no "number"`},
		{`"number":2`, `"number":1`, "f:6: port 1 of this node is listed twice"},
		{`"lid":8`, "\n\"lid\":\n65536", `f:21: "lid": expected a whole number of 16 bits`},
		{`"NDR"`, `"fast"`, `f:5: "speed": "fast" is none of`},
		{`"LinkDownedCounter":0`, "\n\n?", `f:21: "counters": invalid character '?'`},
		{`"SymbolErrorCounter":65535,`, "", `f:19: SymbolErrorCounter is "saturated" but not`},
		{`b0","port":1}`, `b0","port":2}`, `f:5: spine "one"[1] leads to leaf[2], which leads to spine "one"[2]`},
		{`"at"`, `"on"`, `f:25: this manager has no "at"`},
		{`"error_hex":"`, `"error_hex":"z`, `f:29: "error_hex": "z6f`},
		{good, strings.Split(good, "leaf")[0], "f:10: the file ends too early"},
		{good, good + "{}", "f:31: there is more"},
	})
}

func TestJSONMembersInAnyOrder(t *testing.T) {
	f := read(t, `{"local":{"port":2,"guid":"1"},"later":[{}],"nodes":[
		{"ports":[{"number":0,"lid":7}],"num_ports":2,"type":"switch","guid":"1"}],"version":1}`)
	Equal(t, "the local port", f.Local, f.Nodes[0].Ports[2])
	Equal(t, "its LID", f.Local.LID, 7)
}

func TestInputIsBounded(t *testing.T) {
	long := strings.Repeat("x", 2*maxItem)
	var switches strings.Builder
	for i := range maxCount / maxPort {
		fmt.Fprintf(&switches, "Switch 255 \"%d\"\n", i)
	}
	for text, want := range map[string]error{
		"#" + long: errItemSize, `{"a":"` + long + `"}`: errItemSize, switches.String(): errCount,
	} {
		_, err := Read("f", strings.NewReader(text))
		ErrorIs(t, err, want)
	}
	_, err := io.ReadAll(&bounded{strings.NewReader("abc"), 2})
	ErrorIs(t, err, errFileSize)
}

func TestFailedReadIsNotAnEnd(t *testing.T) {
	broken := errors.New("broken")
	for _, text := range []string{"", netSample, netSample + "Swi", `{"version":1,`, written(WriteJSON, cabling())} {
		_, err := Read("f", io.MultiReader(strings.NewReader(text), iotest.ErrReader(broken)))
		ErrorIs(t, err, broken)
	}
}

func TestNames(t *testing.T) {
	f := cabling()
	sampleNames.Apply(f)
	for i, want := range []string{"spine #1", "leaf 1", "host", "decimal"} {
		Equal(t, "a description", f.Nodes[i].Description, want)
	}
	for line, want := range map[string]string{
		`leaf 0x1`: "does not begin with a GUID", `0x1,"a"`: "does not begin with a GUID",
		`0x1 "a`: "no closing quote", `0x1 a"`: "has a quote",
	} {
		_, err := ReadNames("f", strings.NewReader("# names\n\n"+line))
		ErrorSays(t, err, "f:3: ", want)
	}
}
