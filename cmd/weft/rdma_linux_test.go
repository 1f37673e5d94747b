package main

import (
	"debug/elf"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/weft/weft/internal/sys"
	. "github.com/weft/weft/internal/testenv"
)

func TestTheCommandOverRDMA(t *testing.T) {
	if !Guest(t, 2*time.Minute) {
		return
	}
	for args, says := range map[string][]string{
		"info":                     {"rdma  works", `first choice: "rxe0" port 1 (GID 192.0.2.1): the only`, "rxe0 port 1: active, Ethernet", "192.0.2.1", "RoCE v2"},
		"info --json":              {`"link_layer": "Ethernet"`},
		"info --rdma-device other": {"this machine lacks"},
		"perf latency put get fadd stream-bandwidth --transport rdma --check --size 8,100K --duration 1ms --rdma-mtu 1024": {"over rdma", "fadd", "stream-bandwidth"},
		"perf operations --transport rdma --check": {"over rdma", "rxe0 port 1: active", "locked memory", "ok      a message of 17 MiB"},
	} {
		stdout, stderr, status := command(t, strings.Fields(args)...)
		for _, part := range says {
			if status != 0 || !strings.Contains(stdout, part) {
				t.Errorf("%s: got status %d, want 0 and %q in\n%s%s", args, status, part, stdout, stderr)
			}
		}
	}
}

func TestOnlyPackageRDMAMakesABinaryDynamic(t *testing.T) {
	if sys.Race {
		t.Skip("the ordinary build does this")
	}
	for tags, dynamic := range map[string]bool{"": true, "nordma": false} {
		binary := filepath.Join(t.TempDir(), "weft")
		build := exec.CommandContext(t.Context(), "go", "build", "-tags", tags, "-o", binary)
		build.Env, build.Stderr = append(os.Environ(), "CGO_ENABLED=0"), os.Stderr
		NoError(t, build.Run())
		file := Must(elf.Open(binary))
		Equal(t, "it is dynamic with the tags "+tags, len(Must(file.ImportedLibraries())) > 0, dynamic)
		NoError(t, file.Close())
	}
}
