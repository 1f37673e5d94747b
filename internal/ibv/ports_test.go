//go:build linux && (amd64 || arm64)

package ibv

import (
	"errors"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"sync"
	"testing"

	. "github.com/weft/weft/internal/testenv"
)

// fakeMachine puts these files in the place of sysfs and the device files.
func fakeMachine(t *testing.T, files map[string]string) {
	root, oldClasses, oldFiles := t.TempDir(), classes, deviceFiles
	classes, deviceFiles = root, filepath.Join(root, "dev")
	t.Cleanup(func() { classes, deviceFiles = oldClasses, oldFiles })
	for name, text := range files {
		NoError(t, os.MkdirAll(filepath.Dir(filepath.Join(root, name)), 0o700))
		NoError(t, os.WriteFile(filepath.Join(root, name), []byte(text+"\n"), 0o600))
	}
}

func TestMissingLibrary(t *testing.T) {
	for file, cause := range map[string]string{"libibverbs-absent.so.1": "cannot load", "libc.so.6": "not a usable"} {
		err := new(library).open(file)
		ErrorIs(t, err, errors.ErrUnsupported)
		ErrorSays(t, err, file, cause, "install rdma-core")
	}
}

// The loader keeps its last error for each thread, and a busy scheduler moves goroutines between threads.
func TestAMissingLibraryIsNamedOnABusyMachine(t *testing.T) {
	var loaders sync.WaitGroup
	for i := range 32 {
		loaders.Go(func() {
			file := fmt.Sprintf("libibverbs-absent-%d.so", i)
			for range 200 {
				if err := new(library).open(file); !strings.Contains(fmt.Sprint(err), file) {
					t.Errorf("loading %s: %v", file, err)
					return
				}
			}
		})
	}
	loaders.Wait()
}

func TestNoDevice(t *testing.T) {
	Need(t, load() == nil, "libibverbs, from the package libibverbs1")
	files := map[string]string{}
	for _, step := range []struct{ file, text, cause, cure string }{
		{"net/lo", "", "the kernel has no RDMA device", "rdma link add"},
		{"infiniband/fake0/node_type", "1: CA", "no device file for fake0", "modprobe ib_uverbs"},
		{"infiniband_verbs/uverbs7/ibdev", "fake0", "dev/uverbs7", "--device"},
		{"infiniband_verbs/uverbs7/ibdev", "fake0", "dev/uverbs7", "being deleted"}, // the file goes before its entry in sysfs
	} {
		files[step.file] = step.text
		fakeMachine(t, files)
		_, err := Ports()
		ErrorIs(t, err, errors.ErrUnsupported)
		ErrorSays(t, err, step.cause, step.cure)
	}
	_, err := Open("fake1", nil)
	ErrorSays(t, err, `no RDMA device "fake1"`, "fake0")
}

func TestInfiniBandPortFromSysfs(t *testing.T) {
	const port = "infiniband/fake0/ports/2/"
	fakeMachine(t, map[string]string{
		port + "state": "2: INIT", port + "lid": "0x1f", port + "rate": "2.5 Gb/sec (1X SDR)", port + "link_layer": "InfiniBand",
		port + "gids/0": "fe80:0000:0000:0000:0002:c903:0001:0002", port + "gid_attrs/types/0": "IB/RoCE v1",
		"infiniband/fake0/device/numa_node": "1", "infiniband/fake0/tc/2/traffic_class": "Global tclass=106",
		port + "gids/1": "fe80:0000:0000:0000:0000:0000:0000:0000", port + "gids/2": "0000:0000:0000:0000:0000:0000:0000:0000",
	})
	want := []Port{{
		Device: "fake0", Number: 2, State: "init", LID: 31, RateMbps: 2500, NUMANode: 1, TrafficClass: 106,
		GIDs: []GID{{Addr: netip.MustParseAddr("fe80::2:c903:1:2")}},
	}}
	if got := portsOf("fake0", nil, nil); !reflect.DeepEqual(got, want) {
		t.Fatalf("got %+v, want %+v", got, want)
	}
}

func TestUnsupportedKinds(t *testing.T) {
	fakeMachine(t, map[string]string{"infiniband/siw0/node_type": "4: RNIC", "infiniband/efa_0/node_type": "7: unspecified"})
	ErrorSays(t, checkKind("siw0"), "iWARP", "RoCE mode")
	ErrorSays(t, checkKind("efa_0"), "EFA", "use TCP")
}
