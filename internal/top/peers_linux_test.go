package top

import (
	"context"
	"errors"
	"fmt"
	"net/http/httptest"
	"slices"
	"strconv"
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

// smallBudget has room for three of the longest eager messages.
const smallBudget = 64 << 10

// peer dials, posts so many messages, and never receives.
func peer(args []string) {
	d := Must(weft.Open(nil))
	e := Must(d.NewEndpoint(&weft.EndpointConfig{Name: hostileName, PeerBudget: smallBudget}))
	post(d, Must(e.Dial(context.Background(), args[0])), Must(strconv.Atoi(args[1])), weft.EagerSize)
	Say("ready")
	Hear()
}

func post(d *weft.Domain, p *weft.Peer, count, size int) {
	for range count {
		Must(0, p.PostSend(1, make([]byte, size), weft.Notify{Counter: d.NewCounter()}))
	}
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
	for _, c := range []struct {
		says                    string
		inbound, outbound, size int
	}{
		{"its budget here is full: nobody here receives its 3 waiting messages", 5, 0, weft.EagerSize},
		{"the peer's budget is exhausted: it does not receive", 0, 5, weft.EagerSize},
		{"it has yet to receive 1 message", 0, 1, 4 << 20},
	} {
		d := Must(weft.Open(nil))
		e := Must(d.NewEndpoint(&weft.EndpointConfig{PeerBudget: smallBudget}))
		p := Start(t, "peer", Must(e.Listen("localhost:0")).Addr().String(), strconv.Itoa(c.inbound))
		p.Expect("ready")
		post(d, e.Peers()[0], c.outbound, c.size)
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
