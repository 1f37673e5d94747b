package queue_test

import (
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/anishathalye/porcupine"

	. "github.com/weft/weft/internal/testenv"
	"github.com/weft/weft/queue"
)

const modelBound = 3

// A model is a queue of items that are one byte each. Those that are held are marked, and keep their place.
type model struct {
	items  string
	closed bool
}

const heldMark = 0x80

type step struct {
	call string
	item byte
	err  error
}

func (m model) after(s step) (model, bool) {
	items := []byte(m.items)
	oldest := slices.IndexFunc(items, func(b byte) bool { return b&heldMark == 0 })
	held := strings.IndexByte(m.items, s.item|heldMark)
	switch {
	case s.call == "close":
		return model{m.items, true}, s.err == nil
	case s.call == "put" && m.closed:
		return m, errors.Is(s.err, queue.ErrWriteClosed)
	case s.call == "put" && len(items) == modelBound:
		return m, errors.Is(s.err, queue.ErrFull)
	case s.call == "put":
		items = append(items, s.item)
	case s.call == "ack":
		items = slices.Delete(items, max(held, 0), held+1)
	case s.call == "return" && held >= 0:
		items[held] = s.item
	case oldest < 0 && m.closed: // whether it is over depends on who holds the other items
		return m, errors.Is(s.err, io.EOF) || len(items) > 0 && errors.Is(s.err, queue.ErrEmpty)
	case oldest < 0:
		return m, errors.Is(s.err, queue.ErrEmpty)
	case items[oldest] != s.item:
		return m, false
	case s.call == "get":
		items[oldest] |= heldMark
	}
	return model{string(items), m.closed}, s.err == nil
}

var queueModel = porcupine.Model{
	Init: func() any { return model{} },
	Step: func(state, input, _ any) (bool, any) {
		next, ok := state.(model).after(input.(step))
		return ok, next
	},
}

// A history is the calls of several clients, with a counter for a clock.
type history struct {
	clock, lastItem atomic.Int64
	mu              sync.Mutex
	operations      []porcupine.Operation
}

func (h *history) record(call func() step) {
	start := h.clock.Add(1)
	s := call()
	end := h.clock.Add(1)
	h.mu.Lock()
	defer h.mu.Unlock()
	h.operations = append(h.operations, porcupine.Operation{Input: s, Call: start, Return: end})
}

func (h *history) play(w *world, q *queue.Queue, random *rand.Rand) {
	var held []queue.Item
	got := func(call string, item queue.Item, err error) step {
		if err != nil {
			return step{call, 0, err}
		} else if call == "get" {
			held = append(held, item)
		}
		return step{call, item.Data[0], nil}
	}
	for range 20 {
		h.record(func() step {
			switch n := random.IntN(200); {
			case n == 0:
				return step{"close", 0, q.CloseWrite(w.ctx)}
			case n < 70 && len(held) > 0:
				item := held[0]
				if held = held[1:]; n < 20 {
					return step{"return", item.Data[0], item.Return(w.ctx)}
				}
				return step{"ack", item.Data[0], item.Ack(w.ctx)}
			case n%2 == 0:
				item := byte(h.lastItem.Add(1))
				return step{"put", item, q.TryPut(w.ctx, queue.Entry{Data: []byte{item}})}
			case n > 180:
				item, err := q.Peek(w.ctx)
				return got("peek", item, err)
			}
			item, err := q.TryGet(w.ctx)
			return got("get", item, err)
		})
	}
}

func TestHistoriesAreLinearizable(t *testing.T) {
	on(t, remoteWays, func(w *world) {
		clients := []*queue.Client{w.admin, w.admin, w.client(), w.host.NewClient()}
		for round := range uint64(60) {
			w.ctx = Context(w)
			name := fmt.Sprint("q", round)
			w.create(name, &queue.Config{MaxItems: modelBound, MaxBytes: 1 << 20})
			var h history
			var playing sync.WaitGroup
			for i, c := range clients {
				playing.Go(func() { h.play(w, Must(c.Attach(w.ctx, name)), rand.New(rand.NewPCG(round, uint64(i)))) })
			}
			playing.Wait()
			if !porcupine.CheckOperations(queueModel, h.operations) {
				w.Fatalf("no order of these calls is that of a queue: %v", h.operations)
			}
		}
	})
}

func TestTheModelRefusesItemsOutOfOrder(t *testing.T) {
	var h history
	for _, s := range []step{{"put", 1, nil}, {"put", 2, nil}, {"get", 2, nil}} {
		Equal(t, "the calls so far are a queue's", porcupine.CheckOperations(queueModel, h.operations), true)
		h.record(func() step { return s })
	}
	Equal(t, "the calls are a queue's", porcupine.CheckOperations(queueModel, h.operations), false)
}
