package metrics

import (
	"net/http"
	"time"

	"github.com/weft/weft/internal/snapshot"
)

const (
	// maxRequests bounds the memory that slow readers can hold, and writeTimeout for how long.
	maxRequests  = 8
	writeTimeout = time.Minute
)

// ServeHTTP answers a GET at any path with a JSON snapshot of the peers, regions, streams and calls. That has names, addresses and
// process IDs, and never a secret, a key or a payload. It checks no credentials, so serve it only where its readers are trusted.
//
// Each list has at most 20,000 elements, and those that are held back are kept first. Beyond 8 requests at once, the status is 503.
func (m *Monitor) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if r.Method != http.MethodGet && r.Method != http.MethodHead {
		w.Header().Set("Allow", "GET, HEAD")
		http.Error(w, "the snapshot can only be read", http.StatusMethodNotAllowed)
		return
	}
	select {
	case m.requests <- struct{}{}:
		defer func() { <-m.requests }()
	default:
		http.Error(w, "too many snapshots are being read", http.StatusServiceUnavailable)
		return
	}
	text, err := snapshot.Encode(m.snapshot())
	if err != nil {
		http.Error(w, err.Error(), http.StatusInternalServerError)
		return
	}
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.Header().Set("Cache-Control", "no-store")
	_ = http.NewResponseController(w).SetWriteDeadline(time.Now().Add(writeTimeout)) // not every writer has deadlines
	_, _ = w.Write(text)                                                             // the reader has left
}
