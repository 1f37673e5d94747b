package queue

import (
	"fmt"
	"time"

	"github.com/weft/weft/internal/queue/codec"
)

const (
	// MaxName is the longest name of a queue. A name has ASCII letters, digits and "_-.:/", and does not start with "-".
	MaxName = codec.MaxName
	// MaxHeader is the longest header of an item.
	MaxHeader = codec.MaxHeader
	// InlineSize is the longest [Entry.Data] that travels in a message and stays out of the pool.
	InlineSize = codec.InlineSize
)

// Config is the settings of a queue. A nil Config, and each zero field, means the default.
type Config struct {
	_ struct{}

	// MaxItems and MaxBytes bound the items that are waiting or unacknowledged, and the sum of their payloads. The
	// defaults are 1,024 and 64 MiB, and the limits 16,777,216 and 1 TiB.
	MaxItems, MaxBytes int
	// MaxItemSize is the longest payload. The default is as much as MaxBytes and the pool allow.
	MaxItemSize int
	// WhenFull is what a put does that finds no room.
	WhenFull FullPolicy
	// MaxAge, if set, drops an item that is waiting when so long has passed since its put.
	MaxAge time.Duration
	// MaxHold, if set, is how long a consumer may hold an item, from its get or its last [Item.Extend]. Then the item comes
	// back as if it had been returned, and the consumer gets [ErrHoldExpired]. A hold does not expire while [Item.Forward] or
	// [Item.Replace] waits for room or for a buffer, unless that call is waiting behind asynchronous puts.
	MaxHold time.Duration

	// MaxDeliveries, if set, is how often an item is delivered. One that comes back after that moves to DeadLetter, and
	// counts toward this queue's bound until there is room there. With no DeadLetter, or one that has been closed or
	// destroyed, it is dropped. That handle needs the right to put.
	MaxDeliveries int
	DeadLetter    *Queue

	// PoolBytes is the size of the queue's pool, from which each buffer takes its length rounded up to 64. The default is
	// twice what a full queue takes, halved until the host can make it. Pages take memory once they are touched. A buffer
	// that is forwarded still counts here.
	//
	// A put that waits for room keeps its buffer. If consumers take buffers too, the pool must hold a full queue, one buffer
	// for each producer and one for each consumer, or those that could make room can wait for the pool for ever.
	PoolBytes int
	// SharePool, in its place, has the queue use the pool of another. That handle needs the right to manage.
	SharePool *Queue

	// Tokens guard the rights. The creator's handle has all three.
	Tokens Tokens
}

// Tokens are the secrets that [Client.Attach] asks for. A right without one is everybody's. Whoever manages a queue can
// route its items elsewhere, so Manage must be set if another is. [crypto/rand.Text] makes a good token.
type Tokens struct {
	_ struct{}

	Put, Get, Manage string
}

// Rights is what a handle may do.
type Rights uint8

// The rights. None includes another.
const (
	CanPut    Rights = 1 << iota // put, take buffers, and be the end of a route
	CanGet                       // get and peek
	CanManage                    // close for writing, route, share the pool, evict, destroy
)

// String returns "put", "get" and "manage", as far as they are set, joined by "|".
func (r Rights) String() string { return codec.Rights(r).String() }

// A FullPolicy is what a put does that finds no room.
type FullPolicy uint8

// The policies.
const (
	Block FullPolicy = iota // wait for room
	Fail                    // return ErrFull
	// Overwrite drops the oldest waiting items. Where unacknowledged ones leave no room even so, the put waits.
	Overwrite
)

// String returns "block", "fail" or "overwrite".
func (p FullPolicy) String() string { return codec.FullPolicy(p).String() }

// MarshalText is String.
func (p FullPolicy) MarshalText() ([]byte, error) { return []byte(p.String()), nil }

// UnmarshalText undoes MarshalText.
func (p *FullPolicy) UnmarshalText(text []byte) error {
	for policy := range Overwrite + 1 {
		if policy.String() == string(text) {
			*p = policy
			return nil
		}
	}
	return codec.Because(ErrInvalid, fmt.Sprintf("%q is none of block, fail and overwrite", text))
}

func (cfg *Config) settings() *codec.Settings {
	s := &codec.Settings{
		MaxItems: cfg.MaxItems, MaxBytes: cfg.MaxBytes, MaxItemSize: cfg.MaxItemSize, MaxDeliveries: cfg.MaxDeliveries,
		PoolBytes: cfg.PoolBytes, WhenFull: codec.FullPolicy(cfg.WhenFull), MaxAge: cfg.MaxAge, MaxHold: cfg.MaxHold,
		Tokens: codec.Tokens{codec.DigestOf(cfg.Tokens.Put), codec.DigestOf(cfg.Tokens.Get), codec.DigestOf(cfg.Tokens.Manage)},
	}
	if cfg.DeadLetter != nil {
		s.DeadLetterID = cfg.DeadLetter.id
	}
	if cfg.SharePool != nil {
		s.SharePoolID = cfg.SharePool.id
	}
	return s
}
