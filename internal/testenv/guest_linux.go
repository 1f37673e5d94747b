package testenv

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

const (
	rdmaVariable  = "WEFT_TEST_RDMA"
	guestVariable = "WEFT_TEST_GUEST"
	askVariable   = "WEFT_GUESTS"
	guestIP       = "192.0.2.1"

	// bootTime is what the guest gets beyond the tests' own timeout, so that they can say where they hang.
	bootTime = 60 * time.Second
)

var kernelComplaint = regexp.MustCompile(`BUG:|kernel BUG|Oops|general protection fault, |Kernel panic`)

// RDMAHost returns the IP address whose RDMA device tests should use, or "" if there is none.
func RDMAHost() string { return os.Getenv(rdmaVariable) }

// InGuest reports whether this process is in a guest of RunInGuest.
func InGuest() bool { return os.Getenv(guestVariable) != "" }

// Guest reports whether the test is in the guest. If not, it has run this top-level test there.
func Guest(t *testing.T, timeout time.Duration) bool {
	t.Helper()
	if InGuest() {
		return true
	}
	RunInGuest(t, timeout, onlyThisTest(t))
	return false
}

func onlyThisTest(t *testing.T) string {
	name, _, _ := strings.Cut(t.Name(), "/")
	return "-test.run=^" + regexp.QuoteMeta(name) + "$"
}

// NeedGuest skips the test unless guests are to run. RunInGuest does so too; this is for a test that prepares much first.
func NeedGuest(t *testing.T) {
	t.Helper()
	if repeatedBuild || testing.Short() {
		t.Skip("the guest is slow, and only the ordinary build without -short runs it")
	}
	Need(t, underCI() || os.Getenv(askVariable) != "", "a guest, which takes minutes and runs with "+askVariable+"=1 or CI=true")
}

// RunInGuest runs this test binary with args in an emulated machine that has a Soft-RoCE device, rxe0, and
// sees this one's files. The fields of $WEFT_GUEST_ARGS, if it is set, take the place of args.
func RunInGuest(t *testing.T, timeout time.Duration, args ...string) {
	t.Helper()
	NeedGuest(t)
	runGuest(t, timeout, guestExtras{}, args)
}

// guestExtras are what a guest gets beside the test binary.
type guestExtras struct {
	files []string // copied to /run, where every user can read them
	env   []string
}

func runGuest(t *testing.T, timeout time.Duration, extras guestExtras, args []string) {
	t.Helper()
	parts := findGuestParts(t)
	if fields := strings.Fields(os.Getenv("WEFT_GUEST_ARGS")); len(fields) > 0 {
		args = fields
	}
	args = append([]string{"-test.timeout=" + timeout.String(), fmt.Sprint("-test.v=", testing.Verbose())}, args...)
	dir := t.TempDir()
	parts.writeInitrd(t, filepath.Join(dir, "initrd"), guestCommand(extras, args))
	defer takeTurn(t, parts.qemu)()

	ctx, cancel := context.WithTimeout(t.Context(), timeout+bootTime)
	defer cancel()
	var output bytes.Buffer
	qemu := parts.command(ctx, dir)
	qemu.Stdout = io.MultiWriter(&output, t.Output()) // which -test.v shows as it comes
	qemu.Stderr = qemu.Stdout
	err := runTied(qemu)

	console, _ := os.ReadFile(filepath.Join(dir, "console"))
	status, _ := os.ReadFile(filepath.Join(dir, "status"))
	NoError(t, guestVerdict(errors.Join(ctx.Err(), err), string(bytes.TrimSpace(status)), output.String(), string(console)))
}

func guestVerdict(ended error, status, output, console string) error {
	const shown = 6000
	if at := kernelComplaint.FindStringIndex(console); at != nil {
		return fmt.Errorf("the guest's kernel failed:\n%s", console[max(0, at[0]-shown/4):min(len(console), at[0]+shown)])
	}
	tail := console[max(0, len(console)-shown):]
	switch {
	case status == "":
		return errors.Join(ended, fmt.Errorf("the guest did not finish; its console ends:\n%s", tail))
	case status != "0":
		return fmt.Errorf("the tests in the guest ended with status %s; its console ends:\n%s", status, tail)
	case strings.Contains(output, "testing: warning: no tests to run"):
		return errors.New("no test ran in the guest")
	}
	return nil
}

// guestCommand returns the script that starts the tests. Their binary is in memory there, to start again quickly.
func guestCommand(extras guestExtras, args []string) string {
	words := []string{rdmaVariable + "=" + guestIP, guestVariable + "=1", "CI=" + os.Getenv("CI"), "HOME=" + os.Getenv("HOME")}
	words = append(words, extras.env...)
	words = append(words, "PATH="+os.Getenv("PATH")+":/usr/sbin:/sbin", "/run/test")
	script := "cd " + shellQuote(Must(os.Getwd()))
	for _, file := range extras.files {
		script += " && /run/busybox cp " + shellQuote(file) + " /run/"
	}
	script += " && exec env"
	for _, word := range append(words, args...) {
		script += " " + shellQuote(word)
	}
	return script + "\n"
}

func shellQuote(s string) string { return "'" + strings.ReplaceAll(s, "'", `'\''`) + "'" }

func (p guestParts) command(ctx context.Context, dir string) *exec.Cmd {
	// Westmere is the last before AVX, which is slower to emulate than what Go and the kernel use without it.
	cmd := exec.CommandContext(ctx, p.qemu,
		"-accel", "tcg,thread=multi", "-cpu", "Westmere", "-smp", "2", "-m", "4096",
		"-nodefaults", "-no-user-config", "-nic", "none", "-display", "none", "-no-reboot",
		"-kernel", filepath.Join(p.kernel, "boot", "vmlinuz-"+p.version), "-initrd", "initrd",
		"-append", "console=ttyS0 loglevel=4 oops=panic panic=-1 "+
			"mitigations=off cryptomgr.notests init_on_alloc=0 tsc=reliable no_timer_check",
		"-virtfs", "local,path=/,mount_tag=host,security_model=none,readonly=on,multidevs=remap",
		"-serial", "file:console", "-serial", "stdio", "-serial", "file:status")
	cmd.Dir = dir
	return cmd
}

// runTied runs a command that is killed if this process dies.
func runTied(cmd *exec.Cmd) error {
	runtime.LockOSThread() // the signal comes when the thread that started it ends
	defer runtime.UnlockOSThread()
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	return cmd.Run()
}

// takeTurn waits until no other guest runs on this machine: two would starve each other. The lock is on
// the emulator's own file, which every user can open.
func takeTurn(t *testing.T, qemu string) (release func()) {
	file := Must(os.Open(qemu))
	var err error = unix.EINTR
	for errors.Is(err, unix.EINTR) {
		err = unix.Flock(int(file.Fd()), unix.LOCK_EX)
	}
	NoError(t, err)
	return func() { _ = file.Close() }
}
