package metrics_test

import (
	"context"
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/weft/weft"
	. "github.com/weft/weft/internal/testenv"
	"github.com/weft/weft/metrics"
	"github.com/weft/weft/rpc"
)

func TestAMonitorOfNothing(t *testing.T) {
	w := &world{TB: t, Monitor: metrics.New()}
	Equal(t, "the metrics", w.exposition(), "")
	text := w.get(w.Monitor)
	Equal(t, "the lists are empty arrays in "+text, strings.Count(text, "[]"), 6)
	Equal(t, "the process", w.snapshot().PID, os.Getpid())

	response := httptest.NewRecorder()
	w.ServeHTTP(response, httptest.NewRequest(http.MethodPost, "/", nil))
	Equal(t, "the status of a POST", response.Code, http.StatusMethodNotAllowed)
}

func TestImportingRegistersNothing(t *testing.T) {
	_, pattern := http.DefaultServeMux.Handler(httptest.NewRequest(http.MethodGet, "/debug/weft", nil))
	Equal(t, "the pattern in the default mux", pattern, "")
	Equal(t, "it is in the default registry", prometheus.Unregister(metrics.New()), false)
}

func TestTheSnapshotHasNoSecretKeyOrPayload(t *testing.T) {
	cfg := &weft.Config{Secret: []byte("c0rrect-h0rse-battery-staple")}
	w := newWorld(t, cfg)
	here, there := w.connect(cfg, nil)
	payload := []byte("the-payload-of-a-message")
	secrets := [][]byte{cfg.Secret, payload}
	allocated := Must(w.domain.Alloc(4096, weft.RemoteRead|weft.RemoteWrite))
	for _, r := range []*weft.Region{allocated, Must(allocated.Window(0, 8, weft.RemoteRead)), Must(w.domain.Register(payload, weft.RemoteRead))} {
		Must(there.Attach(w.ctx, r.Key()))
		secrets = append(secrets, r.Key())
	}
	Must(here.NewPool(4096, 1))
	NoError(t, there.Send(w.ctx, 1, payload))
	w.await(map[string]float64{"weft_unmatched_messages": 1})
	Equal(t, "the kinds of region", len(w.snapshot().Regions), 4)

	output := w.get(w.Monitor) + w.exposition()
	encodings := []func([]byte) string{
		func(b []byte) string { return string(b) },
		func(b []byte) string { return strings.ToUpper(hex.EncodeToString(b)) },
		func(b []byte) string { return strings.ReplaceAll(strings.Trim(fmt.Sprintf("%d", b), "[]"), " ", ",") },
		hex.EncodeToString, base64.StdEncoding.EncodeToString, base64.URLEncoding.EncodeToString,
	}
	const part = 9 // bytes; any part at any offset counts, so the alignment of base64 hides nothing
	for _, secret := range secrets {
		for at := 0; at+part <= len(secret); at++ {
			for _, encode := range encodings {
				if text := encode(secret[at:][:part]); strings.Contains(output, text) {
					t.Fatalf("%q, a part of %q, is in %s", text, secret, output)
				}
			}
		}
	}
}

func TestTheDocsNameEveryField(t *testing.T) {
	w := newWorld(t, nil)
	w.connect(nil, nil)
	w.pair(w.listen("streams"))
	w.serve("api")
	Must(w.domain.Register(make([]byte, 1), 0))
	docs := string(Must(os.ReadFile("../docs/monitoring.md")))
	for _, field := range regexp.MustCompile(`"(\w+)":`).FindAllStringSubmatch(w.get(w.Monitor), -1) {
		Equal(t, field[1]+" is documented", strings.Contains(docs, "`"+field[1]+"`"), true)
	}
}

const hostileName = "\x1b]0;title\a\x1b[2J\r\n\"},{\\ \u202e\u009b\x7f\U000e0041<b>\xff"

// hostileClient calls the methods that it is told, each of which is its own name and a suffix.
func hostileClient(args []string) {
	c := Must(rpc.NewClient(Must(weft.Open(nil)), args[0], &rpc.ClientConfig{Name: hostileName}))
	for {
		Say(fmt.Sprint(c.Call(context.Background(), hostileName+Hear(), rpc.Message{}, nil) != nil))
	}
}

func TestWhatAPeerChoosesStaysTextAndAddsNoSeries(t *testing.T) {
	w := newWorld(t, nil)
	server, addr := w.serve(hostileName)
	server.Handle(hostileName+"\xfe", succeed)
	server.Handle(hostileName+"\xfd", succeed)
	server.Handle("(other)", succeed)
	peer := Start(t, "hostile client", addr)
	series := 0
	for i := range 20 {
		peer.Tell(fmt.Sprint(i))
		peer.Expect("true")
		if i == 0 { // the server counts a call after it has answered
			Eventually(t, "the first error has its series", func() bool { return strings.Contains(w.exposition(), `code="unimplemented"`) })
			series = len(w.scrape())
		}
	}
	Equal(t, "the series", len(w.scrape()), series)
	Harmless(t, w.exposition())
	text := w.get(w.Monitor)
	Harmless(t, text)
	var s struct{ Peers []struct{ Name string } }
	NoError(t, json.Unmarshal([]byte(text), &s))
	Equal(t, "the name", s.Peers[0].Name, strings.ToValidUTF8(hostileName, "\ufffd"))
}

func TestNothingWaitsForAStoppedPeerOrABlockedCall(t *testing.T) {
	w := newWorld(t, nil)
	server := Start(t, "server")
	c := w.client("api", server.Line())
	NoError(t, c.Call(w.ctx, "ok", rpc.Message{}, nil))
	server.Stop()
	call := Go(func() error { return c.Call(w.ctx, "ok", rpc.Message{Body: make([]byte, 1<<20)}, nil) })
	_, s := w.pair(w.listen("streams"))
	write := Go(func() error { _, err := s.Write(make([]byte, 32<<20)); return err })
	read := Go(func() error { _, err := s.Read(make([]byte, 1)); return err })
	w.await(map[string]float64{
		`weft_rpc_client_calls_in_progress{method="ok",name="api"}`: 1, `weft_pending_operations{kind="send"}`: 1,
		`weft_waiting_streams{listener="streams",reason="full"}`: 1,
	})
	now := w.snapshot()
	Equal(t, "the pending sends and the full streams", fmt.Sprint(now.Peers[0].PendingSends, now.Streams[0].Full), "1 1")
	server.Continue()
	NoError(t, s.Close())
	NoError(t, Await(t, call))
	Equal(t, "Close ends the others", Await(t, write) != nil && Await(t, read) != nil, true)
}

func TestIDsStayAndALongListKeepsWhatIsHeldBack(t *testing.T) {
	w := newWorld(t, nil)
	small := &weft.EndpointConfig{PeerBudget: 64 << 10}
	first, _ := w.connect(nil, small)
	w.connect(nil, small)
	_, sender := w.connect(nil, small)
	for range 5 {
		go func() { _ = sender.Send(w.ctx, 1, make([]byte, weft.EagerSize)) }() // the last ones end with the test
	}
	w.await(map[string]float64{`weft_waiting_peers{reason="budget_here"}`: 1})
	before := w.snapshot()
	NoError(t, first.Close())
	w.SetMaxList(1)
	after := w.snapshot()
	Equal(t, "the peers that are listed and omitted", fmt.Sprint(len(after.Peers), after.Omitted.Peers, after.Omitted.Endpoints), "1 1 2")
	Equal(t, "the one that is listed", after.Peers[0].ID, before.Peers[2].ID)
	Equal(t, "its endpoint", after.Peers[0].Endpoint, after.Endpoints[0].ID)
}

// A slowReader takes a response only once it is let go.
type slowReader struct {
	http.ResponseWriter
	entered chan<- struct{}
	letGo   <-chan struct{}
}

func (r slowReader) Write(p []byte) (int, error) {
	r.entered <- struct{}{}
	<-r.letGo
	return len(p), nil
}

func TestSlowReadersAreLimitedAndHoldUpNoScrape(t *testing.T) {
	w := newWorld(t, nil)
	entered, letGo, request := make(chan struct{}), make(chan struct{}), httptest.NewRequest(http.MethodGet, "/", nil)
	defer close(letGo)
	for range 8 {
		go w.ServeHTTP(slowReader{httptest.NewRecorder(), entered, letGo}, request)
		Await(t, entered)
	}
	w.await(map[string]float64{"weft_endpoints": 0})
	response := httptest.NewRecorder()
	w.ServeHTTP(response, request)
	Equal(t, "the status", response.Code, http.StatusServiceUnavailable)
}
