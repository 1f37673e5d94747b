//go:build linux && !portable

package enginetest

import (
	"context"

	"github.com/weft/weft/internal/notify"
)

// Notify says where a posted operation reports its end.
type Notify struct {
	CQ      *CQ
	Counter *Counter
	ID      uint64
}

func (n Notify) target() *notify.Target[*Peer] {
	t := &notify.Target[*Peer]{ID: n.ID, Counter: n.Counter.unwrap()}
	if n.CQ != nil {
		t.CQ = &n.CQ.inner
	}
	return t
}

// A Completion is the end of an operation.
type Completion struct {
	ID uint64
	Message
	Err    error
	Offset int
	More   bool
}

// A CQ is a completion queue.
type CQ struct {
	inner notify.CQ[*Peer]
}

// NewCQ returns a queue of depth entries.
func (d *Domain) NewCQ(depth int) *CQ {
	q := new(CQ)
	q.inner.Init(d.engine, depth)
	return q
}

// Poll takes up to n completions.
func (q *CQ) Poll(n int) []Completion {
	return q.take(q.inner.Poll(n))
}

// Wait is Poll that waits for at least one completion.
func (q *CQ) Wait(ctx context.Context, n int) ([]Completion, error) {
	n, err := q.inner.Wait(ctx, n)
	return q.take(n), err
}

func (q *CQ) take(n int) (out []Completion) {
	defer q.inner.Unlock()
	first, rest := q.inner.Take(n)
	for _, part := range [][]notify.Completion[*Peer]{first, rest} {
		for _, c := range part {
			out = append(out, Completion{c.ID, Message(c.Message), c.Err, c.Offset, c.More})
		}
		clear(part)
	}
	return out
}

// Close ends the operations that are posted to q.
func (q *CQ) Close() {
	q.inner.Close()
}

// A Counter counts the operations that have ended.
type Counter struct {
	inner notify.Counter[*Peer]
}

// NewCounter returns a counter at zero.
func (d *Domain) NewCounter() *Counter {
	c := new(Counter)
	c.inner.Init(d.engine)
	return c
}

func (c *Counter) unwrap() *notify.Counter[*Peer] {
	if c == nil {
		return nil
	}
	return &c.inner
}

// Wait waits for threshold successes, or for the first failure.
func (c *Counter) Wait(ctx context.Context, threshold uint64) error {
	return c.inner.Wait(ctx, threshold)
}

// Drain waits until every operation that was posted to c has ended.
func (c *Counter) Drain(ctx context.Context) error {
	return c.inner.Drain(ctx)
}

// Count returns how many operations have succeeded and how many have failed.
func (c *Counter) Count() (succeeded, failed uint64) {
	return c.inner.Count()
}

// Err returns the first failure.
func (c *Counter) Err() error {
	return c.inner.Err()
}

// Close ends the operations that are posted to c.
func (c *Counter) Close() {
	c.inner.Close()
}

// A PollSet reports which of its CQs and counters are ready.
type PollSet struct {
	inner notify.PollSet
}

// A Pollable is a CQ or a counter.
type Pollable interface{ member() *notify.Member }

func (q *CQ) member() *notify.Member      { return &q.inner.Member }
func (c *Counter) member() *notify.Member { return &c.inner.Member }

// NewPollSet returns an empty set.
func (d *Domain) NewPollSet() *PollSet { return &PollSet{notify.PollSet{Engine: d.engine}} }

// Add makes p a member that is reported as id.
func (s *PollSet) Add(p Pollable, id uint64) error {
	return s.inner.Add(p.member(), id)
}

// Remove undoes Add.
func (s *PollSet) Remove(p Pollable) {
	s.inner.Remove(p.member())
}

// Poll returns the IDs of up to n members that are ready.
func (s *PollSet) Poll(n int) []uint64 {
	ids := make([]uint64, n)
	return ids[:s.inner.Poll(ids)]
}

// Wait is Poll that waits for at least one member.
func (s *PollSet) Wait(ctx context.Context, n int) ([]uint64, error) {
	ids := make([]uint64, n)
	n, err := s.inner.Wait(ctx, ids)
	return ids[:n], err
}

// Close ends the set's waits.
func (s *PollSet) Close() {
	s.inner.Close()
}
