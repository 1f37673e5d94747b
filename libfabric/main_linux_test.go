package libfabric_test

import (
	"context"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	. "github.com/weft/weft/internal/testenv"
	_ "github.com/weft/weft/libfabric/internal/provider" // so that go test does not reuse a result once the Go has changed
)

// mpichVariable names a directory with conda-forge's mpich and mpi4py, which bring libfabric 2. Debian has neither an MPICH that
// uses libfabric nor that version.
const mpichVariable = "WEFT_TEST_MPICH"

// built is what the tests compile, each thing once.
var built builds

func TestMain(m *testing.M) { Main(m, nil, &built) }

type builds struct {
	mu    sync.Mutex
	dir   string
	paths map[string]string
}

func (b *builds) Close() error { return os.RemoveAll(b.dir) }

// once returns the path of a name, after the command for it has made that.
func (b *builds) once(t *testing.T, name string, command func(path string) *exec.Cmd) string {
	t.Helper()
	if Repeated() {
		t.Skip("the ordinary run tests the provider")
	}
	header := exec.Command("cc", "-E", "-x", "c", "-include", "rdma/providers/fi_prov.h", os.DevNull)
	Need(t, runtime.GOARCH == "amd64" && header.Run() == nil, "amd64, a C compiler and libfabric's headers, from the packages gcc and libfabric-dev")
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.paths == nil {
		// go test reuses a result unless something that the test itself has opened changes, and it is the compilers that read the sources.
		NoError(t, filepath.WalkDir(".", func(_ string, _ fs.DirEntry, err error) error { return err }))
		b.dir, b.paths = Must(os.MkdirTemp("", "weft-libfabric")), map[string]string{}
	}
	if b.paths[name] == "" {
		path := filepath.Join(b.dir, name)
		if out, err := command(path).CombinedOutput(); err != nil || len(out) > 0 { // a warning is a failure
			t.Fatalf("building %s: %v\n%s", name, err, out)
		}
		b.paths[name] = path
	}
	return b.paths[name]
}

const sanitizers = "-g -fsanitize=address,undefined -fno-sanitize-recover=all"

func buildProvider(t *testing.T, name, flags string) string {
	t.Helper()
	return built.once(t, name, func(dir string) *exec.Cmd {
		cmd := exec.Command("./build.sh", dir)
		cmd.Env = append(os.Environ(), "CFLAGS="+flags, "LDFLAGS="+flags)
		return cmd
	})
}

// provider returns the directory with the provider as users build it.
func provider(t *testing.T) string { return buildProvider(t, "provider", "") }

// sanitizedProvider is for programs that are compiled with sanitizers.
func sanitizedProvider(t *testing.T) string { return buildProvider(t, "sanitized", sanitizers) }

// compile returns the path of a program. The arguments are the compiler's, with patterns for the sources.
func compile(t *testing.T, name, args string) string {
	t.Helper()
	return built.once(t, name, func(path string) *exec.Cmd {
		all := []string{"-O1", "-Wall", "-Wextra", "-Wno-unused-parameter", "-o", path}
		for _, arg := range strings.Fields(args) {
			if strings.HasSuffix(arg, ".c") {
				all = append(all, Must(filepath.Glob(arg))...)
			} else {
				all = append(all, arg)
			}
		}
		return exec.Command("cc", all...)
	})
}

func needTool(t *testing.T, tool, packages string) {
	t.Helper()
	_, err := exec.LookPath(tool)
	Need(t, err == nil, tool+", from "+packages)
}

func mpichDir(t *testing.T) string {
	t.Helper()
	dir := os.Getenv(mpichVariable)
	_, err := os.Stat(filepath.Join(dir, "lib", "libfabric.so.1"))
	Need(t, dir != "" && err == nil, mpichVariable+", the directory that `micromamba create -p DIR -c conda-forge mpich mpi4py` makes")
	return dir
}

// onBothVersions runs f with the system's libfabric, and with version 2. env has a program load that one.
func onBothVersions(t *testing.T, f func(t *testing.T, env []string)) {
	t.Run("system", func(t *testing.T) { f(t, nil) })
	t.Run("2", func(t *testing.T) { f(t, []string{"LD_LIBRARY_PATH=" + filepath.Join(mpichDir(t), "lib")}) })
}

// A program is a process on a host of the test's own, with the provider and its log switched on.
type program struct {
	t   *testing.T
	cmd *exec.Cmd
	out strings.Builder
}

// start runs a command in a directory of its own. Its host is named localhost, which is the only name that leads anywhere.
func start(t *testing.T, h *Host, env []string, args ...string) *program {
	t.Helper()
	p := &program{t: t}
	ctx, cancel := context.WithTimeout(t.Context(), 3*time.Minute)
	p.cmd = exec.CommandContext(ctx, "sh", append([]string{"-c", `hostname localhost && exec "$@"`, "sh"}, args...)...)
	p.cmd.Env = slices.Concat(os.Environ(), []string{"FI_PROVIDER_PATH=" + provider(t), "FI_LOG_LEVEL=info", "FI_LOG_PROV=weft"}, env)
	p.cmd.Dir, p.cmd.Stdout, p.cmd.Stderr, p.cmd.WaitDelay = t.TempDir(), &p.out, &p.out, time.Second
	p.cmd.SysProcAttr = &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWUTS, Setpgid: true}
	p.cmd.Cancel = func() error { return syscall.Kill(-p.cmd.Process.Pid, syscall.SIGKILL) }
	Must(On(h, func() (struct{}, error) { return struct{}{}, p.cmd.Start() }))
	t.Cleanup(func() {
		cancel()
		_ = p.cmd.Wait() // unless wait has
	})
	return p
}

var chatter = regexp.MustCompile(`(?m)^libfabric:.*<info> (?:[^m]|m[^s]).*\n`)

// wait returns what the program has printed, once it has succeeded.
func (p *program) wait() output {
	p.t.Helper()
	err := p.cmd.Wait()
	out := chatter.ReplaceAllString(p.out.String(), "")
	if err != nil {
		p.t.Fatalf("%q: %v\n%s", p.cmd.Args[4:], err, out)
	}
	return output{p.t, out}
}

// An output is a program's standard output and error, without what libfabric itself logs for information.
type output struct {
	t    *testing.T
	text string
}

func (o output) has(parts ...string) output {
	o.t.Helper()
	for _, part := range parts {
		if !strings.Contains(o.text, part) {
			o.t.Fatalf("the output lacks %q:\n%s", part, o.text)
		}
	}
	return o
}

// sum adds up a figure that each endpoint logs as it closes.
func (o output) sum(figure string) (total int) {
	for _, m := range regexp.MustCompile(`endpoint closed.* `+figure+`=(\d+)`).FindAllStringSubmatch(o.text, -1) {
		total += Must(strconv.Atoi(m[1]))
	}
	return total
}

// carried is the proof that Weft has carried the traffic: at least so many messages, and over a transport.
func (o output) carried(transport string, messages int) output {
	o.t.Helper()
	if got := o.sum("received"); got < messages {
		o.t.Fatalf("Weft has delivered %d messages, and not the %d or more of the program:\n%s", got, messages, o.text)
	}
	return o.has(fmt.Sprint("transport=", transport))
}
