package queue

import (
	"context"
	"time"

	"github.com/weft/weft/internal/queue/codec"
)

// Status is the settings and the figures of one queue, at one moment. A size that is too large for an int is math.MaxInt.
type Status struct {
	_ struct{}

	Name string `json:"name"`
	// Generation is random, and tells this queue from all others that have had its name, on any host. It stays the
	// same when a host starts from a state file.
	Generation string `json:"generation"`

	// As in [Config], with the defaults filled in. DeadLetter and Routes have names.
	MaxItems      int           `json:"max_items"`
	MaxBytes      int           `json:"max_bytes"`
	MaxItemSize   int           `json:"max_item_size_bytes"`
	WhenFull      FullPolicy    `json:"when_full"`
	MaxAge        time.Duration `json:"max_age_ns"`
	MaxHold       time.Duration `json:"max_hold_ns"`
	MaxDeliveries int           `json:"max_deliveries"`
	DeadLetter    string        `json:"dead_letter,omitempty"`
	Routes        []string      `json:"routes,omitempty"`
	WriteClosed   bool          `json:"write_closed"`

	// Depth is the items that wait for a get. Unacknowledged is those that consumers hold, or that wait for room in
	// another queue. Bytes is the payloads of both.
	Depth          int `json:"depth"`
	Unacknowledged int `json:"unacknowledged"`
	Bytes          int `json:"bytes"`
	// PoolFree equals PoolBytes when no buffer of the pool is held or queued.
	PoolBytes int `json:"pool_bytes"`
	PoolFree  int `json:"pool_free_bytes"`
	// Clients is how many have a handle, and WaitingPuts and WaitingGets how many calls are blocked.
	Clients     int `json:"clients"`
	WaitingPuts int `json:"waiting_puts"`
	WaitingGets int `json:"waiting_gets"`
	// Holders is the clients that hold items, starting with the one that has held an item longest. It has up to 32. A host of
	// the first release names none.
	Holders []Holder `json:"holders,omitempty"`

	Counts
}

// A Holder is a client that holds items of a queue.
type Holder struct {
	_ struct{}

	// Client is the host's ID for the client's connection, which [Queue.Evict] takes.
	Client string `json:"client"`
	// Name is its [ClientConfig.Name], with each unprintable character replaced.
	Name string `json:"name,omitempty"`
	// PID is its process, as in [weft.PeerInfo]. Addr is its end of the TCP connection, if it has come over a network.
	PID  int    `json:"pid,omitempty"`
	Addr string `json:"addr,omitempty"`

	// Items is how many it holds, and Held for how long it has had the oldest of them, to within about 20 ms.
	Items int           `json:"items"`
	Held  time.Duration `json:"held_ns"`
	// Expired is how many more it has held past [Config.MaxHold], and has yet to release.
	Expired int `json:"expired"`
}

// Counts is what has happened to a queue. Puts is the sum of Depth, Unacknowledged, Acks, Routed, DeadLettered and Drops.
// None ever falls.
type Counts struct {
	_ struct{}

	Puts uint64 `json:"puts"`
	// Gets counts deliveries, and Redeliveries those among them that were not an item's first.
	Gets         uint64 `json:"gets"`
	Redeliveries uint64 `json:"redeliveries"`
	Acks         uint64 `json:"acks"`
	Routed       uint64 `json:"routed"`
	DeadLettered uint64 `json:"dead_lettered"`

	// The drops: for room, for age, and after the last delivery with no dead-letter queue to go to.
	Overwritten uint64 `json:"overwritten"`
	Expired     uint64 `json:"expired"`
	Exhausted   uint64 `json:"exhausted"`

	// HoldsExpired counts the deliveries that were held past [Config.MaxHold].
	HoldsExpired uint64 `json:"holds_expired"`

	// The events that were sent for [Queue.NotEmpty] and [Queue.NotFull].
	NotEmptyEvents uint64 `json:"not_empty_events"`
	NotFullEvents  uint64 `json:"not_full_events"`
}

// Drops returns how many items the queue has dropped, for any reason.
func (c Counts) Drops() uint64 { return c.Overwritten + c.Expired + c.Exhausted }

// Status returns the queue's settings and figures. It needs no right.
func (q *Queue) Status(ctx context.Context) (Status, error) {
	var s Status
	err := q.retry(ctx, func(c *conn) error {
		k, err := q.begin(c, codec.OpStatus)
		if err != nil {
			return err
		}
		defer c.end(k)
		if _, err = c.exchange(ctx, k); err == nil {
			s, err = decodeStatus(k.results())
		}
		return err
	})
	return s, err
}

// List returns the status of each of the host's queues, by name. It needs no token.
func (c *Client) List(ctx context.Context) ([]Status, error) {
	var all []Status
	err := c.retry(ctx, c, func(on *conn) (err error) {
		all, err = on.list(ctx)
		return err
	})
	return all, err
}

func (c *conn) list(ctx context.Context) ([]Status, error) {
	var all []Status
	for {
		more, err := c.listMore(ctx, all)
		if err != nil || len(more) == len(all) {
			return more, err
		}
		all = more
	}
}

func (c *conn) listMore(ctx context.Context, all []Status) ([]Status, error) {
	k, err := c.begin(codec.OpList, 0)
	if err != nil {
		return nil, err
	}
	defer c.end(k)
	var last string
	if len(all) > 0 {
		last = all[len(all)-1].Name
	}
	k.request.Bytes([]byte(last))
	if _, err := c.exchange(ctx, k); err != nil {
		return nil, err
	}
	for results := k.results(); results.More(); {
		s, err := decodeStatus(results)
		if err != nil || s.Name <= last {
			return nil, codec.ErrMalformed
		}
		all, last = append(all, s), s.Name
	}
	return all, nil
}

// decodeStatus lets only printable text through, since programs will print it.
func decodeStatus(d *codec.Decoder) (s Status, err error) {
	if unmarshalStatus(d.Bytes(), &s) != nil {
		return Status{}, codec.ErrMalformed
	}
	texts := append([]string{s.Name, s.Generation}, s.Routes...)
	if s.DeadLetter != "" {
		texts = append(texts, s.DeadLetter)
	}
	for i := range s.Holders {
		h := &s.Holders[i]
		h.Name, h.Addr, texts = codec.Printable(h.Name), codec.Printable(h.Addr), append(texts, h.Client)
	}
	for _, text := range texts {
		if codec.CheckName(text) != nil {
			return Status{}, codec.ErrMalformed
		}
	}
	return s, nil
}
