package topology

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"

	"github.com/weft/weft/ib"
	"github.com/weft/weft/internal/subnet/render"
)

// WriteJSON writes all of f, with a line for each node and each port.
func WriteJSON(w io.Writer, f *ib.Fabric) error {
	j := &jsonWriter{out: render.NewPrinter(w)}
	j.encoder = json.NewEncoder(&j.scratch)
	j.begin(jsonFabric{Version: version, Time: f.Time, Local: render.RefTo(f.Local)})
	writeList(j, "nodes", "  ", f.Nodes, func(n *ib.Node) {
		j.begin(nodeToJSON(n))
		writeList(j, "ports", "    ", n.Ports, func(p *ib.Port) { j.begin(portToJSON(p)) })
	})
	writeList(j, "managers", "  ", f.Managers, func(m ib.Manager) { j.begin(jsonManager{render.RefTo(m.Port), m.Master, m.Priority}) })
	writeList(j, "problems", "  ", f.Problems, func(p ib.Problem) {
		text, exact := bothForms(fmt.Sprint(p.Err))
		j.begin(jsonProblem{render.RefTo(p.Port), text, exact, errors.Is(p.Err, ib.ErrDuplicateGUID)})
	})
	j.out.Print("}\n")
	return cmp.Or(j.err, j.out.Flush())
}

type jsonWriter struct {
	out     render.Printer
	encoder *json.Encoder // into scratch
	scratch bytes.Buffer
	err     error
}

// begin writes an object without its closing brace, so that lists can follow.
func (j *jsonWriter) begin(object any) {
	if j.err != nil {
		return
	}
	j.scratch.Reset()
	if j.err = j.encoder.Encode(object); j.err == nil {
		_, j.err = j.out.Write(bytes.TrimSuffix(j.scratch.Bytes(), []byte("}\n")))
	}
}

// writeList adds a member to the open object. It closes each object that begin opens.
func writeList[T any](j *jsonWriter, key, indent string, items []T, begin func(T)) {
	j.out.Printf(`,%q:[`, key)
	for i, item := range items {
		if i > 0 {
			j.out.Print(",")
		}
		j.out.Print("\n", indent)
		begin(item)
		j.out.Print("}")
	}
	if len(items) > 0 {
		j.out.Print("\n", indent[2:])
	}
	j.out.Print("]")
}

func nodeToJSON(n *ib.Node) jsonNode {
	j := jsonNode{
		GUID: &n.GUID, SystemGUID: n.SystemGUID, Type: n.Type, VendorID: n.VendorID, DeviceID: n.DeviceID, NumPorts: n.NumPorts,
	}
	j.GUIDOrigin = guidOrigin(n)
	j.Description, j.DescriptionHex = bothForms(n.Description)
	return j
}

func portToJSON(p *ib.Port) *jsonPort {
	j := &jsonPort{
		Number: p.Number, GUID: p.GUID, LID: p.LID, LMC: p.LMC, State: p.State, Physical: p.Physical,
		Width: p.Width, SupportedWidths: p.SupportedWidths, EnabledWidths: p.EnabledWidths,
		Speed: p.Speed, SupportedSpeeds: p.SupportedSpeeds, EnabledSpeeds: p.EnabledSpeeds,
		Peer: render.RefTo(p.Peer), Counters: p.Counters, PKeys: convertKeys[pKey](p.PKeys),
	}
	for _, r := range p.Counters {
		if r.Saturated {
			j.Saturated = append(j.Saturated, r.Counter)
		}
	}
	return j
}
