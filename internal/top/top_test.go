package top

import (
	"fmt"
	"io"
	"math"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/weft/weft/internal/snapshot"
	. "github.com/weft/weft/internal/testenv"
)

func TestParseURL(t *testing.T) {
	for given, want := range map[string]string{
		"node7:9470":                       "http://node7:9470/debug/weft",
		":9470":                            "http://localhost:9470/debug/weft",
		"http://[::1]:9470/":               "http://[::1]:9470/debug/weft",
		"http://127.0.0.1:9470/metrics":    "http://127.0.0.1:9470/debug/weft",
		"https://u:hush@host/app/metrics/": "https://u:xxxxx@host/app/debug/weft",
		"host:1/debug/weft":                "http://host:1/debug/weft",
		"HTTP://host/own/path?a=b":         "http://host/own/path?a=b",
	} {
		Equal(t, given, display(Must(ParseURL(given))), want)
	}
	for _, bad := range []string{"", "shm://jobs", "tcp://host:1", "/metrics", "host:port", "a\x1b:1"} {
		_, err := ParseURL(bad)
		ErrorSays(t, err, "host:port")
		Harmless(t, err.Error())
	}
}

func TestWhatIsNoSnapshotGetsAClearError(t *testing.T) {
	for _, c := range []struct {
		status     int
		body, says string
	}{
		{404, "", "has no snapshot there"},
		{401, "", "401 Unauthorized"},
		{200, "# HELP weft_peers", "not a snapshot"},
		{200, "\x1b[2J", "not a snapshot"},
		{200, "", "not a snapshot"},
		{200, `{"peers": []}`, `lacks the field "weft_snapshot"`},
		{200, `{"weft_snapshot": 1, "peers": 3}`, "not an array"},
		{200, `{"weft_snapshot": 1, "time": "\u001b` + strings.Repeat("x", 5000) + `"}`, "not a snapshot"},
		{200, `{"weft_snapshot": 2, "peers": 3}`, "has version 2"},
		{200, `{"weft_snapshot": 1, "regions": [` + strings.Repeat("{},", snapshot.MaxList) + "{}]}", "more than 20000"},
	} {
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			w.WriteHeader(c.status)
			_, _ = io.WriteString(w, c.body)
		}))
		err := Once(t.Context(), Must(ParseURL(server.URL)), 0, io.Discard)
		server.Close()
		ErrorSays(t, err, server.URL, c.says)
		Harmless(t, err.Error())
		Equal(t, "the error is short", len(err.Error()) < 500, true)
	}
}

// pair returns two snapshots, two seconds apart, of an endpoint with one peer.
func pair(before, now snapshot.Stats) comparison {
	at := func(uptime float64, stats snapshot.Stats) *snapshot.Snapshot {
		return &snapshot.Snapshot{
			Instance: "one", Uptime: uptime, Endpoints: []snapshot.Endpoint{{ID: 1, PeerBudget: 1 << 20, Stats: snapshot.Stats{Unmatched: 70}}},
			Peers: []snapshot.Peer{{ID: 1, Endpoint: 1, Name: "worker", Connection: snapshot.Connection{Transport: "shm", PID: 77}, Stats: stats}},
		}
	}
	return compare(at(1, before), at(3, now))
}

func firstRow(c comparison) string { return strings.Join(c.peers().rows[0].cells, " ") }

func TestRates(t *testing.T) {
	c := pair(snapshot.Stats{MessagesSent: 10, BytesSent: 100}, snapshot.Stats{
		MessagesSent: 3010, BytesSent: 100 + 2<<20, BytesWritten: 2 << 20, MessagesReceived: 1, BytesRead: 50, LinkStalls: 40, PendingSends: 3,
	})
	Equal(t, "the row", firstRow(c), "worker pid 77 shm 1.5k 0.5 2MiB 25B 3 0 20 #1")
	c.before.Peers = nil
	Equal(t, "a new peer starts from zero", c.peers().rows[0].cells[4], "0.5")
	c.before.Omitted.Peers = 1
	Equal(t, "unless it may have been omitted", c.peers().rows[0].cells[4], "-")
	c.before.Instance, c.before.Omitted.Peers = "before a restart", 0
	Equal(t, "after a restart", firstRow(compare(c.before, c.now)), "worker pid 77 shm - - - - 3 0 - #1")
}

func TestTheReasonsOfAPeer(t *testing.T) {
	type stats = snapshot.Stats
	full := stats{HeldBack: 1, Unmatched: 9, MessagesReceived: 9, UnmatchedBytes: 1 << 20}
	for _, c := range []struct {
		before, now stats
		want        string
	}{
		{stats{}, stats{PendingSends: 1, PendingMemoryOps: 1, PendingReceives: 5, Unmatched: 1, MessagesReceived: 1}, ""},
		{full, full, "its budget here is full: nobody here receives its 9 waiting messages"},
		{stats{Unmatched: 1, MessagesReceived: 1}, full, "its budget here is full: nobody here receives its 9 waiting messages"},
		{stats{Unmatched: 9, MessagesReceived: 5}, full, "its budget here is full: this process receives more slowly than it sends"},
		{stats{}, stats{HeldBack: 1}, "the budget that it shares with the other peers here is full: this process has yet to receive 70 messages"},
		{stats{Unmatched: 1}, stats{Unmatched: 1}, "this process has yet to receive 1 message from it"},
		{stats{}, stats{AwaitingBudget: 1}, "the peer's budget is exhausted: it does not receive what this process sends"},
		{stats{}, stats{AwaitingBudget: 1, MessagesSent: 1}, "the peer's budget is exhausted: it receives more slowly than this process sends"},
		{stats{}, stats{AwaitingLink: 1}, "the link is full: the peer is stopped, or the network is slow"},
		{stats{}, stats{AwaitingLink: 1, BytesWritten: 1}, "the link is full: the peer or the network is slower than this process"},
		{stats{Unmatched: 1}, stats{Unmatched: 1, Stalled: 1}, "it has stopped in the middle of a large message"},
		{stats{PendingSends: 1}, stats{PendingSends: 2}, "it has yet to receive 2 messages that this process is sending"},
		{stats{PendingSends: 1}, stats{PendingSends: 2, MessagesSent: 1}, ""},
		{stats{PendingMemoryOps: 1}, stats{PendingMemoryOps: 1}, "it has yet to answer 1 operation on its memory"},
	} {
		Equal(t, fmt.Sprintf("the reasons for %+v", c.now), strings.Join(pair(c.before, c.now).peers().rows[0].reasons, "; "), c.want)
	}
}

func TestAPageFitsAnySizeAndShowsWhatIsHeldBackFirst(t *testing.T) {
	c := pair(snapshot.Stats{}, snapshot.Stats{})
	for i := range uint64(200) {
		name := fmt.Sprint(strings.Repeat("名", int(i%50)), "\x1b[2J\n\u202e", i)
		where := snapshot.Connection{Transport: name, Addr: name}
		c.now.Peers = append(c.now.Peers, snapshot.Peer{ID: 2 + i, Name: name, Connection: where, Stats: snapshot.Stats{BytesSent: i << 50}})
		c.now.Streams = append(c.now.Streams, snapshot.Stream{ID: i, Listener: name})
		c.now.Methods = append(c.now.Methods, snapshot.Method{Method: name, Role: name, LatencySeconds: math.MaxFloat64})
	}
	c.now.Peers[150].Stalled, c.now.Streams[150].Full = 1, 1
	p := c.page("source")
	for _, s := range []size{{1, 1}, {2, 50}, {20, 5}, {40, 12}, {80, 24}, {133, 61}} {
		lines := p.lines(s)
		Equal(t, fmt.Sprint("it fits the height of ", s), len(lines) <= s.height, true)
		for _, line := range lines {
			Harmless(t, line)
			Equal(t, fmt.Sprintf("%q is one line that fits %v", line, s), widthOf(line) <= s.width && !strings.Contains(line, "\n"), true)
		}
	}
	screen := strings.Join(p.lines(size{80, 24}), "\n")
	for _, part := range []string{"201 peers (1 held back), 200 streams (1 held back)", "large message", "the other end does not read", "METHOD", " more"} {
		Equal(t, part+" is in\n"+screen, strings.Contains(screen, part), true)
	}
	Equal(t, "all rows are there without a limit", len(p.lines(unlimited)), 2+4*2+201+200+200+1+2)
}

// endless never ends, and counts what is read of it.
type endless struct{ read int }

func (e *endless) Read(p []byte) (int, error) {
	e.read += len(p)
	return len(p), nil
}

func TestOnlySoMuchIsRead(t *testing.T) {
	var source endless
	_, err := snapshot.Decode(&source, 1<<20)
	ErrorSays(t, err, "more than 1 MiB")
	Equal(t, "the bytes read", source.read, 1<<20+1)
}
