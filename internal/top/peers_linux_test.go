package top

import (
	"context"
	"errors"
	"fmt"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/weft/weft"
	. "github.com/weft/weft/internal/testenv"
	"github.com/weft/weft/metrics"
	"github.com/weft/weft/stream"
)

func TestMain(m *testing.M) { Main(m, map[string]Role{"peer": peer}) }

const hostileName = "evil\x1b]0;title\a\x1b[2J\r\n\u202e\u009b\xff"

// peer dials, posts messages of a size, and never receives.
func peer(args []string) {
	var count, size, budget int
	Must(fmt.Sscan(args[1], &count, &size, &budget))
	d := Must(weft.Open(nil))
	p := Must(Must(d.NewEndpoint(&weft.EndpointConfig{Name: hostileName, PeerBudget: budget})).Dial(context.Background(), args[0]))
	for range count {
		Must(0, p.PostSend(1, make([]byte, size), weft.Notify{Counter: d.NewCounter()}))
	}
	Say("ready")
	Hear()
}

// awaitOutput runs top until it says all the parts.
func awaitOutput(t *testing.T, m *metrics.Monitor, parts ...string) {
	t.Helper()
	server := httptest.NewServer(m)
	defer server.Close()
	var out strings.Builder
	defer func() {
		if t.Failed() {
			t.Log(out.String())
		}
	}()
	Eventually(t, fmt.Sprint("top says ", parts), func() bool {
		out.Reset()
		NoError(t, Once(t.Context(), Must(ParseURL(server.URL)), time.Millisecond, &out))
		Harmless(t, out.String())
		return !slices.ContainsFunc(parts, func(part string) bool { return !strings.Contains(out.String(), part) })
	})
}

func TestTopSaysWhyARealPeerIsHeldBack(t *testing.T) {
	const small, large = 64 << 10, 4 << 20
	send := func(count, size int) func(*weft.Endpoint, weft.Notify) {
		return func(e *weft.Endpoint, n weft.Notify) {
			for range count {
				NoError(t, e.Peers()[0].PostSend(1, make([]byte, size), n))
			}
		}
	}
	for _, c := range []struct {
		says        string
		count, size int // of the peer's messages
		stopped     bool
		act         func(*weft.Endpoint, weft.Notify)
	}{
		{"its budget here is full: nobody here receives its 3 waiting messages", 5, weft.EagerSize, false, send(0, 0)},
		{"the peer's budget is exhausted: it does not receive", 0, 0, false, send(5, weft.EagerSize)},
		{"it has yet to receive 1 message", 0, 0, false, send(1, large)},
		{"it has stopped in the middle of a large message", 1, large, true, func(e *weft.Endpoint, n weft.Notify) {
			NoError(t, e.PostRecv(weft.AnyFrom(e.Peers()[0]), make([]byte, large), n))
		}},
	} {
		d := Must(weft.Open(&weft.Config{PeerTimeout: Patience}))
		e := Must(d.NewEndpoint(&weft.EndpointConfig{PeerBudget: small}))
		p := Start(t, "peer", Must(e.Listen("localhost:0")).Addr().String(), fmt.Sprint(c.count, c.size, small))
		p.Expect("ready")
		if c.stopped {
			Eventually(t, "the offer has come", func() bool { return e.Stats().Unmatched == 1 })
			p.Stop()
		}
		c.act(e, weft.Notify{Counter: d.NewCounter()})
		awaitOutput(t, metrics.New(d), c.says, `"evil\x1b]0;title\a\x1b[2J\r\n\u202e\u009b`)
		p.Kill()
		_ = d.Close() // it reports the sends that were lost
	}
}

func TestTopSaysWhyAStreamIsHeldBack(t *testing.T) {
	l, m := Must(stream.Listen("localhost:0", nil)), metrics.New()
	m.AddListener("web", l)
	client, server := Must(stream.Dial(t.Context(), l.Addr().String(), nil)), Must(l.AcceptConn())
	unaccepted := Must(stream.Dial(t.Context(), l.Addr().String(), nil))
	Must(client.Write([]byte("unread")))
	go func() { _, _ = server.Write(make([]byte, 32<<20)) }() // Close ends it
	awaitOutput(t, m, "the stream is full: the other end does not read", "this process does not read", "does not accept its 1 waiting connection")
	NoError(t, errors.Join(server.Close(), client.Close(), unaccepted.Close(), l.Close()))
}
