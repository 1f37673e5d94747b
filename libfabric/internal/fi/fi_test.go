//go:build linux

package fi

import (
	"os"
	"os/exec"
	"strings"
	"testing"

	. "github.com/weft/weft/internal/testenv"
)

func TestTheConstantsAreThoseOfTheHeaders(t *testing.T) {
	header := exec.Command("cc", "-E", "-x", "c", "-include", "rdma/fabric.h", os.DevNull)
	Need(t, header.Run() == nil, "a C compiler and libfabric's headers, from the packages gcc and libfabric-dev")
	generated := Must(exec.Command("go", "tool", "cgo", "-godefs", "-objdir", t.TempDir(), "defs.go").Output())
	constants := func(source []byte) string {
		_, after, _ := strings.Cut(string(source), "package fi")
		return strings.Join(strings.Fields(after), " ")
	}
	Equal(t, "constants.go, which go generate writes", constants(Must(os.ReadFile("constants.go"))), constants(generated))
}
