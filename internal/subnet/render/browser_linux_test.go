package render

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	. "github.com/weft/weft/internal/testenv"
)

// A browser is one tab of a headless Chromium. It is driven by the DevTools protocol over a pair of pipes, on which each message
// is JSON that ends with a zero byte.
type browser struct {
	*testing.T // of the subtest that is running
	commands   *os.File
	replies    *bufio.Reader
	lastID     int
	session    string
}

type devToolsMessage struct {
	ID      int             `json:"id,omitempty"`
	Session string          `json:"sessionId,omitempty"`
	Method  string          `json:"method,omitempty"`
	Params  json.RawMessage `json:"params,omitempty"`
	Result  json.RawMessage `json:"result,omitempty"`
	Error   json.RawMessage `json:"error,omitempty"`
}

func chromiumCommand(t *testing.T) *exec.Cmd {
	path, err := exec.LookPath("chromium")
	Need(t, err == nil, "chromium")
	home := t.TempDir()
	ctx, cancel := context.WithTimeout(context.Background(), 2*time.Minute)
	t.Cleanup(cancel)
	cmd := exec.CommandContext(ctx, path, "--headless", "--remote-debugging-pipe", "--user-data-dir="+home, "--window-size=1500,900",
		"--disable-gpu", "--no-first-run", "--disable-extensions",
		// These keep it off the network. With "~NOTFOUND", it would still open a socket to look for an IPv6 route.
		"--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic",
		"--no-proxy-server", "--host-resolver-rules=MAP * ^NOTFOUND")
	if os.Geteuid() == 0 { // it refuses to start otherwise
		cmd.Args = append(cmd.Args, "--no-sandbox")
	}
	cmd.Env = append(os.Environ(), "XDG_CONFIG_HOME="+home)
	return cmd
}

// startBrowser returns a tab that runs script in each page before the page's own.
func startBrowser(t *testing.T, script string) *browser {
	cmd := chromiumCommand(t)
	theirCommands, commands, err := os.Pipe()
	NoError(t, err)
	replies, theirReplies, err := os.Pipe()
	NoError(t, err)
	var output bytes.Buffer
	cmd.ExtraFiles, cmd.Stderr = []*os.File{theirCommands, theirReplies}, &output
	NoError(t, cmd.Start())
	_, _ = theirCommands.Close(), theirReplies.Close()
	t.Cleanup(func() {
		_, _ = commands.Close(), replies.Close()
		_ = cmd.Wait() // it exits once the pipes are closed
		if t.Failed() {
			t.Logf("Chromium's output:\n%s", &output)
		}
	})

	b := &browser{T: t, commands: commands, replies: bufio.NewReader(replies)}
	var ids struct{ TargetID, SessionID string }
	NoError(t, json.Unmarshal(b.call("Target.createTarget", `{"url": "about:blank"}`), &ids))
	NoError(t, json.Unmarshal(b.call("Target.attachToTarget", fmt.Sprintf(`{"targetId": %q, "flatten": true}`, ids.TargetID)), &ids))
	b.session = ids.SessionID
	b.call("Page.enable", `{}`)
	b.call("Page.addScriptToEvaluateOnNewDocument", `{"source": `+quoteJSON(script)+`}`)
	return b
}

func quoteJSON(s string) string { return string(Must(json.Marshal(s))) }

// call returns the result of a command.
func (b *browser) call(method, params string) json.RawMessage {
	b.Helper()
	b.lastID++
	command := Must(json.Marshal(devToolsMessage{ID: b.lastID, Session: b.session, Method: method, Params: []byte(params)}))
	_, err := b.commands.Write(append(command, 0))
	NoError(b, err)
	for {
		text, err := b.replies.ReadBytes(0)
		NoError(b, err)
		var m devToolsMessage
		NoError(b, json.Unmarshal(text[:len(text)-1], &m))
		if m.ID == b.lastID {
			Equal(b, "the error of "+method, string(m.Error), "")
			return m.Result
		}
	}
}

// evaluate returns the value of a JavaScript expression in the page, or of the promise that it makes.
func evaluate[T any](b *browser, expression string) T {
	b.Helper()
	var reply struct {
		Result           struct{ Value T }
		ExceptionDetails json.RawMessage
	}
	result := b.call("Runtime.evaluate", `{"awaitPromise": true, "returnByValue": true, "expression": `+quoteJSON(expression)+`}`)
	err := json.Unmarshal(result, &reply)
	Equal(b, "the exception of "+expression, string(reply.ExceptionDetails), "")
	NoError(b, err)
	return reply.Result.Value
}

// open loads a page from a file, as its users do.
func (b *browser) open(page string) {
	b.Helper()
	path := filepath.Join(b.TempDir(), "page.html")
	NoError(b, os.WriteFile(path, []byte(page), 0o600))
	b.call("Page.navigate", `{"url": `+quoteJSON("file://"+path)+`}`)
	evaluate[bool](b, `document.readyState === "complete" || new Promise(done => addEventListener("load", () => done(true)))`)
}

func (b *browser) click(x, y float64) {
	b.Helper()
	for _, event := range []string{"mousePressed", "mouseReleased"} {
		b.call("Input.dispatchMouseEvent", fmt.Sprintf(`{"type": %q, "x": %g, "y": %g, "button": "left", "clickCount": 1}`, event, x, y))
	}
}
