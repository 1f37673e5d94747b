package shm

import (
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	. "github.com/weft/weft/internal/testenv"
)

func TestTheModelLosesNoWakeUp(t *testing.T) {
	for _, tool := range []string{"spin", "gcc"} {
		_, err := exec.LookPath(tool)
		Need(t, err == nil, tool+", from the package of that name")
	}
	const lost = "invalid end state (at depth"
	for variant, verdict := range map[string]string{"AS_BUILT": "errors: 0", "NO_RECHECK": lost, "NO_FENCE": lost, "SAME_REQUEST": lost} {
		t.Run(variant, func(t *testing.T) {
			spin := exec.CommandContext(Context(t), "spin", "-D"+variant, "-run", "-O0", "-DSAFETY", Must(filepath.Abs("testdata/lane.pml")))
			spin.Dir = t.TempDir()
			out, _ := spin.CombinedOutput() // its status does not tell
			if report := string(out); !strings.Contains(report, verdict) || verdict != lost && strings.Contains(report, "not completed") ||
				strings.Contains(report, "too small") {
				t.Errorf("want %q in a whole search:\n%s", verdict, report)
			}
		})
	}
}
