package render

import (
	"crypto/sha256"
	_ "embed" // for the parts of the page
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/weft/weft/ib"
	"github.com/weft/weft/internal/subnet/fattree"
	"github.com/weft/weft/internal/subnet/naming"
)

var (
	//go:embed page/body.html
	pageBody string
	//go:embed page/style.css
	pageStyle string
	//go:embed page/model.js
	modelScript string
	//go:embed page/camera.js
	cameraScript string
	//go:embed page/draw.js
	drawScript string
	//go:embed page/panel.js
	panelScript string
	//go:embed page/input.js
	inputScript string
)

// The policy lets the page run its own script and style, and load nothing.
const pageHead = `<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; script-src '%s'; style-src '%s'">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>InfiniBand fabric</title>
<style>%s</style>
`

// The page's data refers to a node by its place in Fabric.Nodes, or by -1 to none.
type (
	pageOverview struct {
		Census   string      `json:"census"`
		Origin   string      `json:"origin"`
		Rows     []int       `json:"rows,omitempty"`
		Entries  []pageEntry `json:"entries,omitempty"`
		Problems []pageEntry `json:"problems,omitempty"`
		Managers []pageEntry `json:"managers,omitempty"`
	}
	pageEntry struct {
		Class Class  `json:"class"`
		Kind  string `json:"kind,omitempty"`
		Node  int    `json:"node"`
		Port  int    `json:"port"`
		Text  string `json:"text"`
	}
	pageNode struct {
		Name        string      `json:"name"`
		Label       string      `json:"label"`
		Host        string      `json:"host,omitempty"`
		GUID        ib.GUID     `json:"guid"`
		Type        ib.NodeType `json:"type"`
		Aggregation bool        `json:"aggregation,omitempty"` // it is drawn as a part of its home
		Tier        int         `json:"tier"`
		X           int         `json:"x"`
		Y           int         `json:"y"`
		Home        int         `json:"home"`
		Ports       []pagePort  `json:"ports"`
	}
	pagePort struct {
		Number   int          `json:"n"`
		GUID     ib.GUID      `json:"guid,omitempty"`
		LID      uint16       `json:"lid,omitempty"`
		LMC      uint8        `json:"lmc,omitempty"`
		State    ib.PortState `json:"state,omitempty"`
		Rate     string       `json:"rate,omitempty"`
		Peer     int          `json:"peer"`
		PeerPort int          `json:"peerPort,omitempty"`
	}
)

// HTML writes one page that draws f and needs nothing else. It lists all entries, and marks the ports of those that have one.
func HTML(w io.Writer, f *fattree.Structure, entries []Entry) error {
	l := layOut(f)
	pg := page{layout: l, labels: labelsOf(slices.Concat(l.nodes...)), place: make(map[*ib.Node]int, len(f.Nodes))}
	for i, n := range f.Nodes {
		pg.place[n] = i
	}
	script := modelScript + cameraScript + drawScript + panelScript + inputScript
	// A browser hashes them with plain newlines, whatever a checkout has made of those.
	style, script := strings.ReplaceAll(pageStyle, "\r", ""), strings.ReplaceAll(script, "\r", "")
	out := NewPrinter(w)
	out.Printf(pageHead, policyHash(script), policyHash(style), style)
	out.Print(pageBody, `<script type="application/json" id="data">{"overview":`)
	data := json.NewEncoder(out) // it escapes "<", so no string can end the element
	if err := data.Encode(pg.overview(entries)); err != nil {
		return err
	}
	out.Print(`,"nodes":[`)
	for i, n := range f.Nodes {
		if i > 0 {
			out.Print(",")
		}
		if err := data.Encode(pg.node(n)); err != nil {
			return err
		}
	}
	out.Printf("]}</script>\n<script>%s</script>\n</html>\n", script)
	return out.Flush()
}

func policyHash(text string) string {
	sum := sha256.Sum256([]byte(text))
	return "sha256-" + base64.StdEncoding.EncodeToString(sum[:])
}

type page struct {
	*layout
	labels map[*ib.Node]string
	place  map[*ib.Node]int
}

func (pg page) index(n *ib.Node) int {
	if i, ok := pg.place[n]; ok {
		return i
	}
	return -1
}

func (pg page) overview(entries []Entry) pageOverview {
	o := pageOverview{Census: census(pg.Structure), Origin: origin(pg.Fabric), Rows: pg.rows}
	for _, e := range entries {
		o.Entries = append(o.Entries, pg.entry(e))
	}
	for _, p := range pg.Problems {
		o.Problems = append(o.Problems, pg.entry(Entry{Class: NotChecked, Port: p.Port, Text: problemText(p)}))
	}
	for _, m := range pg.Managers {
		text := fmt.Sprintf("%s, priority %d, %s", managerRole(m), m.Priority, lidText(m.Port))
		o.Managers = append(o.Managers, pg.entry(Entry{Class: Note, Port: m.Port, Text: text}))
	}
	return o
}

func (pg page) entry(e Entry) pageEntry {
	entry := pageEntry{Class: e.Class, Kind: Text(e.Kind), Node: -1, Text: Text(e.Text)}
	if e.Port != nil {
		entry.Node, entry.Port = pg.index(e.Port.Node), e.Port.Number
	}
	return entry
}

func (pg page) node(n *ib.Node) pageNode {
	node := pageNode{
		Name: nodeName(n), Label: pg.labels[n], GUID: n.GUID, Type: n.Type, Tier: pg.Tier(n),
		X: pg.at[n].x, Y: pg.at[n].y, Home: pg.index(pg.home[n]), Ports: make([]pagePort, 0, len(n.Ports)),
	}
	if outer := enclosingSwitch(pg.Structure, n); outer != nil {
		node.Aggregation, node.Home = true, pg.index(outer)
	} else {
		node.Host = naming.Host(n)
	}
	for _, p := range n.Ports {
		port := pagePort{Number: p.Number, State: p.State, Peer: -1}
		if n.Type != ib.Switch || p.Number == 0 {
			port.GUID, port.LID, port.LMC = p.GUID, p.LID, p.LMC
		}
		if p.Peer != nil {
			port.Peer, port.PeerPort, port.Rate = pg.index(p.Peer.Node), p.Peer.Number, RateOf(p).String()
		}
		node.Ports = append(node.Ports, port)
	}
	return node
}
