//go:build linux

package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/weft/weft"
	"github.com/weft/weft/internal/perf"
)

// A source is where the large messages of a oneWay trial lie, which decides how often they are copied.
type source string

const (
	fromHeap   source = "two copies"
	fromRegion source = "one copy" // that the receiver has attached
	fromPool   source = "no copy"  // lent, and borrowed
)

func copyRows(apart placement) (all []row) {
	from := func(s source, touched bool) contender {
		where := apart
		where.shape = shape{Name: oneWay, Source: s, Touched: touched}
		return weftAt(string(s), where)
	}
	put := contender{"Put", func(ctx context.Context, t perf.Trial) (perf.Result, error) {
		return apart.measure(ctx, perf.Trial{Test: perf.Put, Size: t.Size, Blocking: true})
	}}
	for _, c := range []struct {
		size perf.Size
		goal float64
	}{{64 << 10, 0.5}, {1 << 20, 0.85}} {
		t := perf.Trial{Test: perf.Bandwidth, Size: c.size}
		all = append(all,
			timesAsFast(fmt.Sprintf("copies: %v from a mapped region", c.size), t, from(fromRegion, false), put, target{c.goal, c.goal}),
			timesAsFast(fmt.Sprintf("copies: %v from a mapped region, written and read", c.size), t, from(fromRegion, true), from(fromHeap, true), target{}),
			timesAsFast(fmt.Sprintf("copies: %v lent, written and read", c.size), t, from(fromPool, true), from(fromHeap, true), target{}))
	}
	lent := from(fromPool, false)
	shorter := contender{"64 KiB", func(ctx context.Context, t perf.Trial) (perf.Result, error) {
		t.Size = 64 << 10
		return lent.measure(ctx, t)
	}}
	return append(all, contest("copies: 16 MiB lent and borrowed", perf.Trial{Test: perf.Latency, Size: 16 << 20}, lent, shorter, target{2, 2}, 0))
}

// touchedWindow is how many messages are in flight when each has a buffer of its own.
const touchedWindow = 4

// window returns how many messages are in flight, and how many buffers they have.
func (s shape) window() (messages, buffers int) {
	if s.Touched || s.Source == fromPool {
		return touchedWindow, touchedWindow
	}
	return perf.Window, 1
}

// write sets every byte of a message to its Data, and read checks them all. Both run at the speed of memory.
func write(buf []byte, data uint64) {
	const block = 4 << 10
	buf[0] = byte(data)
	for n := 1; n < len(buf); {
		n += copy(buf[n:], buf[:min(n, block)])
	}
}

func (s shape) read(buf []byte, m weft.Message) error {
	if s.Touched && bytes.Count(buf[:m.Len], []byte{byte(m.Data)}) != m.Len {
		return fmt.Errorf("message %d has wrong bytes", m.Data)
	}
	return nil
}

// receiveOneWay first attaches the key in the first message, if that has one.
func (s shape) receiveOneWay(ctx context.Context, n node, size int) error {
	key := make([]byte, weft.MaxKeySize)
	m, err := n.Recv(ctx, weft.Match{Tag: tagConfirm}, key)
	if err == nil && m.Len > 0 {
		_, err = m.From.Attach(ctx, key[:m.Len])
	}
	if err == nil {
		err = m.From.Send(ctx, tagConfirm, nil)
	}
	if err == nil && s.Source != fromPool {
		return s.receivePosted(ctx, n, size)
	}
	for err == nil {
		err = s.borrow(ctx, n)
	}
	return err
}

func (s shape) borrow(ctx context.Context, n node) error {
	claim, err := n.Claim(ctx, weft.Match{Tag: tagData})
	if err != nil {
		return err
	}
	defer claim.Discard()
	buf, err := claim.Borrow(ctx)
	if err != nil {
		return err
	}
	return s.read(buf, claim.Message)
}

func (s shape) receivePosted(ctx context.Context, n node, size int) error {
	window, count := s.window()
	memory, done := bytes.Repeat([]byte{1}, count*size), make([]weft.Completion, window)
	buffer := func(id uint64) []byte { return memory[int(id)%count*size:][:size] }
	cq, err := n.domain.NewCQ(window)
	for id := uint64(0); id < uint64(window) && err == nil; id++ {
		err = n.PostRecv(weft.Match{Tag: tagData}, buffer(id), weft.Notify{CQ: cq, ID: id})
	}
	for err == nil {
		var got int
		got, err = cq.Wait(ctx, done)
		for _, c := range done[:got] {
			err = errors.Join(err, c.Err, s.read(buffer(c.ID), c.Message),
				n.PostRecv(weft.Match{Tag: tagData}, buffer(c.ID), weft.Notify{CQ: cq, ID: c.ID}))
		}
	}
	return err
}

// timeOneWay sends until the time is up, and then waits until the last message has been received.
func (r role) timeOneWay(ctx context.Context, n node, server *weft.Peer) (perf.Result, error) {
	take, give, err := r.openSource(ctx, n, server)
	if err != nil {
		return perf.Result{}, err
	}
	window, _ := r.Shape.window()
	done, sent := weft.Notify{Counter: n.domain.NewCounter()}, uint64(0)
	send := func() error {
		if err := done.Counter.Wait(ctx, max(sent+1, uint64(window))-uint64(window)); err != nil {
			return err
		}
		buf, err := take(sent)
		if err != nil {
			return err
		}
		if sent++; r.Shape.Touched {
			write(buf, sent)
		}
		return errors.Join(server.PostSendMessage(weft.Outgoing{Tag: tagData, Data: sent, Buf: buf, Lend: true}, done), give(buf))
	}
	return r.timeRound(func(duration time.Duration) (int, error) {
		messages, err := repeat(duration, send)
		return messages, errors.Join(err, done.Counter.Wait(ctx, sent))
	})
}

// openSource returns the functions that come before and after the post of each message.
func (r role) openSource(ctx context.Context, n node, server *weft.Peer) (take func(i uint64) ([]byte, error), give func([]byte) error, err error) {
	_, count := r.Shape.window()
	size, memory, key := int(r.Trial.Size), []byte(nil), []byte(nil)
	take = func(i uint64) ([]byte, error) { return memory[int(i)%count*size:][:size], nil }
	give = func([]byte) error { return nil }
	switch r.Shape.Source {
	case fromHeap:
		memory = make([]byte, count*size)
	case fromRegion:
		region, err := n.domain.Alloc(count*size, weft.RemoteRead)
		if err != nil {
			return nil, nil, err
		}
		memory, key = region.Bytes(), region.Key()
		write(memory, 1)
	case fromPool:
		pool, err := server.NewPool(size, count)
		if err != nil {
			return nil, nil, err
		}
		take, give = func(uint64) ([]byte, error) { return pool.Get(ctx) }, pool.Put
	}
	if err := server.Send(ctx, tagConfirm, key); err != nil {
		return nil, nil, err
	}
	_, err = n.Recv(ctx, weft.Match{Tag: tagConfirm}, nil)
	return take, give, err
}
