package perf

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weft/weft"
	"github.com/weft/weft/internal/sys"
)

// MaxCallers is the most callers that a trial may have.
const MaxCallers = 1 << 16

const (
	// maxCallBytes bounds the requests of all callers together, since each caller has buffers of its own.
	maxCallBytes = min(1<<30, MaxSize)
	// replyBuffers is how many replies the server may have posted.
	replyBuffers = 64
	// callMargin is how long after the end of its round a call reaches its deadline.
	callMargin = 10 * time.Minute
)

// usualCallers has the numbers of callers for a plan that names none.
var usualCallers = []int{1, 8, 64, 512}

var (
	errNoCallersTest = errors.New("the other end is an older weft, which does not have the callers test")
	errCallsTooLarge = fmt.Errorf("the requests of all callers together may have at most %v", maxCallBytes)
)

func (t Trial) checkCallers() error {
	switch {
	case t.Callers < 1 || t.Callers > MaxCallers:
		return fmt.Errorf("the number of callers is from 1 to %d, not %d", MaxCallers, t.Callers)
	case t.Size*Size(t.Callers) > maxCallBytes:
		return errCallsTooLarge
	}
	return nil
}

// A caller makes one call at a time, with a tag of its own.
type caller struct {
	tag     uint64
	in, out *payloads
	// The number of the next message, which decides its bytes in a checked trial, and the step to the one after.
	// No two callers use the same number, and the step is odd so that a caller's two buffers take turns.
	next, step int
	times      []time.Duration // of some of its calls in this round, up to the capacity
}

const (
	// timeEveryCall is how rarely a call is timed, and maxTimedCalls how many are in one round.
	timeEveryCall = 13
	maxTimedCalls = 1 << 17
)

func newCallers(t Trial) []*caller {
	callers := make([]*caller, t.Callers)
	for i := range callers {
		callers[i] = &caller{tag: tagFirstCaller + uint64(i), in: newPayloads(t), out: newPayloads(t), next: i, step: t.Callers | 1}
		callers[i].times = make([]time.Duration, 0, maxTimedCalls/t.Callers)
	}
	return callers
}

// A Call sends request, receives the reply, and returns its length. The tag is the caller's own.
type Call func(ctx context.Context, tag uint64, request, reply []byte) (int, error)

// A callPath carries the calls of one round. Many goroutines use it at once.
type callPath interface {
	call(ctx context.Context, tag uint64, request, reply []byte) (int, error)
	// endCalls tells the server that the round is over.
	endCalls(ctx context.Context) error
}

// callUntil makes at least one call, and then more until stop is set. It returns their number.
func (c *caller) callUntil(ctx context.Context, call Call, stop *atomic.Bool) (int, error) {
	i := c.next
	c.times = c.times[:0]
	for calls := 1; ; calls++ {
		var start time.Duration
		timed := calls%timeEveryCall == 2 && len(c.times) < cap(c.times)
		if timed {
			start = sys.Now()
		}
		n, err := call(ctx, c.tag, c.out.message(i), c.in.buffer(i))
		if timed {
			c.times = append(c.times, sys.Now()-start)
		}
		if err == nil {
			err = c.in.verify(i, n)
		}
		i = (i + c.step) & math.MaxInt
		if err != nil || stop.Load() {
			c.next = i
			return calls, err
		}
	}
}

func (c *Client) measureCalls(ctx context.Context, t Trial, duration time.Duration) (Result, error) {
	switch {
	case !c.serverHasCallers:
		return Result{}, errNoCallersTest
	case t.Baseline && c.socket == nil:
		return Result{}, errNoSocket
	}
	defer context.AfterFunc(ctx, c.closeConns)()
	callers := newCallers(t)
	if _, err := c.callRound(ctx, t, callers, duration/3); err != nil {
		return Result{}, err
	}
	return c.callRound(ctx, t, callers, duration)
}

// callRound gets the server ready, runs the callers, and waits until the server has finished too.
func (c *Client) callRound(ctx context.Context, t Trial, callers []*caller, duration time.Duration) (Result, error) {
	if err := tell(ctx, c.weft, request{Trial: t}); err != nil {
		return Result{}, err
	}
	if err := c.await(ctx); err != nil {
		return Result{}, err
	}
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	var via callPath = c.weft
	if t.Baseline {
		socket := startBatchedSocket(c.socket, t.Callers, fail)
		defer socket.stop()
		via = socket
	}
	result := runCallers(ctx, fail, via.call, callers, duration)
	err := context.Cause(ctx)
	if err == nil {
		err = via.endCalls(ctx)
	}
	if err != nil {
		return Result{}, c.explain(context.WithoutCancel(ctx), err)
	}
	return result, c.await(ctx)
}

// runCallers keeps every caller calling for the given time. A caller's error goes to fail, which must end ctx.
func runCallers(ctx context.Context, fail context.CancelCauseFunc, call Call, callers []*caller, duration time.Duration) Result {
	var (
		running sync.WaitGroup
		stop    atomic.Bool
		total   atomic.Int64
	)
	begin := make(chan struct{})
	for _, c := range callers {
		ctx, cancel := context.WithDeadline(ctx, time.Now().Add(duration).Add(callMargin))
		defer cancel()
		running.Go(func() {
			<-begin
			calls, err := c.callUntil(ctx, call, &stop)
			if err != nil {
				fail(err)
			}
			total.Add(int64(calls))
		})
	}
	before, start := mallocs(), time.Now()
	defer time.AfterFunc(duration, func() { stop.Store(true) }).Stop()
	close(begin)
	running.Wait()
	result := newResult(int(total.Load()), Size(callers[0].out.size), time.Since(start))
	result.Allocations = float64(mallocs()-before) / float64(result.Messages)
	var times []time.Duration
	for _, c := range callers {
		times = append(times, c.times...)
	}
	if slices.Sort(times); len(times) > 0 {
		result.P50Nanos, result.P99Nanos = float64(times[len(times)/2]), float64(times[len(times)*99/100])
	}
	return result
}

// MeasureCalls is the callers test for any way of making a call whose reply echoes its request.
func MeasureCalls(ctx context.Context, t Trial, duration time.Duration, call Call) (Result, error) {
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	callers := newCallers(t)
	runCallers(ctx, fail, call, callers, duration/3)
	return runCallers(ctx, fail, call, callers, duration), context.Cause(ctx)
}

func (w *weftPath) call(ctx context.Context, tag uint64, request, reply []byte) (int, error) {
	if err := w.peer.Send(ctx, tag, request); err != nil {
		return 0, err
	}
	m, err := w.endpoint.Recv(ctx, weft.Match{From: w.peer, Tag: tag}, reply)
	return m.Len, err
}

func (w *weftPath) endCalls(ctx context.Context) error { return w.peer.Send(ctx, tagEndOfCalls, nil) }
