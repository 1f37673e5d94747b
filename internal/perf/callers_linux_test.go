package perf

import (
	"context"
	"testing"
	"time"

	"github.com/weft/weft"
	. "github.com/weft/weft/internal/testenv"
)

// startServer serves in this process until the test ends, and returns the address to dial.
func startServer(t *testing.T, addr string) string {
	ctx, cancel := context.WithCancel(context.Background())
	bound := make(chan string, 1)
	ended := Go(func() error { return Serve(ctx, nil, addr, func(addr string) { bound <- addr }) })
	t.Cleanup(func() {
		cancel()
		NoError(t, Await(t, ended))
	})
	return Await(t, bound)
}

func TestClientsOfOneServerGetTheirOwnReplies(t *testing.T) {
	for _, addr := range []string{"shm://", "tcp://127.0.0.1:0"} {
		addr, ctx := startServer(t, addr), Context(t)
		var results []<-chan error
		for _, size := range []Size{21, weft.EagerSize + 1, 3 * socketBuffer} {
			plan := Plan{Tests: []Test{Callers}, Sizes: []Size{size}, Callers: []int{1, replyBuffers + 2}, Check: true, Duration: 5 * time.Millisecond}
			results = append(results, Go(func() error {
				_, err := plan.Run(ctx, nil, addr, func(int, int, Trial) {})
				return err
			}))
		}
		for _, result := range results {
			NoError(t, Await(t, result))
		}
	}
}

// A faultyPath echoes with one wrong byte to one caller.
type faultyPath struct{ callPath }

func (faultyPath) call(ctx context.Context, tag uint64, request, reply []byte) (int, error) {
	n := copy(reply, request)
	if tag == tagFirstCaller+1 {
		reply[20]++
	}
	return n, ctx.Err()
}

func TestAWrongReplyStopsAllCallers(t *testing.T) {
	ctx, fail := context.WithCancelCause(Context(t))
	defer fail(nil)
	runCallers(ctx, fail, faultyPath{}.call, newCallers(Trial{Test: Callers, Size: 21, Callers: 3, Check: true}), time.Hour)
	ErrorSays(t, context.Cause(ctx), "byte 20 ")
}

func TestOnlyWhatWasNotNamedIsSkipped(t *testing.T) {
	c := Must(Connect(Context(t), nil, startServer(t, "shm://")))
	defer func() { NoError(t, c.Close()) }()
	c.serverHasCallers = false // as the first release leaves it
	for _, test := range []struct {
		trial          Trial
		skips, refuses Plan
	}{
		{Trial{Test: Callers, Size: 64, Callers: 8}, Plan{}, Plan{Tests: []Test{Callers}}},
		{Trial{Test: Callers, Size: 16 << 20, Callers: 512}, Plan{Tests: []Test{Callers}}, Plan{Callers: []int{512}}},
	} {
		_, err := c.Measure(Context(t), test.trial, time.Millisecond)
		Equal(t, "a note by default", test.skips.skipNote(test.trial, err) != "", true)
		Equal(t, "the note when named", test.refuses.skipNote(test.trial, err), "")
	}
	Must(c.Measure(Context(t), Trial{Test: Latency, Size: 8}, time.Millisecond))
}
