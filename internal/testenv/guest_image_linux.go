package testenv

import (
	"bytes"
	"debug/elf"
	_ "embed" // for the guest's init
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sys/unix"
)

//go:embed guest-init.sh
var guestInit []byte

// crc32_generic is not listed among rxe's dependencies, but rxe asks for it by name.
var guestModules = strings.Fields("virtio_pci 9pnet_virtio 9p overlay dummy veth macvlan sch_netem crc32_generic rdma_rxe ib_umad")

// guestParts says where the things are that a guest is made of.
type guestParts struct{ qemu, busybox, modprobe, kernel, version string }

func findGuestParts(t *testing.T) guestParts {
	t.Helper()
	Need(t, runtime.GOARCH == "amd64", "an amd64 machine, whose programs the guest runs")
	p := guestParts{
		qemu: needTool(t, "qemu-system-x86_64", "qemu-system-x86"), busybox: needTool(t, "busybox", "busybox-static"),
		modprobe: needTool(t, "modprobe", "kmod"), kernel: os.Getenv("WEFT_GUEST_KERNEL"),
	}
	needTool(t, "rdma", "iproute2")
	Need(t, isStatic(p.busybox), "a static busybox, from the package busybox-static")
	if p.kernel == "" {
		cache, _ := os.UserCacheDir()
		p.kernel = filepath.Join(cache, "weft-guest-kernel")
	}
	p.kernel = Must(filepath.Abs(p.kernel))
	found, _ := filepath.Glob(filepath.Join(p.kernel, "lib/modules/*/modules.dep"))
	Need(t, len(found) > 0, "a kernel in "+p.kernel+": run internal/testenv/guest-kernel.sh")
	p.version = filepath.Base(filepath.Dir(found[0]))
	return p
}

func needTool(t *testing.T, name, debianPackage string) string {
	t.Helper()
	path, err := exec.LookPath(name)
	if err != nil {
		path, err = exec.LookPath("/sbin/" + name)
	}
	Need(t, err == nil, name+", from the package "+debianPackage)
	return path
}

func isStatic(program string) bool {
	file, err := elf.Open(program)
	if err != nil {
		return false
	}
	defer func() { _ = file.Close() }()
	return file.Section(".interp") == nil
}

// modules returns the modules' files, each after those that it depends on.
func (p guestParts) modules(t *testing.T) (files []string) {
	t.Helper()
	args := append([]string{p.modprobe, "-C", "/dev/null", "-d", p.kernel, "-S", p.version, "--show-depends", "-a"}, guestModules...)
	for line := range strings.Lines(execute(t, "", args...)) {
		if file, ok := strings.CutPrefix(strings.TrimSpace(line), "insmod "); ok && !slices.Contains(files, file) {
			files = append(files, file)
		}
	}
	return files
}

func (p guestParts) writeInitrd(t *testing.T, path, command string) {
	t.Helper()
	const directory, program = unix.S_IFDIR | 0o755, unix.S_IFREG | 0o755
	var a archive
	a.add("bin", directory, nil)
	a.add("bin/busybox", program, Must(os.ReadFile(p.busybox)))
	a.add("init", program, guestInit)
	a.add("command", program, []byte(command))
	a.add("test", program, Must(os.ReadFile("/proc/self/exe")))
	a.add("modules", directory, nil)
	for i, file := range p.modules(t) {
		a.add(fmt.Sprintf("modules/%02d-%s", i, filepath.Base(file)), program, Must(os.ReadFile(file)))
	}
	a.add("TRAILER!!!", 0, nil)
	NoError(t, os.WriteFile(path, a.Bytes(), 0o600))
}

// An archive is in cpio's "newc" format.
type archive struct{ bytes.Buffer }

func (a *archive) add(name string, mode int, data []byte) {
	a.WriteString("070701")
	// Inode, mode, owner, group, links, time, size, four device numbers, the name's size, checksum.
	for _, field := range []int{a.Len(), mode, 0, 0, 1, 0, len(data), 0, 0, 0, 0, len(name) + 1, 0} {
		Must(fmt.Fprintf(a, "%08x", field))
	}
	for _, part := range [][]byte{[]byte(name + "\x00"), data} {
		a.Write(part)
		a.Write(make([]byte, -a.Len()&3))
	}
}

// execute runs a command that must succeed, also during a test's cleanup, and returns its output.
func execute(t *testing.T, input string, command ...string) string {
	t.Helper()
	cmd := exec.Command(command[0], command[1:]...)
	cmd.Stdin = strings.NewReader(input)
	out, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%q: %v: %s", command, err, out)
	}
	return string(out)
}
