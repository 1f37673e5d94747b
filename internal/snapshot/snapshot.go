// Package snapshot is the JSON that package metrics serves and weft top reads. docs/monitoring.md describes its fields, which later
// versions may add to.
package snapshot

import "time"

const (
	// Version changes only if a field goes or changes its meaning.
	Version = 1
	// Path is where the commands serve it.
	Path = "/debug/weft"
)

// A Snapshot is the state of one process. It has no field for a secret, a key or a payload.
type Snapshot struct {
	Version  int       `json:"weft_snapshot"`
	Instance string    `json:"instance"` // IDs, totals and Uptime can be compared only within one
	PID      int       `json:"pid"`
	Time     time.Time `json:"time"`
	Uptime   float64   `json:"uptime_seconds"`

	Endpoints List[Endpoint] `json:"endpoints"`
	Peers     List[Peer]     `json:"peers"`
	Regions   List[Regions]  `json:"regions"`
	Listeners List[Listener] `json:"listeners"`
	Streams   List[Stream]   `json:"streams"`
	Methods   List[Method]   `json:"methods"`
	Omitted   Omitted        `json:"omitted"`
}

// Omitted is how many elements each list lacks because of MaxList.
type Omitted struct {
	Endpoints int `json:"endpoints"`
	Peers     int `json:"peers"`
	Streams   int `json:"streams"`
	Methods   int `json:"methods"`
}

// An Endpoint is a weft.Endpoint.
type Endpoint struct {
	ID         uint64 `json:"id"`
	Name       string `json:"name"`
	Peers      int    `json:"peers"`
	Budget     int64  `json:"budget"`
	PeerBudget int64  `json:"peer_budget"`
	Stats
}

// A Peer is a weft.Peer.
type Peer struct {
	ID       uint64 `json:"id"`
	Endpoint uint64 `json:"endpoint"`
	Name     string `json:"name"`
	Connection
	Stats
}

// A Connection is the part of weft.PeerInfo that peers and streams have in common.
type Connection struct {
	Transport  string `json:"transport"`
	Route      string `json:"route"`
	Addr       string `json:"addr"`
	Inbound    bool   `json:"inbound"`
	RemoteAddr string `json:"remote_addr"`
	PID        int    `json:"pid"`
	UID        int    `json:"uid"`
	TLS        bool   `json:"tls"`
}

// Stats is weft.Stats.
type Stats struct {
	MessagesSent     uint64 `json:"messages_sent"`
	BytesSent        uint64 `json:"bytes_sent"`
	MessagesReceived uint64 `json:"messages_received"`
	BytesReceived    uint64 `json:"bytes_received"`
	BudgetStalls     uint64 `json:"budget_stalls"`
	LinkStalls       uint64 `json:"link_stalls"`
	WakeupsSent      uint64 `json:"wakeups_sent"`
	WakeupsReceived  uint64 `json:"wakeups_received"`
	Errors           uint64 `json:"errors"`

	Unmatched      int `json:"unmatched"`
	UnmatchedBytes int `json:"unmatched_bytes"`
	HeldBack       int `json:"held_back"`
	AwaitingBudget int `json:"awaiting_budget"`
	AwaitingLink   int `json:"awaiting_link"`
	Stalled        int `json:"stalled"`

	PendingSends     int `json:"pending_sends"`
	PendingReceives  int `json:"pending_receives"`
	PendingMemoryOps int `json:"pending_memory_ops"`
	Attached         int `json:"attached"`

	BytesRead          uint64 `json:"bytes_read"`
	BytesWritten       uint64 `json:"bytes_written"`
	BytesReadByPeer    uint64 `json:"bytes_read_by_peer"`
	BytesWrittenByPeer uint64 `json:"bytes_written_by_peer"`
}

// Regions is the open regions of one kind with the same rights.
type Regions struct {
	Kind        string `json:"kind"`
	RemoteRead  bool   `json:"remote_read"`
	RemoteWrite bool   `json:"remote_write"`
	Count       int    `json:"count"`
	Bytes       int64  `json:"bytes"`
}

// A Listener is the stream listeners of one name.
type Listener struct {
	Name     string `json:"name"`
	Accepted uint64 `json:"accepted"`
	Open     int    `json:"open"`
	Backlog  int    `json:"backlog"`
	StreamStats
}

// A Stream is a stream.Conn.
type Stream struct {
	ID       uint64 `json:"id"`
	Listener string `json:"listener"`
	Connection
	StreamStats
}

// StreamStats is the part of stream.Stats that connections and listeners have in common.
type StreamStats struct {
	BytesRead    uint64 `json:"bytes_read"`
	BytesWritten uint64 `json:"bytes_written"`
	WriteStalls  uint64 `json:"write_stalls"`
	Full         int    `json:"full"`
	Unread       int    `json:"unread"`
}

// A Method is the calls of one method that the servers and clients of one name have served, or have made.
type Method struct {
	Name           string  `json:"name"`
	Role           string  `json:"role"` // "server" or "client"
	Method         string  `json:"method"`
	Calls          uint64  `json:"calls"`
	Errors         uint64  `json:"errors"`
	InProgress     int     `json:"in_progress"`
	LatencyCount   uint64  `json:"latency_count"`
	LatencySeconds float64 `json:"latency_seconds"`
}
