package queue

import (
	"cmp"
	"crypto/sha256"
	"crypto/subtle"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/weft/weft"
)

const (
	// MaxName is the longest name of a queue. A name has ASCII letters, digits and "_-.:/", and does not start with "-".
	MaxName = 128
	// MaxHeader is the longest header of an item.
	MaxHeader = 256
	// InlineSize is the longest [Entry.Data] that travels in a message and stays out of the pool.
	InlineSize = 8 << 10
)

const (
	defaultMaxItems = 1024
	defaultMaxBytes = 64 << 20

	mostItems     = min(1<<24, math.MaxInt>>11)
	mostBytes     = min(1<<40, beyondLimits/4)
	mostPoolBytes = 4*mostBytes - 1
	maxRoutes     = 64

	// For each client.
	maxCalls   = 8192 // and the one in reserve
	maxHandles = 4096
	maxHolds   = 1 << 20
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
	CanManage                    // close for writing, route, share the pool, destroy

	allRights = CanPut | CanGet | CanManage
)

var rightNames = [...]string{"put", "get", "manage"}

// String returns "put", "get" and "manage", as far as they are set, joined by "|".
func (r Rights) String() string {
	var names []string
	for i, name := range rightNames {
		if r&(1<<i) != 0 {
			names = append(names, name)
		}
	}
	return strings.Join(names, "|")
}

// A FullPolicy is what a put does that finds no room.
type FullPolicy uint8

// The policies.
const (
	Block FullPolicy = iota // wait for room
	Fail                    // return ErrFull
	// Overwrite drops the oldest waiting items. Where unacknowledged ones leave no room even so, the put waits.
	Overwrite
)

var policyNames = []string{"block", "fail", "overwrite"}

// String returns "block", "fail" or "overwrite".
func (p FullPolicy) String() string {
	if p > Overwrite {
		return fmt.Sprintf("FullPolicy(%d)", uint8(p))
	}
	return policyNames[p]
}

// MarshalText is String.
func (p FullPolicy) MarshalText() ([]byte, error) { return []byte(p.String()), nil }

// UnmarshalText undoes MarshalText.
func (p *FullPolicy) UnmarshalText(text []byte) error {
	i := slices.Index(policyNames, string(text))
	if i < 0 {
		return because(ErrInvalid, fmt.Sprintf("%q is none of block, fail and overwrite", text))
	}
	*p = FullPolicy(i)
	return nil
}

// A digest stands for a token, so that all compare in the same time. Zero stands for none.
type digest [sha256.Size]byte

func digestOf(token string) digest {
	if token == "" {
		return digest{}
	}
	return sha256.Sum256([]byte(token))
}

// locks has the digest for each right.
type locks [len(rightNames)]digest

func (l *locks) opened(by digest) (r Rights) {
	for i := range l {
		r |= Rights(subtle.ConstantTimeCompare(l[i][:], by[:]) << i)
	}
	return r
}

// settings is a Config as it travels: other queues are handles, and 0 is none.
type settings struct {
	maxItems, maxBytes, maxItemSize, maxDeliveries, poolBytes int

	whenFull                  FullPolicy
	maxAge                    time.Duration
	deadLetterID, sharePoolID uint64
	locks                     locks
}

func (cfg *Config) encode(e *encoder) {
	for _, n := range []int{cfg.MaxItems, cfg.MaxBytes, cfg.MaxItemSize, cfg.MaxDeliveries, cfg.PoolBytes} {
		e.size(n)
	}
	e.u8(byte(cfg.WhenFull))
	e.u64(uint64(cfg.MaxAge))
	for _, other := range []*Queue{cfg.DeadLetter, cfg.SharePool} {
		if other == nil {
			e.u64(0)
		} else {
			e.u64(other.id)
		}
	}
	for _, token := range []string{cfg.Tokens.Put, cfg.Tokens.Get, cfg.Tokens.Manage} {
		d := digestOf(token)
		*e = append(*e, d[:]...)
	}
}

func decodeSettings(d *decoder) (s settings) {
	s.maxItems, s.maxBytes, s.maxItemSize, s.maxDeliveries, s.poolBytes = d.size(), d.size(), d.size(), d.size(), d.size()
	s.whenFull, s.maxAge = FullPolicy(d.u8()), time.Duration(d.u64())
	s.deadLetterID, s.sharePoolID = d.u64(), d.u64()
	for i := range s.locks {
		s.locks[i] = digest(d.take(sha256.Size))
	}
	return s
}

func (s *settings) check() error {
	open := s.locks.opened(digest{})
	switch {
	case s.whenFull > Overwrite:
		return because(ErrInvalid, "WhenFull is none of Block, Fail and Overwrite")
	case s.maxAge < 0:
		return because(weft.ErrOutOfRange, "MaxAge is negative")
	case s.deadLetterID != 0 && s.maxDeliveries == 0:
		return because(ErrInvalid, "DeadLetter needs MaxDeliveries")
	case s.sharePoolID != 0 && s.poolBytes != 0:
		return because(ErrInvalid, "PoolBytes and SharePool exclude each other")
	case open != allRights && open&CanManage != 0:
		return because(ErrInvalid, "a token to put or get needs one to manage too")
	}
	return cmp.Or(
		within("MaxItems", s.maxItems, mostItems), within("MaxBytes", s.maxBytes, mostBytes),
		within("MaxDeliveries", s.maxDeliveries, math.MaxInt32/8), within("PoolBytes", s.poolBytes, mostPoolBytes))
}

// completeBounds fills in the defaults that do not depend on the pool.
func (s *settings) completeBounds() error {
	s.maxItems, s.maxBytes = cmp.Or(s.maxItems, defaultMaxItems), cmp.Or(s.maxBytes, defaultMaxBytes)
	return within("MaxItemSize", s.maxItemSize, s.maxBytes)
}

// poolSize returns that of a pool of the queue's own.
func (s *settings) poolSize() int {
	full := int64(s.maxBytes) + int64(s.maxItems)*alignment
	return aligned(cmp.Or(s.poolBytes, int(min(2*full, mostPoolBytes))))
}

func (s *settings) completeItemSize(poolSize int) error {
	largest := min(s.maxBytes, poolSize)
	s.maxItemSize = cmp.Or(s.maxItemSize, largest)
	return within("MaxItemSize", s.maxItemSize, largest)
}

func within(what string, n, most int) error {
	if n < 0 || n > most {
		return because(weft.ErrOutOfRange, fmt.Sprintf("%s must be from 0 to %d", what, most))
	}
	return nil
}

func checkName(name string) error {
	if name == "" || len(name) > MaxName || name[0] == '-' || strings.ContainsFunc(name, notInNames) {
		return because(ErrInvalid, fmt.Sprintf(
			`%.140q is no name: one has 1 to %d ASCII letters, digits and "_-.:/", and does not start with "-"`, name, MaxName))
	}
	return nil
}

func notInNames(r rune) bool {
	return (r < 'a' || r > 'z') && (r < 'A' || r > 'Z') && (r < '0' || r > '9') && !strings.ContainsRune("_-.:/", r)
}

func checkItem(name string, header, size, maxItemSize int) error {
	if header > MaxHeader {
		return because(weft.ErrOutOfRange, fmt.Sprintf("a header of %d bytes is longer than %d", header, MaxHeader))
	}
	if size < 0 || size > maxItemSize {
		return because(weft.ErrOutOfRange, fmt.Sprintf("%q takes items of up to %d bytes, not %d", name, maxItemSize, size))
	}
	return nil
}
