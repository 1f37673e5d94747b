package main

import (
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"unicode/utf8"

	"golang.org/x/sys/unix"

	"github.com/weft/weft"
	. "github.com/weft/weft/internal/testenv"
	"github.com/weft/weft/metrics"
)

// A watchedProcess serves the snapshot of its monitor, and drops its connections while that is nil.
type watchedProcess struct {
	*httptest.Server
	monitor atomic.Pointer[metrics.Monitor]
}

func newWatchedProcess(t *testing.T) *watchedProcess {
	w, mux := new(watchedProcess), http.NewServeMux()
	mux.HandleFunc("/debug/weft", func(response http.ResponseWriter, r *http.Request) {
		m := w.monitor.Load()
		if m == nil {
			panic(http.ErrAbortHandler)
		}
		m.ServeHTTP(response, r)
	})
	w.Server = httptest.NewServer(mux)
	t.Cleanup(w.Close)
	return w
}

// start gives it a new monitor, of a domain with a peer of this name.
func (w *watchedProcess) start(t *testing.T, name string) {
	d := Must(weft.Open(nil))
	t.Cleanup(func() { NoError(t, d.Close()) })
	e := Must(d.NewEndpoint(&weft.EndpointConfig{Name: name}))
	Must(e.Dial(t.Context(), Must(e.Listen("localhost:0")).Addr().String()))
	w.monitor.Store(metrics.New(d))
}

func TestTopPrintsOnceWithoutATerminal(t *testing.T) {
	w := newWatchedProcess(t)
	w.start(t, "worker-3")
	for _, c := range []struct {
		args   string
		status int
		says   string
	}{
		{w.URL + "/metrics --interval 10ms", 0, "worker-3"},
		{w.Listener.Addr().String() + " --interval 10ms --once", 0, "2 peers (0 held back)"},
		{w.URL + "/elsewhere", 1, "no snapshot there"},
		{"shm://jobs", 2, "host:port"},
		{w.URL + " --interval 0s", 2, "at least 10ms"},
	} {
		stdout, stderr, status := command(t, strings.Fields("top "+c.args)...)
		Harmless(t, stdout+stderr)
		if status != c.status || !strings.Contains(stdout+stderr, c.says) {
			t.Errorf("weft top %s: status %d, and %q and %q; want status %d, and %q", c.args, status, stdout, stderr, c.status, c.says)
		}
	}
}

// A transcript is what a program has written to a terminal.
type transcript struct {
	mu   sync.Mutex
	text strings.Builder
}

func (s *transcript) Write(p []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.text.Write(p)
}

func (s *transcript) String() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.text.String()
}

// awaitFrame waits until the latest whole frame has a size and says something.
func (s *transcript) awaitFrame(t *testing.T, size unix.Winsize, says string) {
	t.Helper()
	Eventually(t, "the screen says "+says, func() bool {
		frames := strings.Split(s.String(), "\x1b[H")
		if len(frames) < 3 {
			return false
		}
		frame := strings.NewReplacer("\x1b[K", "", "\r", "").Replace(frames[len(frames)-2])
		Harmless(t, frame)
		lines := strings.Split(frame, "\n")
		tooLong := func(line string) bool { return utf8.RuneCountInString(line) > int(size.Col) }
		return len(lines) == int(size.Row) && !slices.ContainsFunc(lines, tooLong) && strings.Contains(frame, says)
	})
}

func TestTopFollowsARestartAndRestoresTheTerminal(t *testing.T) {
	for name, quit := range map[string]func(keyboard *os.File, top *os.Process){
		"q":       func(keyboard *os.File, _ *os.Process) { Must(keyboard.WriteString("q")) },
		"Ctrl-C":  func(keyboard *os.File, _ *os.Process) { Must(keyboard.WriteString("\x03")) },
		"SIGTERM": func(_ *os.File, top *os.Process) { Must(0, top.Signal(syscall.SIGTERM)) },
	} {
		t.Run(name, func(t *testing.T) {
			w := newWatchedProcess(t)
			w.start(t, "first\x1b[2J\u202e")
			master, terminal := openTerminal(t)
			fd, wide, narrow := int(terminal.Fd()), unix.Winsize{Row: 30, Col: 120}, unix.Winsize{Row: 12, Col: 50}
			mode := *Must(unix.IoctlGetTermios(fd, unix.TCGETS))
			NoError(t, unix.IoctlSetWinsize(fd, unix.TIOCSWINSZ, &wide))
			cmd := Command(t, "weft", "top", w.URL, "--interval", "10ms")
			cmd.Stdin, cmd.Stdout, cmd.Env = terminal, terminal, append(cmd.Env, "TERM=xterm")
			NoError(t, cmd.Start())
			var shown transcript
			copied := Go(func() error { _, err := io.Copy(&shown, master); return err })

			shown.awaitFrame(t, wide, `"first\x1b[2J\u202e"`)
			w.monitor.Store(nil)
			shown.awaitFrame(t, wide, "Trying again")
			w.start(t, "second")
			NoError(t, unix.IoctlSetWinsize(fd, unix.TIOCSWINSZ, &narrow))
			shown.awaitFrame(t, narrow, "second")

			quit(master, cmd.Process)
			NoError(t, Await(t, Go(cmd.Wait)))
			Equal(t, "the terminal's mode", *Must(unix.IoctlGetTermios(fd, unix.TCGETS)), mode)
			NoError(t, terminal.Close())
			ErrorIs(t, Await(t, copied), syscall.EIO)
			Equal(t, "the cursor and the screen are back", strings.HasSuffix(shown.String(), "\x1b[?25h\x1b[?1049l"), true)
		})
	}
}

// topOf returns what top prints of a command, given the URL of its metrics.
func topOf(t *testing.T, url string) string {
	t.Helper()
	stdout, stderr, status := command(t, "top", url, "--interval", "10ms")
	Equal(t, "the status of top, with "+stderr, status, 0)
	return stdout
}

func TestTopShowsTheClientsOfAQueueHost(t *testing.T) {
	where := serveQueues(t, "--metrics", "127.0.0.1:0")
	succeeds(t, "", "create q")
	succeeds(t, "a\n", "put q")
	worker := startWorker(t, "", "echo; exec sleep 600")
	worker.Line()
	ErrorSays(t, errors.New(topOf(t, where.Metrics)), fmt.Sprint("pid ", worker.PID()))
	ErrorSays(t, errors.New(metricsAt(t, where.Metrics)), `weft_peers{transport=`, `weft_queue_longest_hold_seconds{queue="q"}`)
}

func TestAProxyShowsTheStreamsThatItAcceptsAndThoseThatItDials(t *testing.T) {
	exit := Must(new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0"))
	defer func() { NoError(t, exit.Close()) }()
	addr, urls := "plain://"+exit.Addr().String(), []string(nil)
	for _, from := range []string{"shm://", "plain://127.0.0.1:0"} {
		p := Start(t, "weft", "proxy", from, addr, "--metrics", "127.0.0.1:0")
		addr = strings.TrimPrefix(p.Line(), "listening on ")
		urls = append(urls, strings.TrimPrefix(p.Line(), "metrics at "))
	}
	client := dialOrdinary(t, addr)
	Must(client.Write([]byte("hello")))
	server := Must(exit.Accept())
	Must(io.ReadFull(server, make([]byte, 5)))
	for _, url := range urls {
		ErrorSays(t, errors.New(topOf(t, url)), "1 stream")
	}
	NoError(t, errors.Join(client.Close(), server.Close()))
	for i, direction := range []string{"read", "written"} {
		Eventually(t, "the stream has closed", func() bool { return strings.Contains(metricsAt(t, urls[i]), `weft_streams{listener="proxy"} 0`) })
		ErrorSays(t, errors.New(metricsAt(t, urls[i])), "weft_stream_"+direction+`_bytes_total{listener="proxy"} 5`, `weft_streams_accepted_total{listener="proxy"} 1`)
	}
}
