package check

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/weft/weft/ib"
	"github.com/weft/weft/internal/subnet/render"
	"github.com/weft/weft/internal/testenv"
)

func TestWrite(t *testing.T) {
	l := newLab()
	clean := Run(l.Fabric, Options{})
	l.reads("h1/1", ib.RcvErrors, 3, false)
	l.fail("s1/4")
	bad := Run(l.Fabric, Options{Expect: l.Fabric})
	const text = "h1[1] to s1[1]: PortRcvErrors is 3"
	const note = "the saved walk of the expected fabric was incomplete: s1[4]: no reply"
	testenv.Equal(t, "the first entry", bad.Entries()[0], render.Entry{Class: render.Finding, Kind: "port_errors", Port: l.at("h1/1"), Text: text})
	for _, c := range []struct {
		report     Report
		text, json string
	}{
		{clean, "No findings in 5 nodes, 5 cables and the counters of 10 ports.\n",
			`{"findings":[],"accepted":[],"notes":[],"unchecked":[],"checked":{"nodes":5,"cables":5,"counted_ports":10,"expected_cables":0}}`},
		{bad, "port_errors: " + text + " (at 0x0000000000000003/1)\nnote: incomplete_baseline: " + note + "\nnot checked: s1[4]: no reply\n" +
			"1 finding in 5 nodes, 5 cables (5 expected) and the counters of 10 ports; not everything could be checked.\n",
			`{"findings":[{"kind":"port_errors","at":{"guid":"0x0000000000000003","port":1},` +
				`"peer":{"guid":"0x0000000000000001","port":1},"text":"` + text + `"}],"accepted":[],` +
				`"notes":[{"kind":"incomplete_baseline","text":"` + note + `"}],"unchecked":["s1[4]: no reply"],` +
				`"checked":{"nodes":5,"cables":5,"counted_ports":10,"expected_cables":5}}`},
	} {
		var plain, indented, compact bytes.Buffer
		testenv.NoError(t, errors.Join(c.report.WriteText(&plain), c.report.WriteJSON(&indented)))
		testenv.NoError(t, json.Compact(&compact, indented.Bytes()))
		testenv.Equal(t, "text", plain.String(), c.text)
		testenv.Equal(t, "JSON", compact.String(), c.json)
	}
	r, w := io.Pipe()
	testenv.NoError(t, r.Close())
	testenv.ErrorIs(t, bad.WriteText(w), io.ErrClosedPipe)
}

func TestTextStaysPlain(t *testing.T) {
	const hostile = "\x1b[2J\r\n\xff%s"
	l, expected := newLab(), newLab()
	l.remove("h2")
	l.reads("h1/1", ib.RcvErrors, 3, false)
	l.Problems = []ib.Problem{{Err: errors.New(hostile)}}
	for _, n := range append(l.Nodes, expected.Nodes...) {
		n.Description = hostile
	}
	var b strings.Builder
	testenv.NoError(t, Run(l.Fabric, Options{Expect: expected.Fabric}).WriteText(&b))
	text := b.String()
	if strings.Count(text, "\n") != 4 || strings.ContainsAny(text, "\x1b\r") || strings.Contains(text, "%!") ||
		!utf8.ValidString(text) {
		t.Fatalf("got %q", text)
	}
}
