package main

import (
	"bytes"
	"encoding/json"
	"io"
	"net/http"
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/prometheus/client_golang/prometheus/testutil/promlint"

	. "github.com/weft/weft/internal/testenv"
	"github.com/weft/weft/queue"
)

// serveQueues starts a host for the commands of this test, which then runs in an empty directory.
func serveQueues(t *testing.T, args ...string) (where served) {
	t.Chdir(t.TempDir())
	host := Start(t, "weft", append([]string{"queue", "serve", "--addr", "shm://", "--json"}, args...)...)
	NoError(t, json.Unmarshal([]byte(host.Line()), &where))
	t.Setenv(queueAddrVariable, where.Addr)
	return where
}

func queueCommand(t *testing.T, input, args string) (stdout, stderr string, status int) {
	var out, errOut strings.Builder
	cmd := Command(t, "weft", strings.Fields("queue "+args)...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = strings.NewReader(input), &out, &errOut
	_ = cmd.Run() // the status tells
	return out.String(), errOut.String(), cmd.ProcessState.ExitCode()
}

func succeeds(t *testing.T, input, args string) string {
	t.Helper()
	stdout, stderr, status := queueCommand(t, input, args)
	if status != 0 || stderr != "" {
		t.Fatalf("%s: status %d, and %q", args, status, stderr)
	}
	return stdout
}

func fails(t *testing.T, input, args string, status int, says string) {
	t.Helper()
	if _, stderr, got := queueCommand(t, input, args); got != status || !strings.Contains(stderr, says) {
		t.Fatalf("%s: status %d and %q, want %d and %q", args, got, stderr, status, says)
	}
}

func TestLinesPassThroughAQueueUnchanged(t *testing.T) {
	serveQueues(t)
	succeeds(t, "", "create q --max-items 4")
	lines := strings.Repeat("a line\n", 500) + "\n\r\n\xff\x00\n" + strings.Repeat("long", 50_000) + "\nno newline"
	put := Go(func() error {
		Equal(t, "what put says", strings.Contains(succeeds(t, lines, "put q --close --json"), `"items": 505`), true)
		return nil
	})
	Equal(t, "what came is what was put", succeeds(t, "", "get q") == lines+"\n", true)
	NoError(t, Await(t, put))
	var listed []queue.Status
	NoError(t, json.Unmarshal([]byte(succeeds(t, "", "ls --json")), &listed))
	Equal(t, "acknowledged", listed[0].Acks, 505)
	Equal(t, "ls says that it is closed", strings.Contains(succeeds(t, "", "ls q"), "closed"), true)
	succeeds(t, "", "rm q")
	Equal(t, "what is left", succeeds(t, "", "ls --json"), "[]\n")
}

func TestFilesKeepTheirNamesAndReplaceNone(t *testing.T) {
	serveQueues(t)
	succeeds(t, "", "create q")
	files := map[string][]byte{"frame": Pattern(1, 3<<20), "empty": nil, ".hidden": Pattern(2, 10)}
	for name, content := range files {
		NoError(t, os.WriteFile(name, content, 0o600))
	}
	succeeds(t, "two\nlines", "put q frame empty .hidden frame - - frame")
	Equal(t, "paths", succeeds(t, "", "get q --dir out -n 4"), "out/frame\nout/empty\nout/item\nout/frame.1\n")
	for path, name := range map[string]string{"frame": "frame", "empty": "empty", "item": ".hidden", "frame.1": "frame"} {
		Equal(t, path+" is what was put", bytes.Equal(Must(os.ReadFile("out/"+path)), files[name]), true)
	}
	Equal(t, "JSON", succeeds(t, "", "get q --json -n 2"),
		`{"header":"","data":"two\nlines","size_bytes":9,"deliveries":1}`+"\n"+`{"header":"","data":"","size_bytes":0,"deliveries":1}`+"\n")
	Equal(t, "the raw item", succeeds(t, "", "get q --raw --no-wait") == string(files["frame"]), true)
}

func TestAnItemThatCannotBeWrittenStays(t *testing.T) {
	serveQueues(t)
	succeeds(t, "", "create q --max-deliveries 2")
	succeeds(t, "a\nb\n", "put q")
	cmd := Command(t, "weft", "queue", "get", "q")
	full := Must(os.OpenFile("/dev/full", os.O_WRONLY, 0))
	defer func() { _ = full.Close() }()
	cmd.Stdout, cmd.Stderr = full, io.Discard
	ErrorSays(t, cmd.Run(), "status 1")
	Equal(t, "the item is delivered again", strings.Contains(succeeds(t, "", "get q -n 1 --json"), `"deliveries":2`), true)
	Equal(t, "the next has lost no delivery", strings.Contains(succeeds(t, "", "get q -n 1 --json"), `"deliveries":1`), true)
}

func TestAnInterruptEndsAPutThatWaitsForInput(t *testing.T) {
	serveQueues(t)
	succeeds(t, "", "create q")
	cmd := Command(t, "weft", "queue", "put", "q")
	cmd.Stderr = io.Discard
	put := Run(t, cmd)
	put.Tell("at once")
	Equal(t, "the line", succeeds(t, "", "get q -n 1"), "at once\n")
	NoError(t, syscall.Kill(put.PID(), syscall.SIGINT))
	ErrorSays(t, Await(t, Go(cmd.Wait)), "exit status 1")
}

func TestQueueCommandsNameWhatIsWrong(t *testing.T) {
	serveQueues(t)
	succeeds(t, "", "create q --max-bytes 1K --max-items 2 --when-full fail")
	fails(t, "ok\n"+strings.Repeat("x", 1025)+"\n", "put q", 1, `line 2: out of range: "q" takes items of up to 1024 bytes`)
	fails(t, "b\nc\n", "put q", 1, "line 2: full")
	fails(t, "", "get q -n 3 --no-wait", 1, "2 of 3")
	fails(t, "", "put q missing", 1, "missing")
	fails(t, "", "create q", 1, "exists")
	fails(t, "", "create r --route q", 1, "MaxItemSize")
	fails(t, "", "ls r", 1, `no queue "r"`)
	fails(t, "", "create a!", 1, "is no name")
	fails(t, "", "create r --when-full maybe", 2, "block, fail")
	fails(t, "", "create r --max-bytes much", 2, "not a size")
	fails(t, "", "get q -n 0", 2, "at least 1")
	fails(t, "", "nonsense", 2, "unknown command")
	fails(t, "", "ls --addr shm:///nonexistent/q.sock", 1, "nobody listens")
}

func TestTokenFiles(t *testing.T) {
	serveQueues(t)
	tokens := succeeds(t, "", "create q --tokens")
	fails(t, "a\n", "put q", 1, "needs a token")
	t.Setenv(queueTokenVariable, "wrong")
	fails(t, "a\n", "put q", 1, "is not one of")
	t.Setenv(queueTokenVariable, strings.Fields(tokens)[1])
	succeeds(t, "a\n", "put q")
	fails(t, "", "get q", 1, "right to get")
	NoError(t, os.WriteFile("tokens", []byte("\ufeff# mine\r\n\r\nanother's\r\n"+strings.ReplaceAll(tokens, "\n", " \r\n")), 0o600))
	Equal(t, "the item", succeeds(t, "", "get q -n 1 --token-file tokens"), "a\n")
	Equal(t, "rm says so", strings.Contains(succeeds(t, "", "rm q --token-file tokens --json"), `"q"`), true)
}

func TestAQueueWhoseTokensCannotBeWrittenIsNotLeftBehind(t *testing.T) {
	serveQueues(t)
	cmd := Command(t, "weft", "queue", "create", "q", "--tokens")
	full := Must(os.OpenFile("/dev/full", os.O_WRONLY, 0))
	defer func() { _ = full.Close() }()
	cmd.Stdout, cmd.Stderr = full, io.Discard
	ErrorSays(t, cmd.Run(), "status 1")
	succeeds(t, "", "create q")
}

func TestQueueMetrics(t *testing.T) {
	where := serveQueues(t, "--metrics", "127.0.0.1:0")
	succeeds(t, "", "create q --max-items 2 --when-full overwrite")
	succeeds(t, "a\nb\nc\n", "put q")
	defer http.DefaultClient.CloseIdleConnections()
	response := Must(http.Get(where.Metrics))
	text := string(Must(io.ReadAll(response.Body)))
	NoError(t, response.Body.Close())
	for _, want := range []string{`weft_queue_depth{queue="q"} 2`, `weft_queue_drops_total{queue="q",reason="overwritten"} 1`} {
		Equal(t, "the metrics have "+want, strings.Contains(text, want+"\n"), true)
	}
	if problems := Must(promlint.New(strings.NewReader(text)).Lint()); len(problems) > 0 {
		t.Fatal(problems)
	}
}
