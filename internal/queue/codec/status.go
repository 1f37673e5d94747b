package codec

import "time"

// Status is a queue.Status as the host writes it.
type Status struct {
	Name       string `json:"name"`
	Generation string `json:"generation"`

	MaxItems      int           `json:"max_items"`
	MaxBytes      int           `json:"max_bytes"`
	MaxItemSize   int           `json:"max_item_size_bytes"`
	WhenFull      string        `json:"when_full"`
	MaxAge        time.Duration `json:"max_age_ns"`
	MaxHold       time.Duration `json:"max_hold_ns"`
	MaxDeliveries int           `json:"max_deliveries"`
	DeadLetter    string        `json:"dead_letter,omitempty"`
	Routes        []string      `json:"routes,omitempty"`
	WriteClosed   bool          `json:"write_closed"`

	Depth          int `json:"depth"`
	Unacknowledged int `json:"unacknowledged"`
	Bytes          int `json:"bytes"`
	PoolBytes      int `json:"pool_bytes"`
	PoolFree       int `json:"pool_free_bytes"`
	Clients        int `json:"clients"`
	WaitingPuts    int `json:"waiting_puts"`
	WaitingGets    int `json:"waiting_gets"`

	Holders []Holder `json:"holders,omitempty"`

	Counts
}

// A Holder is a queue.Holder as the host writes it.
type Holder struct {
	Client  string        `json:"client"`
	Name    string        `json:"name,omitempty"`
	PID     int           `json:"pid,omitempty"`
	Addr    string        `json:"addr,omitempty"`
	Items   int           `json:"items"`
	Held    time.Duration `json:"held_ns"`
	Expired int           `json:"expired"`
}

// Counts is a queue.Counts as the host keeps it.
type Counts struct {
	Puts           uint64 `json:"puts"`
	Gets           uint64 `json:"gets"`
	Redeliveries   uint64 `json:"redeliveries"`
	Acks           uint64 `json:"acks"`
	Routed         uint64 `json:"routed"`
	DeadLettered   uint64 `json:"dead_lettered"`
	Overwritten    uint64 `json:"overwritten"`
	Expired        uint64 `json:"expired"`
	Exhausted      uint64 `json:"exhausted"`
	HoldsExpired   uint64 `json:"holds_expired"`
	NotEmptyEvents uint64 `json:"not_empty_events"`
	NotFullEvents  uint64 `json:"not_full_events"`
}
