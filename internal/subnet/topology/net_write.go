package topology

import (
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/weft/weft/ib"
	"github.com/weft/weft/internal/subnet/naming"
	"github.com/weft/weft/internal/subnet/render"
)

const (
	// maxShown keeps a line within 254 bytes. ibsim takes the rest of a longer one for a line of its own.
	maxShown = 128
	// exactPrefix begins the comments that hold a description which its node's line cannot, in hexadecimal.
	exactPrefix = "# description_hex="
	// problemPrefix begins the comments that keep an incomplete walk from passing for a whole one.
	problemPrefix = "# Could not be read"
	// maxID is the length of an ID that ibsim keeps whole.
	maxID = 63
)

// ibsim ignores the rate on a router's line, and would abort on a link that cannot be 4x without these options.
var routerWidths = map[string]string{"1x": " w=1", "2x": " w=16", "8x": " w=4", "12x": " w=8"}

// netNames are what the format calls a type of node: in its record, in its ID, and in the line with its GUID.
type netNames struct{ record, letter, guidKey string }

func netNamesOf(t ib.NodeType) netNames {
	switch t {
	case ib.Switch:
		return netNames{"Switch", "S", "switchguid"}
	case ib.Router:
		return netNames{"Rt", "R", "rtguid"}
	}
	return netNames{"Ca", "H", "caguid"}
}

// WriteNet writes f as ibnetdiscover would, which leaves out states, counters, managers and ports without a cable.
// The local node is first, since that is where ibsim attaches a client by default. A node without a GUID goes by its name.
func WriteNet(w io.Writer, f *ib.Fabric) error {
	out := netWriter{render.NewPrinter(w), idsOf(f)}
	out.Print("#\n# Topology file")
	if !f.Time.IsZero() {
		out.Print(": generated on ", f.Time.Local().Format(time.ANSIC))
	}
	out.Print("\n#\n")
	for _, p := range f.Problems {
		out.writeProblem(p)
	}
	var first *ib.Node
	if f.Local != nil {
		first = f.Local.Node
		out.Printf("# Initiated from node %016x port %016x\n", uint64(first.GUID), uint64(f.Local.GUID))
		out.writeNode(first)
	}
	for _, switches := range []bool{true, false} {
		for _, n := range f.Nodes {
			if n != first && (n.Type == ib.Switch) == switches {
				out.writeNode(n)
			}
		}
	}
	return out.Flush()
}

type netWriter struct {
	render.Printer
	ids map[*ib.Node]string
}

func (w netWriter) writeProblem(p ib.Problem) {
	w.Print(problemPrefix)
	if p.Port != nil {
		w.Print(" at ", p.Port)
	}
	w.Print(": ", shown(fmt.Sprint(p.Err)), "\n")
}

func (w netWriter) writeNode(n *ib.Node) {
	description := shown(n.Description)
	w.Print("\n")
	if description != n.Description {
		for part := range slices.Chunk([]byte(n.Description), 64) {
			w.Printf("%s%x\n", exactPrefix, part)
		}
	}
	if naming.HasGUID(n) {
		w.writeGUIDs(n)
	}
	w.Printf("%s\t%d \"%s\"\t\t# \"%s\"", netNamesOf(n.Type).record, n.NumPorts, w.ids[n], description)
	if own := n.Port(0); own != nil {
		w.Printf(" base port 0 lid %d lmc %d", own.LID, own.LMC)
	}
	w.Print("\n")
	for _, p := range n.Ports {
		if p.Peer != nil {
			w.writeCable(p)
		}
	}
}

func (w netWriter) writeGUIDs(n *ib.Node) {
	if HasPortGUID(n) {
		w.Print("# The GUID of this node is unknown, and that of its first port stands for it.\n")
	}
	w.Printf("vendid=%#x\ndevid=%#x\n", n.VendorID, n.DeviceID)
	if n.SystemGUID != 0 {
		w.Printf("sysimgguid=%#x\n", uint64(n.SystemGUID))
	}
	w.Printf("%s=%#x", netNamesOf(n.Type).guidKey, uint64(n.GUID))
	if own := n.Port(0); own != nil {
		w.Printf("(%x)", uint64(own.GUID))
	}
	w.Print("\n")
}

func (w netWriter) writeCable(p *ib.Port) {
	q := p.Peer
	w.Printf("[%d]%s\t\"%s\"[%d]%s\t\t# ", p.Number, netPortGUID(p), w.ids[q.Node], q.Number, netPortGUID(q))
	if p.Node.Type != ib.Switch {
		w.Printf("lid %d lmc %d ", p.LID, p.LMC)
	}
	// ibsim takes any "=" on this line for an option, even in the comment.
	description := strings.ReplaceAll(shown(q.Node.Description), "=", " ")
	rate := render.RateOf(p) // the same at both ends, because ibsim aborts if they have none in common
	width := netRate(rate.Width, "??")
	w.Printf("\"%s\" lid %d %s%s", description, q.LID, width, netRate(rate.Speed, "???"))
	if p.Node.Type == ib.Router {
		w.Print(routerWidths[width])
	}
	w.Print("\n")
}

// idsOf returns what the file calls each node. One without a GUID goes by its description, if that is fit for an ID and unique.
func idsOf(f *ib.Fabric) map[*ib.Node]string {
	ids, taken := make(map[*ib.Node]string, len(f.Nodes)), map[string]bool{"": true}
	for i, n := range f.Nodes {
		if naming.HasGUID(n) {
			ids[n] = fmt.Sprintf("%s-%016x", netNamesOf(n.Type).letter, uint64(n.GUID))
			continue
		}
		id := n.Description
		for try := i; taken[id] || len(id) > maxID || id != shown(id) || strings.ContainsAny(id, "#=@") || guidID.MatchString(id); try++ {
			id = fmt.Sprint("node-", try)
		}
		ids[n], taken[id] = id, true
	}
	return ids
}

func netPortGUID(p *ib.Port) string {
	if p.Node.Type == ib.Switch || p.GUID == 0 {
		return ""
	}
	return fmt.Sprintf("(%x) ", uint64(p.GUID))
}

func netRate[T interface {
	ib.Width | ib.Speed
	fmt.Stringer
}](v T, unknown string) string {
	if v == 0 || v&(v-1) != 0 {
		return unknown
	}
	return v.String()
}

// shown returns a description as it can stand between quotes. The format has no escapes; ibnetdiscover too puts a space for what
// is not printable.
func shown(description string) string {
	var b strings.Builder
	for _, r := range strings.ToValidUTF8(description, " ") {
		if r == '"' {
			r = '\''
		} else if !strconv.IsPrint(r) {
			r = ' '
		}
		if b.Len()+utf8.RuneLen(r) > maxShown {
			break
		}
		b.WriteRune(r)
	}
	return b.String()
}
