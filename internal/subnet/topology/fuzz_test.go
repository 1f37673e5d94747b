package topology

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/weft/weft/ib"
	"github.com/weft/weft/internal/subnet/naming"
	. "github.com/weft/weft/internal/testenv"
)

var errorForm = regexp.MustCompile(`^f:[1-9]\d*: .+$`)

func wellReported(t *testing.T, err error) {
	Harmless(t, err.Error())
	if !errorForm.MatchString(err.Error()) {
		t.Fatalf("no line in %q", err)
	}
}

func FuzzReadNet(f *testing.F) {
	fuzzRead(f, netSample, written(WriteNet, cabling()), "Hca 1 \"a\"\n[1] \"b\"\nHca 1 \"b\"\n[1] \"a\"[1] w=2", portsSample,
		timeout("0,2,4 Attr 0x11:0")+netSample, "\xff\xfe#\x00")
}

func FuzzReadJSON(f *testing.F) {
	fuzzRead(f, written(WriteJSON, everything()), `{"version":1,"nodes":[{"guid":"1","type":"switch","num_ports":1}]}`, `{"version":2}`)
}

// fuzzRead checks that whatever is read can be written in both formats and read again.
func fuzzRead(f *testing.F, seeds ...string) {
	for _, s := range seeds {
		f.Add(s)
	}
	f.Fuzz(func(t *testing.T, text string) {
		fabric, err := Read("f", strings.NewReader(text))
		if err != nil {
			wellReported(t, err)
			return
		}
		Equal(t, "the cables", cablesOf(read(t, written(WriteNet, fabric))), cablesOf(fabric))
		if _, err := fabric.Time.MarshalJSON(); err == nil { // Go parses zones that it does not write
			sameFabric(t, read(t, written(WriteJSON, fabric)), fabric)
		}
	})
}

func cablesOf(f *ib.Fabric) string {
	var cables []string
	name := func(p *ib.Port) string {
		if naming.HasGUID(p.Node) {
			return p.String()
		}
		return fmt.Sprint(p.Number) // placeholders change with the order of the nodes
	}
	for p := range f.Ports() {
		if p.Peer != nil {
			cables = append(cables, name(p)+" "+name(p.Peer))
		}
	}
	slices.Sort(cables)
	return strings.Join(cables, "\n")
}

func FuzzDescriptionsSurvive(f *testing.F) {
	for _, s := range hostile {
		f.Add(s)
	}
	f.Fuzz(func(t *testing.T, description string) {
		if len(description) > 4096 {
			return
		}
		fabric := cabling()
		for _, n := range fabric.Nodes[:3] {
			n.Description = description
		}
		asJSON, asNet := written(WriteJSON, fabric), written(WriteNet, fabric)
		for _, text := range []string{asJSON, asNet} {
			Harmless(t, text)
			sameFabric(t, read(t, text), fabric)
		}
		for line := range strings.Lines(asNet) {
			quotes, option := strings.Count(line, `"`), line[0] == '[' && strings.Contains(strings.TrimSuffix(line, "w=4\n"), "=")
			if len(line) > 254 || quotes != 0 && quotes != 4 || option {
				t.Fatalf("ibsim would misread %q", line)
			}
		}
	})
}

func FuzzReadNames(f *testing.F) {
	f.Add(namesSample)
	f.Add("\ufeff0XA \"\x1b\r\n")
	f.Fuzz(func(t *testing.T, text string) {
		names, err := ReadNames("f", strings.NewReader(text))
		if err != nil {
			wellReported(t, err)
			return
		}
		var clean strings.Builder
		for guid, name := range names {
			fmt.Fprintf(&clean, "%v \"%s\"\n", guid, name)
		}
		if again := Must(ReadNames("f", strings.NewReader(clean.String()))); !maps.Equal(again, names) {
			t.Fatalf("%q became %q", names, again)
		}
	})
}
