package collective

import (
	"context"
	"sync/atomic"
	"testing"

	"github.com/weft/weft"
	. "github.com/weft/weft/internal/testenv"
)

// An expiringContext has an error once expired is set, but wakes nobody. So a call that sleeps is woken by its message first, as
// can happen when both come at once.
type expiringContext struct {
	context.Context
	expired atomic.Bool
}

func (c *expiringContext) Err() error {
	if c.expired.Load() {
		return context.DeadlineExceeded
	}
	return c.Context.Err()
}

func TestAnAnswerThatComesAsTheContextEndsIsNotLost(t *testing.T) {
	d := Must(weft.Open(nil))
	defer func() { _ = d.Close() }()
	zero := Must(d.NewEndpoint(nil))
	m := &bootstrap{endpoint: Must(d.NewEndpoint(nil))}
	addr := Must(zero.Listen("127.0.0.1:0")).Addr().String()
	for range 10 {
		p, ctx := Must(m.endpoint.Dial(Context(t), addr)), &expiringContext{Context: Context(t)}
		var w welcome
		sent := Go(func() (err error) {
			w, _, err = m.sendHello(ctx, p, hello{})
			return err
		})
		_, from, err := recvJSON[hello](Context(t), zero, weft.Match{})
		NoError(t, err)
		Eventually(t, "the hello is confirmed", func() bool { return p.Stats().MessagesSent > 0 })
		ctx.expired.Store(true)
		NoError(t, from.Send(Context(t), 0, []byte(`{"error":"the answer"}`)))
		_ = from.Close() // it does not take a second hello
		NoError(t, Await(t, sent))
		Equal(t, "what the rank has heard", w.Error, "the answer")
	}
}
