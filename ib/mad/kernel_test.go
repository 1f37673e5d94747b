package mad

import (
	"os"
	"path/filepath"
	"testing"

	. "github.com/weft/weft/internal/testenv"
)

func TestAFailedMarkManagerKeepsTheMarkThatThePortHas(t *testing.T) {
	file := func(name string) *os.File { return Must(os.Create(filepath.Join(t.TempDir(), name))) }
	mark := file("issm")
	p := &KernelPort{local: localPort{file: "umad-of-no-machine"}, device: file("umad"), mark: mark}
	ErrorIs(t, p.MarkManager(), os.ErrNotExist)
	NoError(t, p.Close())
	ErrorIs(t, mark.Close(), os.ErrClosed)
}
