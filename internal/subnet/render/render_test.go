package render

import (
	"encoding/json"
	"errors"
	"fmt"
	"html"
	"io"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/weft/weft/ib"
	"github.com/weft/weft/internal/subnet/fattree"
	. "github.com/weft/weft/internal/testenv"
)

func TestText(t *testing.T) {
	for s, want := range map[string]string{
		`é "a" \n <b>`: `é "a" \n <b>`, "a\n\"\\\"": `a\n"\\"`, "\x1b\xff\u009b\u202e": `\x1b\xff\u009b\u202e`,
	} {
		Equal(t, "the text", Text(s), want)
	}
	Equal(t, "without a description", PortName(&ib.Port{Node: &ib.Node{GUID: 0xab}, Number: 12}), "0x00000000000000ab[12]")
}

func TestSmallSummary(t *testing.T) {
	b := newBench()
	b.Local, b.Time = b.join("h1", "leaf10"), time.Date(2026, 1, 2, 3, 4, 5, 0, time.UTC)
	b.join("h2", "leaf9").State = ib.Initializing
	b.join("spine", "leaf9").Speed = 0
	slow := b.join("spine", "leaf10")
	slow.Speed, slow.Peer.Speed = 0, 0
	b.Managers = []ib.Manager{{Port: b.Local, Master: true, Priority: 3}}
	b.Problems = []ib.Problem{{Port: b.newPort("spine"), Err: errors.New("no answer")}}
	Equal(t, "the summary", b.shownBy(Summary), `2 adapters, 3 switches, 4 links
Seen from h1[1] at 2026-01-02 03:04:05 UTC

Links
  3  4x HDR (200 Gb/s)
  1  4x, unknown speed

Subnet managers
  h1[1]  LID 1  master  priority 3

Tier 2: 1 switch
  spine  0x0000000000000005  LID 5  2 of 3 ports in use

Tier 1: 2 switches
  leaf9   0x0000000000000004  LID 4  2 of 2 ports in use
  leaf10  0x0000000000000002  LID 2  2 of 2 ports in use

Cables
  spine[1]   leaf9[2]   LID 4  4x HDR
  spine[2]   leaf10[2]  LID 2  4x, unknown speed
  leaf9[1]   h2[1]      LID 3  4x HDR, initializing
  leaf10[1]  h1[1]      LID 1  4x HDR

Problems
  spine[3]: no answer
`)
}

func TestLargeSummaryIsShort(t *testing.T) {
	tree, chain := fatTree(18), newBench()
	for i := range 100 {
		tree.Problems = append(tree.Problems, ib.Problem{Err: errors.New("no answer")})
		chain.join(fmt.Sprint("s", i), fmt.Sprint("s", i+1))
	}
	chain.join("s0", "h")
	for b, want := range map[*bench][]string{
		tree:  {"11664 adapters, 1620 switches, 34992 links", "No subnet manager", "Tier 3: 324 switches", "and 84 more"},
		chain: {"Tiers above 8: 85 switches"},
	} {
		text := b.shownBy(Summary)
		contains(t, text, want...)
		if strings.Count(text, "\n") > 80 {
			t.Fatalf("too long:\n%s", text)
		}
	}
}

func TestDOTHasEachCable(t *testing.T) {
	b := newBench()
	b.join("h", "leaf")
	b.join("h", "leaf")
	const edge = `"0x0000000000000002" -- "0x0000000000000001" `
	contains(t, b.shownBy(DOT), "rank=same", edge+"[taillabel=1, headlabel=1", edge+"[taillabel=2, headlabel=2")
	Equal(t, "a torus in ranks", strings.Contains(torus(3, 3).shownBy(DOT), "rank=same"), false)
}

func TestDOTHasShortLabelsAndNoAggregationNodes(t *testing.T) {
	b := gpuCluster(1, 2, 8, 2)
	dot := b.shownBy(DOT)
	contains(t, dot, `label="…rack00-ib-leaf-001\n+ aggregation node", tooltip="MF0;dc1-row04-rack00-ib-leaf-001:MQM9701/U1"`,
		`label="gpu3 mlx5_1", tooltip="gpu3.example.org mlx5_1"`)
	Equal(t, "an aggregation node is named", strings.Contains(dot, b.named["h-in-leaf0"].GUID.String()), false)
	Equal(t, "edges", strings.Count(dot, " -- "), 16+4+2)
}

var pageParts = regexp.MustCompile(`(?s)<style>(.*?)</style>.*?id="data">(.*?)</script>\n<script>(.*?)</script>`)

type pageData struct {
	Overview pageOverview
	Nodes    []pageNode
}

func dataOf(t *testing.T, page string) (data pageData) {
	if err := json.Unmarshal([]byte(pageParts.FindStringSubmatch(page)[2]), &data); err != nil {
		t.Fatal(err)
	}
	return data
}

func TestPageMayRunOnlyItsOwnScript(t *testing.T) {
	page := newBench().shownBy(htmlWith())
	parts := pageParts.FindStringSubmatch(page)
	contains(t, page, fmt.Sprintf("default-src 'none'; script-src '%s'; style-src '%s'", policyHash(parts[3]), policyHash(parts[1])))
	Equal(t, "a way in", regexp.MustCompile(`innerHTML|outerHTML|AdjacentHTML|https?:|src=|href=`).FindString(page), "")
}

func TestFailedWriteIsReported(t *testing.T) {
	r, w := io.Pipe()
	_ = r.Close()
	for _, write := range []func(io.Writer, *fattree.Structure) error{Summary, DOT, htmlWith()} {
		ErrorIs(t, write(w, fatTree(2).structure()), io.ErrClosedPipe)
	}
}

var dotHost = regexp.MustCompile(`\[label="((?:[^"\\]|\\["\\])*)", tooltip="((?:[^"\\]|\\["\\])*)", style=rounded\];\n`)

func FuzzDescriptionsStayText(f *testing.F) {
	for _, s := range []string{
		strings.Repeat("x", 64), `a"b\`, `\N\"`, "<b>&amp;", "</script><!--<script>",
		"# a\tb\nc\r", "\x1b[2J\x00", "\xff\xc3", "\u202e\u0085",
	} {
		f.Add(s)
	}
	f.Fuzz(func(t *testing.T, s string) {
		text := Text(s)
		if text != s {
			Equal(t, "unescaped", Must(strconv.Unquote(`"`+strings.ReplaceAll(text, `"`, `\"`)+`"`)), s)
		}
		if s == "" {
			return
		}
		b := newBench()
		b.Local = b.join("h", "leaf")
		b.Local.Node.Description = s
		b.Managers, b.Problems = []ib.Manager{{Port: b.Local}}, []ib.Problem{{Port: b.Local, Err: errors.New(s)}}
		summary, dot, page := b.shownBy(Summary), b.shownBy(DOT), b.shownBy(htmlWith(Entry{Kind: s, Port: b.Local, Text: s}))
		Harmless(t, summary+dot+page)
		contains(t, summary, text+"[1]: "+text+"\n")
		for i, want := range []string{labelsOf(b.Nodes)[b.Local.Node], text} {
			quoted := dotHost.FindStringSubmatch(dot)[1+i]
			Equal(t, "the label and the tooltip", html.UnescapeString(Must(strconv.Unquote(`"`+quoted+`"`))), want)
		}
		Equal(t, "markup in the data", strings.Contains(pageParts.FindStringSubmatch(page)[2], "<"), false)
		Equal(t, "the name on the page", dataOf(t, page).Nodes[0].Name, text)
	})
}
