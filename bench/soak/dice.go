//go:build linux

package main

import (
	"context"
	"errors"
	"math/rand/v2"
	"time"
)

// dice make the choices of one goroutine.
type dice struct {
	*rand.Rand
	bytes *rand.ChaCha8
}

func newDice(a, b, c uint64) dice {
	source := rand.NewChaCha8([32]byte(le.AppendUint64(le.AppendUint64(le.AppendUint64(make([]byte, 8), a), b), c)))
	return dice{rand.New(source), source}
}

func (d dice) split() dice         { return newDice(d.Uint64(), 0, 0) }
func (d dice) oneIn(n int) bool    { return d.IntN(n) == 0 }
func (d dice) fill(b []byte)       { _, _ = d.bytes.Read(b) } // it never fails
func (d dice) soon() time.Duration { return time.Duration(d.Int64N(1 << (10 + d.IntN(13)))) }

// size is mostly small, and lands on both sides of every threshold up to limit.
func (d dice) size(limit int) int { return d.IntN(min(64<<min(d.IntN(20), d.IntN(20)), limit) + 1) }

// impatient returns a context that now and then ends within a few milliseconds.
func (d dice) impatient(ctx context.Context) (context.Context, context.CancelFunc) {
	if d.oneIn(8) {
		return context.WithTimeout(ctx, d.soon())
	}
	return ctx, func() {}
}

// impatiently reports whether f was done, and not cancelled.
func (d dice) impatiently(ctx context.Context, f func(context.Context) error) (done bool, err error) {
	brief, cancel := d.impatient(ctx)
	defer cancel()
	if err = f(brief); brief != ctx && errors.Is(err, context.DeadlineExceeded) {
		return false, nil
	}
	return err == nil, err
}

// scatter cuts buf into two to four buffers, some of which may be empty.
func (d dice) scatter(buf []byte) (first []byte, more [][]byte) {
	var parts [][]byte
	for range 1 + d.IntN(3) {
		n := d.size(len(buf))
		parts, buf = append(parts, buf[:n:n]), buf[n:]
	}
	return parts[0], append(parts[1:], buf)
}
