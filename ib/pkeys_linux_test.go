package ib_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/weft/weft/ib"
	"github.com/weft/weft/internal/subnet/ibsim"
	. "github.com/weft/weft/internal/testenv"
)

func pKeysByName(f *ib.Fabric) map[string]string {
	keys := map[string]string{}
	for p := range f.Ports() {
		if p.PKeys != nil {
			keys[fmt.Sprint(p.Node.Description, "/", p.Number)] = fmt.Sprintf("%04x", p.PKeys)
		}
	}
	return keys
}

func TestPKeysAreThoseThatOpenSMHasSet(t *testing.T) {
	l := newLab(t, ibsim.TwoLevels(4).String())
	f, c := l.discover()
	guids := map[string]ib.GUID{}
	for p := range f.Ports() {
		guids[p.Node.Description] = p.GUID
	}
	var partitions, many strings.Builder
	fmt.Fprintf(&partitions, "Default=0x7fff: ALL=limited, SELF=full;\nblue=0x12: %v=full, %v=limited;\n", guids["H1"], guids["H2"])
	for key := 0x100; key < 0x128; key++ { // more than a block holds
		fmt.Fprintf(&partitions, "p%x=%#x: %v=full;\n", key, key, guids["H3"])
		fmt.Fprintf(&many, " %04x", 0x8000|key)
	}
	file := filepath.Join(t.TempDir(), "partitions.conf")
	NoError(t, os.WriteFile(file, []byte(partitions.String()), 0o600))
	NoError(t, l.Manager(l.ctx, "-o", "-P", file).Run())

	NoError(t, ib.ReadPKeys(l.ctx, c, f))
	got := pKeysByName(f)
	for port, want := range map[string]string{
		"H0/1": "[ffff]", "H1/1": "[7fff 8012]", "H2/1": "[7fff 0012]", "H3/1": "[7fff" + many.String() + "]", "L0/0": "[7fff]", "L0/2": "[7fff 8012]",
	} {
		Equal(t, port, got[port], want)
	}

	l.tell(`Error "H1" 100`)
	for range 2 {
		ErrorIs(t, ib.ReadPKeys(l.ctx, c, f), ib.ErrIncomplete)
		Equal(t, "problems", len(f.Problems), 1)
		got = pKeysByName(f)
		Equal(t, "the keys of the silent port and of another", got["H1/1"]+got["H2/1"], "[7fff 0012]")
	}
	ErrorSays(t, ib.ReadPKeys(l.ctx, c, new(ib.Fabric)), "that was discovered")
}
