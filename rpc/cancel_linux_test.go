package rpc_test

import (
	"context"
	"errors"
	"io"
	"math/rand/v2"
	"sync/atomic"
	"testing"
	"time"

	. "github.com/weft/weft/internal/testenv"
	"github.com/weft/weft/rpc"
)

// handleUntilDone adds a handler that waits for contexts that are derived from its own, and reports their errors.
func (w *world) handleUntilDone(method string) (entered chan struct{}, errs chan [2]error) {
	entered, errs = make(chan struct{}, 1), make(chan [2]error, 1)
	w.server.Handle(method, func(ctx context.Context, _ *rpc.Request) error {
		type key struct{}
		derived, cancel := context.WithTimeout(context.WithValue(ctx, key{}, 1), time.Hour)
		defer cancel()
		after := make(chan struct{})
		context.AfterFunc(ctx, func() { close(after) })
		entered <- struct{}{}
		<-derived.Done()
		<-after
		errs <- [2]error{ctx.Err(), derived.Err()}
		return ctx.Err()
	})
	return entered, errs
}

func TestCancellingACallEndsTheContextsOfItsHandler(t *testing.T) {
	bothModes(t, func(w *world) {
		entered, errs := w.handleUntilDone("m")
		for _, size := range bodySizes {
			ctx, cancel := context.WithCancel(w.ctx)
			result := goCall(ctx, w.client, "m", size)
			Await(w, entered)
			cancel()
			err := Await(w, result)
			expectFailure(w, err, rpc.Canceled, false)
			ErrorIs(w, err, context.Canceled)
			Equal(w, "the handler's errors", Await(w, errs), [2]error{context.Canceled, context.Canceled})
		}
	})
}

// A lateContext has a deadline of its own, but ends only with the context that it embeds, and then with DeadlineExceeded.
type lateContext struct {
	context.Context
	timeout time.Duration
}

func (c lateContext) Deadline() (time.Time, bool) { return time.Now().Add(c.timeout), true }

func (c lateContext) Value(any) any { return nil }

func (c lateContext) Err() error {
	if c.Context.Err() != nil {
		return context.DeadlineExceeded
	}
	return nil
}

func TestADeadlineEndsTheContextsOfTheHandlerWhicheverEndNoticesItFirst(t *testing.T) {
	expired := [2]error{context.DeadlineExceeded, context.DeadlineExceeded}
	bothModes(t, func(w *world) {
		entered, errs := w.handleUntilDone("m")
		err := w.client.Call(lateContext{w.ctx, 2 * time.Millisecond}, "m", rpc.Message{}, nil)
		expectFailure(w, err, rpc.DeadlineExceeded, false)
		ErrorIs(w, err, context.DeadlineExceeded)
		Await(w, entered)
		Equal(w, "the handler's errors", Await(w, errs), expired)

		ctx, expire := context.WithCancel(w.ctx)
		result := goCall(lateContext{ctx, 30 * time.Minute}, w.client, "m", 0)
		Await(w, entered)
		expire()
		expectFailure(w, Await(w, result), rpc.DeadlineExceeded, false)
		Equal(w, "the handler's errors", Await(w, errs), expired)
	})
}

func TestTheHandlersContextHasTheCallersDeadlineAndEndsWhenItReturns(t *testing.T) {
	bothModes(t, func(w *world) {
		g := w.handleGate("m")
		g.open()
		NoError(w, w.callWith("m", 0))
		ctx := Await(w, g.entered)
		got, ok := ctx.Deadline()
		want, _ := w.ctx.Deadline()
		Equal(w, "the handler's deadline is the caller's", ok && !got.Before(want) && got.Before(want.Add(Patience)), true)
		Await(w, ctx.Done())
		NoError(w, w.client.Call(context.Background(), "m", rpc.Message{}, nil))
		_, ok = Await(w, g.entered).Deadline()
		Equal(w, "there is a deadline", ok, false)
	})
}

func TestACallWhoseContextHasEndedIsNotDelivered(t *testing.T) {
	cleanly(t, nil, nil, func(w *world) {
		g := w.handleGate("m")
		cancelled, cancel := context.WithCancel(w.ctx)
		cancel()
		expired, cancel := context.WithDeadline(w.ctx, time.Unix(1, 0))
		defer cancel()
		for range 2 { // without a connection, and with one
			expectFailure(w, w.client.Call(cancelled, "m", rpc.Message{}, nil), rpc.Canceled, true)
			expectFailure(w, failure(w.client.Open(expired, "m", rpc.Message{})), rpc.DeadlineExceeded, true)
			expectEcho(w, w.client, 0)
		}
		Equal(w, "the calls that were handled", len(g.entered), 0)
	})
}

func TestTheCauseOfAContextNeverPassesForTheOutcomeOfTheCall(t *testing.T) {
	cleanly(t, nil, nil, func(w *world) {
		g, own := w.handleGate("m"), errors.New("the program's own cause")
		for _, cause := range []error{own, w.callWith("missing", 0), io.EOF} {
			ctx, cancel := context.WithCancelCause(w.ctx)
			result, s := goCall(ctx, w.client, "m", 0), Must(w.client.Open(ctx, "m", rpc.Message{}))
			Await(w, g.entered)
			Await(w, g.entered)
			cancel(cause)
			for _, err := range []error{Await(w, result), s.Send(rpc.Message{}), s.Recv(new(rpc.Message))} {
				expectFailure(w, err, rpc.Canceled, false)
				Equal(w, "the error wraps the cause", errors.Is(err, cause), errors.Is(cause, own))
				Equal(w, "it wraps the other call's code", errors.Is(err, rpc.Unimplemented), false)
			}
		}
	})
}

func TestReadingABodyEndsWithTheCallWhateverContextItHas(t *testing.T) {
	bothModes(t, func(w *world) {
		g, errs := w.handleGate("unused"), make(chan error, 1)
		w.server.Handle("m", func(ctx context.Context, r *rpc.Request) error {
			_ = g.pass(ctx, r)
			errs <- failure(r.Body(context.WithoutCancel(ctx)))
			return nil
		})
		ctx, cancel := context.WithCancel(w.ctx)
		result := goCall(ctx, w.client, "m", wholeBody)
		Await(w, g.entered)
		cancel()
		ErrorIs(w, Await(w, result), rpc.Canceled)
		ErrorIs(w, Await(w, errs), rpc.Canceled)
	})
}

// A countdownContext ends when it has been asked so many times whether it has, so that a test can reach every step of an operation.
type countdownContext struct {
	context.Context
	cancel func()
	left   atomic.Int32
}

func endAfter(parent context.Context, questions int) *countdownContext {
	c := new(countdownContext)
	c.Context, c.cancel = context.WithCancel(parent)
	c.left.Store(int32(questions))
	return c
}

func (c *countdownContext) count() {
	if c.left.Add(-1) < 0 {
		c.cancel()
	}
}

func (c *countdownContext) Done() <-chan struct{} {
	c.count()
	return c.Context.Done()
}

func (c *countdownContext) Err() error {
	c.count()
	return c.Context.Err()
}

func TestAHandlerCanReplyAfterGivingUpOnTheBody(t *testing.T) {
	bothModes(t, func(w *world) {
		w.server.Handle("m", func(ctx context.Context, r *rpc.Request) error {
			_, _ = r.Body(endAfter(ctx, int(r.Header[0])))
			return r.Reply(ctx, sized(wholeBody))
		})
		for step := range byte(4) {
			NoError(w, w.client.Call(w.ctx, "m", rpc.Message{Header: []byte{step}, Body: make([]byte, wholeBody)}, nil))
		}
	})
}

func TestAReplyThatIsBrokenOffFailsTheCall(t *testing.T) {
	bothModes(t, func(w *world) {
		want, errs := patterned(7, 2*rpc.MaxInline, wholeBody), make(chan error, 1)
		w.server.Handle("m", func(ctx context.Context, r *rpc.Request) error {
			errs <- r.Reply(endAfter(ctx, r.Len), want)
			return nil
		})
		for step := range 8 {
			var reply rpc.Message
			err := w.client.Call(w.ctx, "m", sized(step), &reply)
			if Await(w, errs) != nil && err != nil { // a send that is cancelled may still arrive
				expectFailure(w, err, rpc.Canceled, false)
				continue
			}
			NoError(w, err)
			expectMessage(w, reply, want)
		}
	})
}

func TestLateRepliesOfEverySizeLeaveNothingBehind(t *testing.T) {
	const callers = 8
	calls := Rounds(250) // whose replies together are several times the budget
	if InGuest() {
		calls = 8
	}
	bothModes(t, func(w *world) {
		var cancels [callers]atomic.Pointer[context.CancelFunc]
		body := make([]byte, wholeBody)
		w.server.Handle("m", func(ctx context.Context, r *rpc.Request) error {
			(*cancels[r.Header[0]].Load())()
			return r.Reply(context.WithoutCancel(ctx), rpc.Message{Body: body[:bodySizes[r.Header[1]]]})
		})
		var results []<-chan error
		for caller := range byte(callers) {
			results = append(results, Go(func() error {
				for i := range calls {
					ctx, cancel := context.WithCancel(w.ctx)
					cancels[caller].Store(&cancel)
					err := w.client.Call(ctx, "m", rpc.Message{Header: []byte{caller, byte(i % 4)}}, nil)
					if cancel(); err != nil && !errors.Is(err, rpc.Canceled) {
						return err
					}
				}
				return w.ctx.Err()
			}))
		}
		awaitAll(w, results)
		w.awaitClean()
		Equal(w, "unmatched bytes", Must(w.client.Connect(w.ctx)).Stats().UnmatchedBytes, 0)
		w.expectAllEchoes()
	})
}

func TestCallsThatAreGivenUpAtAnyMomentLeaveNothingBehind(t *testing.T) {
	calls := Rounds(200)
	if InGuest() {
		calls = 12
	}
	server := &rpc.ServerConfig{MaxCalls: 4, MaxClientCalls: 6, MaxClientBytes: 2 * wholeBody}
	bothModesWith(t, server, &rpc.ClientConfig{MaxBytes: wholeBody}, func(w *world) {
		w.server.Handle("stream", echoStream)
		messages := boundaryMessages()
		var results []<-chan error
		for caller := range uint64(8) {
			results = append(results, Go(func() error {
				random := rand.New(rand.NewPCG(caller, 1))
				for range calls {
					ctx, cancel := context.WithTimeout(w.ctx, time.Duration(random.Int64N(1<<random.IntN(23))))
					err := exchange(ctx, w.client, messages[random.IntN(len(messages))], random.IntN(3) == 0)
					if cancel(); err != nil && !errors.Is(err, rpc.DeadlineExceeded) {
						return err
					}
				}
				return w.ctx.Err()
			}))
		}
		awaitAll(w, results)
		w.expectAllEchoes()
	})
}

// exchange has m echoed, by a call or on a stream.
func exchange(ctx context.Context, c *rpc.Client, m rpc.Message, streaming bool) error {
	check := func(reply rpc.Message) error {
		if !sameMessage(reply, m) {
			return errors.New("the reply is not the request")
		}
		return nil
	}
	if !streaming {
		return c.CallFunc(ctx, "echo", m, check)
	}
	s, err := c.Open(ctx, "stream", m)
	if err != nil {
		return err
	}
	defer s.Close() //nolint:errcheck // it always returns nil
	if err = s.Send(m); err != nil && !errors.Is(err, io.EOF) {
		return err
	}
	return s.RecvFunc(check)
}
