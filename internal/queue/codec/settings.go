package codec

import (
	"crypto/sha256"
	"crypto/subtle"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"
)

// Rights is queue.Rights.
type Rights uint8

// The rights.
const (
	CanPut Rights = 1 << iota
	CanGet
	CanManage

	AllRights = CanPut | CanGet | CanManage
)

var rightNames = [...]string{"put", "get", "manage"}

func (r Rights) String() string {
	var names []string
	for i, name := range rightNames {
		if r&(1<<i) != 0 {
			names = append(names, name)
		}
	}
	return strings.Join(names, "|")
}

// A FullPolicy is a queue.FullPolicy.
type FullPolicy uint8

// The policies.
const (
	Block FullPolicy = iota
	Fail
	Overwrite
)

func (p FullPolicy) String() string {
	if p > Overwrite {
		return fmt.Sprintf("FullPolicy(%d)", uint8(p))
	}
	return [...]string{"block", "fail", "overwrite"}[p]
}

// A Digest stands for a token, so that all compare in the same time. Zero stands for none.
type Digest [sha256.Size]byte

// DigestOf returns the digest of a token.
func DigestOf(token string) Digest {
	if token == "" {
		return Digest{}
	}
	return sha256.Sum256([]byte(token))
}

// Digest reads one digest.
func (d *Decoder) Digest() Digest { return Digest(d.Take(sha256.Size)) }

// Tokens has the digest for each right.
type Tokens [len(rightNames)]Digest

// Grant returns the rights whose token has this digest.
func (t *Tokens) Grant(by Digest) (r Rights) {
	for i := range t {
		r |= Rights(subtle.ConstantTimeCompare(t[i][:], by[:]) << i)
	}
	return r
}

// Equal reports whether each right has the same token in both.
func (t *Tokens) Equal(other *Tokens) bool {
	same := 1
	for i := range t {
		same &= subtle.ConstantTimeCompare(t[i][:], other[i][:])
	}
	return same == 1
}

// Settings is a queue.Config as it travels: other queues are handles, and 0 is none.
type Settings struct {
	MaxItems, MaxBytes, MaxItemSize, MaxDeliveries, PoolBytes int

	WhenFull                  FullPolicy
	MaxAge, MaxHold           time.Duration
	DeadLetterID, SharePoolID uint64
	Tokens                    Tokens
}

// Encode appends the settings.
func (s *Settings) Encode(e *Encoder) {
	for _, n := range []int{s.MaxItems, s.MaxBytes, s.MaxItemSize, s.MaxDeliveries, s.PoolBytes} {
		e.Size(n)
	}
	e.Uint8(byte(s.WhenFull))
	e.Uint64(uint64(s.MaxAge))
	e.Uint64(s.DeadLetterID)
	e.Uint64(s.SharePoolID)
	for _, digest := range s.Tokens {
		*e = append(*e, digest[:]...)
	}
	if s.MaxHold != 0 {
		e.Uint64(uint64(s.MaxHold))
	}
}

// Settings reads what Encode wrote, which is the rest of d.
func (d *Decoder) Settings() (s Settings, err error) {
	s.MaxItems, s.MaxBytes, s.MaxItemSize, s.MaxDeliveries, s.PoolBytes = d.Size(), d.Size(), d.Size(), d.Size(), d.Size()
	s.WhenFull, s.MaxAge = FullPolicy(d.Uint8()), time.Duration(d.Uint64())
	s.DeadLetterID, s.SharePoolID = d.Uint64(), d.Uint64()
	for i := range s.Tokens {
		s.Tokens[i] = d.Digest()
	}
	if len(d.Rest()) >= 8 {
		s.MaxHold = time.Duration(d.Uint64())
	}
	switch {
	case d.Bad():
		return s, ErrMalformed
	case slices.ContainsFunc(d.Rest(), func(b byte) bool { return b != 0 }):
		return s, Because(errors.ErrUnsupported, "the host is too old for one of the settings")
	}
	return s, nil
}
