// Package metrics shows what Weft is doing in a running program: as Prometheus metrics, and as a JSON snapshot of each peer and stream,
// which `weft top` displays.
//
//	m := metrics.New(domain)
//	prometheus.MustRegister(m)
//	http.Handle("/debug/weft", m)
//
// Importing the package registers nothing. docs/monitoring.md lists the metrics and the fields of the snapshot.
package metrics

import (
	"crypto/rand"
	"slices"
	"sync"
	"time"

	"github.com/weft/weft"
	"github.com/weft/weft/internal/snapshot"
	"github.com/weft/weft/rpc"
	"github.com/weft/weft/stream"
)

// A Monitor is a [prometheus.Collector] and an [http.Handler]. It reads Weft's figures only when it is asked for them, and never waits
// for a peer or a blocked call. Any number of goroutines may use it. Make one with [New].
//
// No label depends on a peer, and no counter falls when something closes.
type Monitor struct {
	domains  []*weft.Domain
	instance string
	start    time.Time
	requests chan struct{} // has a token for each snapshot that is being served
	maxList  int

	mu       sync.Mutex
	streams  streamSources
	services services
	ids      struct {
		endpoints numbering[weft.Endpoint]
		peers     numbering[weft.Peer]
		streams   numbering[stream.Conn]
	}
}

// New returns a monitor of the domains, with all the endpoints, peers and regions that they have now or later. There may be no domain, and
// nil is ignored. The metrics of several are added up.
func New(domains ...*weft.Domain) *Monitor {
	m := &Monitor{instance: rand.Text(), start: time.Now(), requests: make(chan struct{}, maxRequests), maxList: snapshot.MaxList}
	m.streams = newStreamSources()
	for _, d := range domains {
		if d != nil && !slices.Contains(m.domains, d) {
			m.domains = append(m.domains, d)
		}
	}
	return m
}

// AddListener watches a listener and its streams, with the label listener=name. Listeners of one name are added up, and adding one again
// does nothing. The monitor keeps neither the listener nor its streams from the garbage collector.
func (m *Monitor) AddListener(name string, l *stream.Listener) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.streams.addListener(name, l)
}

// AddStream watches a stream that the program has dialled, and counts it as if a listener of this name had accepted it. The monitor
// keeps the stream from the garbage collector until it is closed, so do close it. Add each stream once, and none that a watched
// listener has accepted.
func (m *Monitor) AddStream(name string, c *stream.Conn) {
	_ = c.Info() // a nil one panics here, and not in a later scrape
	m.mu.Lock()
	defer m.mu.Unlock()
	m.streams.addStream(name, c)
}

// An RPC is a server or a client of package rpc or weftgrpc.
type RPC interface{ Stats() rpc.Stats }

// AddRPC watches the calls of a server or a client, with the label name=name. Those of one name are added up, and adding one again while
// it is open does nothing. Once it is closed, the monitor keeps only its totals.
func (m *Monitor) AddRPC(name string, serverOrClient RPC) {
	_ = serverOrClient.Stats() // a nil one panics here, and not in a later scrape
	m.mu.Lock()
	defer m.mu.Unlock()
	m.services.add(name, serverOrClient)
}
