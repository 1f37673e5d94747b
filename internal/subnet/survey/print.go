package survey

import (
	"bufio"
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"

	"github.com/weft/weft/ib"
	"github.com/weft/weft/internal/subnet/naming"
	"github.com/weft/weft/internal/subnet/render"
)

type portJSON struct {
	*render.Ref
	LID         uint16 `json:"lid"`
	Description string `json:"description"`
}

func jsonOf(p *ib.Port) portJSON {
	return portJSON{render.RefTo(p), p.LID, render.Text(p.Node.Description)}
}

// WriteCounters writes a line for each port. Of the errors it has only those that are not 0, unless all.
func WriteCounters(w io.Writer, ports []*ib.Port, all bool) error {
	out := bufio.NewWriterSize(w, 64<<10)
	for _, p := range ports {
		line := fmt.Appendf(out.AvailableBuffer(), "%s 0x%016x/%d lid %d:", render.PortName(p), uint64(p.Node.GUID), p.Number, p.LID)
		for _, r := range p.Counters {
			if all || r.Value != 0 || !r.Counter.IsError() {
				line = appendReading(line, r)
			}
		}
		_, _ = out.Write(append(line, '\n')) // Flush tells
	}
	return out.Flush()
}

func appendReading(line []byte, r ib.Reading) []byte {
	line = append(append(append(line, ' '), r.Counter.String()...), '=')
	if line = strconv.AppendUint(line, r.Value, 10); r.Counter == ib.XmitData || r.Counter == ib.RcvData {
		line = append(line, 'B')
	}
	if r.Saturated {
		line = append(line, "(saturated)"...)
	}
	return line
}

// WriteCountersJSON writes an object for each, on a line of its own.
func WriteCountersJSON(w io.Writer, ports []*ib.Port) error {
	out := bufio.NewWriter(w)
	for _, p := range ports {
		line := struct {
			portJSON
			Counters  map[ib.Counter]uint64 `json:"counters"`
			Saturated []ib.Counter          `json:"saturated,omitempty"`
		}{portJSON: jsonOf(p), Counters: map[ib.Counter]uint64{}}
		for _, r := range p.Counters {
			if line.Counters[r.Counter] = r.Value; r.Saturated {
				line.Saturated = append(line.Saturated, r.Counter)
			}
		}
		if err := json.NewEncoder(out).Encode(line); err != nil {
			return err
		}
	}
	return out.Flush()
}

// WritePKeys writes a line for each port whose table has been read, with the index of each key in use.
func WritePKeys(w io.Writer, f *ib.Fabric) error {
	const full = 0x8000
	out := render.NewPrinter(w)
	out.Print("\nP_Keys\n")
	for _, n := range slices.SortedFunc(slices.Values(f.Nodes), naming.CompareNodes) {
		for _, p := range n.Ports {
			var keys []string
			for index, key := range p.PKeys {
				if key > full {
					keys = append(keys, fmt.Sprintf("[%d] 0x%04x full", index, key))
				} else if key%full != 0 {
					keys = append(keys, fmt.Sprintf("[%d] 0x%04x limited", index, key))
				}
			}
			if p.PKeys != nil {
				out.Printf("  %s %v: %s\n", render.PortName(p), p, cmp.Or(strings.Join(keys, ", "), "none"))
			}
		}
	}
	return out.Flush()
}

// WritePath writes a line for each cable of a route.
func WritePath(w io.Writer, path []*ib.Port) error {
	var text strings.Builder
	for i, p := range path {
		fmt.Fprintf(&text, "%2d  %s -> %s  lid %d, %v %v\n", i+1, render.PortName(p), render.PortName(p.Peer), p.Peer.LID, p.Width, p.Speed)
	}
	_, err := io.WriteString(w, text.String())
	return err
}

// WritePathJSON writes the same as an array.
func WritePathJSON(w io.Writer, path []*ib.Port) error {
	type hop struct {
		From  portJSON `json:"from"`
		To    portJSON `json:"to"`
		Width ib.Width `json:"width"`
		Speed ib.Speed `json:"speed"`
	}
	hops := []hop{}
	for _, p := range path {
		hops = append(hops, hop{jsonOf(p), jsonOf(p.Peer), p.Width, p.Speed})
	}
	return render.JSON(w, hops)
}

// WriteProblems writes a line for each of the first few.
func WriteProblems(w io.Writer, problems []ib.Problem) {
	const shown = 20
	for _, p := range problems[:min(len(problems), shown)] {
		at := ""
		if p.Port != nil { // a warning in a file of ibnetdiscover may name none
			at = fmt.Sprintf("%s (%v): ", render.PortName(p.Port), p.Port)
		}
		_, _ = fmt.Fprintf(w, "weft: %s%s\n", at, render.Text(p.Err.Error()))
	}
	if len(problems) > shown {
		_, _ = fmt.Fprintf(w, "weft: and %d more, which `weft ib discover --format json` lists\n", len(problems)-shown)
	}
}
