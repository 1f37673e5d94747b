package render

import (
	_ "embed" // for the probe
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/weft/weft/ib"
	. "github.com/weft/weft/internal/testenv"
)

//go:embed testdata/probe.js
var probeScript string

func TestPageInABrowser(t *testing.T) {
	if Repeated() {
		t.Skip("the page is the same in every build")
	}
	b := startBrowser(t, probeScript)
	for _, c := range []struct {
		name string
		test func(*browser)
	}{
		{"nodes and cables", testNodesAndCables},
		{"entries", testEntries},
		{"search", testSearch},
		{"thousands of findings", testThousandsOfFindings},
		{"hostile text", testHostileText},
		{"policy", testPolicy},
		{"other shapes", testOtherShapes},
	} {
		t.Run(c.name, func(t *testing.T) {
			b.T = t
			c.test(b)
			b.drawing() // for the errors of the last step
		})
	}
}

// A drawing is the latest frame of the canvas, as the probe has recorded it.
type drawing struct {
	X, Y   float64 // of the canvas in the window
	Errors []string
	Shapes []shape
}

type shape struct {
	Kind, Color, Text     string
	X, Y, W, H, LineWidth float64
	Path                  [][2]float64
}

func (s shape) contains(x, y float64) bool {
	const rounding = 0.01
	return s.X-rounding <= x && x <= s.X+s.W+rounding && s.Y-rounding <= y && y <= s.Y+s.H+rounding
}

func (b *browser) drawing() drawing {
	b.Helper()
	d := evaluate[drawing](b, "probe.drawing()")
	Equal(b, "the script's errors", strings.Join(d.Errors, "\n"), "")
	return d
}

func (d drawing) all(kind string, colors ...string) []shape {
	return slices.DeleteFunc(slices.Clone(d.Shapes), func(s shape) bool { return s.Kind != kind || !slices.Contains(colors, s.Color) })
}

// labelled returns the boxes of nodes that wholly contain a text, with that text.
func (d drawing) labelled() (boxes []shape) {
	texts := d.all("text", "")
	for _, box := range d.all("box", "switch", "adapter", "match") {
		if i := slices.IndexFunc(texts, func(s shape) bool { return box.contains(s.X, s.Y) && box.contains(s.X+s.W, s.Y+s.H) }); i >= 0 {
			box.Text = texts[i].Text
			boxes = append(boxes, box)
		}
	}
	return boxes
}

// labelAt returns the label of the box at a point, or "nothing".
func (d drawing) labelAt(x, y float64) string {
	for _, box := range d.labelled() {
		if box.contains(x, y) {
			return box.Text
		}
	}
	return "nothing"
}

// labelsUnder returns the labels of the nodes that have a box or an outline in a color.
func (d drawing) labelsUnder(kind, color string) (labels []string) {
	for _, s := range d.all(kind, color) {
		labels = append(labels, d.labelAt(s.X+s.W/2, s.Y+s.H/2))
	}
	return slices.Sorted(slices.Values(labels))
}

// cables returns the labels at the ends of each line in a color.
func (d drawing) cables(color string) (ends []string) {
	for _, s := range d.all("line", color) {
		from, to := s.Path[0], s.Path[len(s.Path)-1]
		ends = append(ends, d.labelAt(from[0], from[1])+" to "+d.labelAt(to[0], to[1]))
	}
	return slices.Sorted(slices.Values(ends))
}

// texts returns the text of each visible element that has a selector.
func (b *browser) texts(selector string) []string {
	b.Helper()
	return evaluate[[]string](b, "probe.texts("+quoteJSON(selector)+")")
}

func (b *browser) clickOn(selector, text string) {
	b.Helper()
	at := evaluate[[2]float64](b, "probe.scrollTo("+quoteJSON(selector)+", "+quoteJSON(text)+")")
	b.click(at[0], at[1])
}

// search types over the text of the search box.
func (b *browser) search(text string) {
	b.Helper()
	evaluate[bool](b, `{ const input = document.querySelector("#search"); input.focus(); input.select(); true }`)
	b.call("Input.insertText", `{"text": `+quoteJSON(text)+`}`)
}

func (b *browser) expect(what string, got []string, want ...string) {
	b.Helper()
	Equal(b, what, strings.Join(got, "\n"), strings.Join(want, "\n"))
}

// The labels of the switches of gpuCluster(1, 2, 8, 2).
const (
	leaf0, leaf1   = "…rack00-ib-leaf-000", "…rack00-ib-leaf-001"
	spine0, spine1 = "Quantum-2 · 00000a", "Quantum-2 · 00000b"
)

func testNodesAndCables(b *browser) {
	b.open(gpuCluster(1, 2, 8, 2).shownBy(htmlWith()))
	hosts, cables := []string{"storage0 HCA-1", "storage1 HCA-1"}, []string{spine0 + " to storage0 HCA-1", spine0 + " to storage1 HCA-1"}
	for rail, leaf := range []string{leaf0, leaf1} {
		cables = append(cables, spine0+" to "+leaf, spine1+" to "+leaf)
		for i := range 8 {
			host := fmt.Sprintf("gpu%d mlx5_%d", i, rail)
			hosts, cables = append(hosts, host), append(cables, leaf+" to "+host)
		}
	}
	d := b.drawing()
	b.expect("the switches", d.labelsUnder("box", "switch"), spine0, spine1, leaf0, leaf1)
	b.expect("the switches with an aggregation node", d.labelsUnder("box", "aggregation"), spine0, spine1, leaf0, leaf1)
	b.expect("the hosts", d.labelsUnder("box", "adapter"), slices.Sorted(slices.Values(hosts))...)
	b.expect("the cables", d.cables("link"), slices.Sorted(slices.Values(cables))...)
	b.expect("the counts", b.texts("#counts button"), "No findings")

	box := d.labelled()[slices.IndexFunc(d.labelled(), func(s shape) bool { return s.Text == leaf1 })]
	b.click(d.X+box.X+box.W/2, d.Y+box.Y+box.H/2)
	b.expect("the full name", b.texts("h2"), "MF0;dc1-row04-rack00-ib-leaf-001:MQM9701/U1")
	b.expect("the last port", b.texts("tr:last-child button"), "aggregation node of "+leaf1+"[1]")
}

func testEntries(b *browser) {
	f := gpuCluster(1, 2, 8, 2)
	f.Problems = []ib.Problem{{Port: f.newPort("spine1"), Err: errors.New("no answer")}}
	slow := f.named["h3.1"].Port(1)
	b.open(f.shownBy(htmlWith(
		Entry{Accepted, "port_errors", slow, "known errors"},
		Entry{Finding, "no_master", nil, "no manager"},
		Entry{Finding, "degraded_link", slow.Peer, "slow"},
		Entry{Finding, "missing_node", f.newPort("leaf0"), "gpu8 is missing"},
		Entry{Finding, "missing_node", newBench().newPort("other"), "other is missing"},
		Entry{NotChecked, "", nil, "the counters"},
		Entry{Note, "rail", f.named["h5.0"].Port(1), "another rail"},
		Entry{Accepted, "degraded_link", f.named["spine0"].Port(2), "known to be slow"},
	)))
	b.expect("the counts", b.texts("#counts button"), "4 findings", "1 not checked", "1 note", "2 accepted")
	b.expect("the lists", b.texts("h2, summary, .entry > *"),
		"Findings (4)", "no_master (1)", "no manager", "degraded_link (1)", leaf1+"[4]", "slow",
		"missing_node (2)", leaf0+"[12]", "gpu8 is missing", "other is missing",
		"Not checked (1)", "the counters",
		"Notes (1)", "rail (1)", "gpu5 mlx5_0[1]", "another rail",
		"Accepted (2)", "port_errors (1)", "gpu3 mlx5_1[1]", "known errors", "degraded_link (1)", spine0+"[2]", "known to be slow",
		"Problems in reading (1)", spine1+"[4]", "no answer")

	d := b.drawing()
	b.expect("the cables with findings", d.cables("finding"), leaf0+" to nothing", leaf1+" to gpu3 mlx5_1")
	b.expect("the unread cables", d.cables("unchecked"), spine1+" to nothing")
	b.expect("the cables with notes", d.cables("note"), leaf0+" to gpu5 mlx5_0")
	b.expect("the accepted cables", d.cables("accepted"), spine0+" to "+leaf1)
	b.expect("the nodes with findings", d.labelsUnder("outline", "finding"), "gpu3 mlx5_1", leaf0, leaf1)
	for _, lesser := range d.all("line", "note", "accepted") {
		Equal(b, "a finding is bolder", d.all("line", "finding")[0].LineWidth > lesser.LineWidth, true)
	}

	b.clickOn(".entry button", leaf1+"[4]")
	b.expect("the port", b.texts(".chosen :is(button, .line)"), "gpu3 mlx5_1[1]", "degraded_link: slow", "accepted, port_errors: known errors")
	b.clickOn("button", "← Overview")
	b.clickOn(".entry button", leaf0+"[12]")
	b.expect("the port without a peer", b.texts(".chosen td"), "12", "nothing seenmissing_node: gpu8 is missing", "active")
}

func testSearch(b *browser) {
	f := gpuCluster(1, 2, 11, 2)
	b.open(f.shownBy(htmlWith(Entry{Finding, "missing_node", nil, "gpu99 is missing"})))
	for query, want := range map[string][]string{
		"gpu1":                         {"gpu1 mlx5_0", "gpu1 mlx5_1"},
		"GPU10.example.org":            {"gpu10 mlx5_0", "gpu10 mlx5_1"},
		"storage1.example.org":         {"storage1 HCA-1"},
		"row04-rack00-ib-leaf-001:mqm": {leaf1},
		f.named["leaf0"].GUID.String(): {leaf0},
		fmt.Sprint("lid ", f.named["h4.1"].Port(1).LID): {"gpu4 mlx5_1"},
	} {
		b.search(query)
		b.expect("the marks for "+query, b.drawing().labelsUnder("box", "match"), want...)
	}
	b.search("gpu99")
	b.expect("a missing node", b.texts("h2, .entry"), "No node matches", "Findings (1)", "gpu99 is missing")
	b.search("gpu1")
	b.expect("the results", b.texts("h2"), "Matches (2)", "Partial matches (2)")
	b.clickOn(".entry button", "gpu1.example.org mlx5_1")
	b.expect("the host", b.texts("h2, .entry button"), "gpu1.example.org mlx5_1", "Other adapters of gpu1 (1)", "gpu1.example.org mlx5_0")
}

func testThousandsOfFindings(b *browser) {
	f := gpuCluster(4, 8, 16, 4)
	var entries []Entry
	var texts []string
	for i := range 2000 {
		texts = append(texts, fmt.Sprint("finding ", i))
		entries = append(entries, Entry{Finding, "port_errors", f.named[fmt.Sprintf("h%d.%d", i%63, i%8)].Port(1), texts[i]})
	}
	entries[1999].Port = f.named["h63.7"].Port(1)
	b.open(f.shownBy(htmlWith(entries...)))
	b.expect("the counts", b.texts("#counts button, summary"), "2000 findings", "port_errors (2000)")
	b.clickOn("summary", "port_errors (2000)")
	b.expect("the list", b.texts(".entry .text"), texts...)

	inSight := func() bool { return slices.Contains(b.drawing().labelsUnder("outline", "finding"), "gpu63 mlx5_7") }
	Equal(b, "the last host can be read at first", inSight(), false)
	b.clickOn(".entry button", "gpu63 mlx5_7[1]")
	Equal(b, "the last host can be read after the click", inSight(), true)
}

func testHostileText(b *browser) {
	hostile := []string{
		`</script><script>document.title = "x"</script>`, `<img src=x onerror="document.title = 'x'">`, `<!--<script>`, `"'&amp;<i>`,
		"\u202e\x1b[2J\xff", "__proto__", strings.Repeat("W", 64),
	}
	f := newBench()
	var entries []Entry
	var listed []string
	for i, text := range hostile {
		p := f.join(fmt.Sprint("h", i), fmt.Sprint("leaf", i))
		p.Node.Description, entries = text, append(entries, Entry{Finding, text, p, text})
		listed = append(listed, Text(text)+" (1)", Text(text))
	}
	b.open(f.shownBy(htmlWith(entries...)))
	b.expect("the list", b.texts("summary, .entry .text"), listed...)
	Equal(b, "the labels that are inside their boxes", len(b.drawing().labelled()), len(f.Nodes))
	for _, text := range hostile {
		b.search(Text(text))
		b.clickOn(".matches button", Text(text))
		b.expect("the node", b.texts("h2, .line.finding")[:2], Text(text), Text(text)+": "+Text(text))
		Equal(b, "elements from the fabric", evaluate[int](b, `document.querySelectorAll("img, i, aside script").length`), 0)
	}
	Equal(b, "the title", evaluate[string](b, "document.title"), "InfiniBand fabric")
}

func testPolicy(b *browser) {
	b.open(newBench().shownBy(htmlWith()))
	const inject = `document.body.append(Object.assign(document.createElement("script"), {text: "window.ran = true"})); "ran" in window`
	Equal(b, "another script has run", evaluate[bool](b, inject), false)
	Equal(b, "the error", evaluate[string](b, "probe.takeError()"), "blocked by script-src-elem")
}

func testOtherShapes(b *browser) {
	pair, looped := newBench(), fatTree(1)
	pair.join("h1", "h2")
	looped.join("leaf0.0", "leaf0.0")
	looped.join("h0.0.0", "leaf0.1")
	for f, cables := range map[*bench]int{newBench(): 0, pair: 1, torus(3, 3): 27, looped: 8} {
		b.open(f.shownBy(htmlWith()))
		d := b.drawing()
		Equal(b, "the nodes", len(d.labelled()), len(f.Nodes))
		Equal(b, "the cables", len(d.all("line", "link")), cables)
	}
}
