package grpctest

import (
	"context"
	"testing"
	"time"

	"google.golang.org/grpc"
)

// A reportedDeadline reports a deadline but does not end at it, which leaves the server to notice.
type reportedDeadline struct {
	context.Context
	at time.Time
}

func (d reportedDeadline) Deadline() (time.Time, bool) { return d.at, true }

// An expiringContext expires when the context within it is cancelled, so that a scenario can choose the moment.
type expiringContext struct{ context.Context }

func (e expiringContext) Err() error {
	if e.Context.Err() != nil {
		return context.DeadlineExceeded
	}
	return nil
}

// Value hides the inner context from package context, which would otherwise use its error.
func (expiringContext) Value(any) any { return nil }

func TestDeadlinesAreAsOnGRPCGo(t *testing.T) {
	compare(t, forEachKind(map[string]func(*world, caller){
		"reaches the handler": func(w *world, call caller) {
			w.ctx = reportedDeadline{w.ctx, time.Now().Add(100 * time.Hour)}
			w.handle(func(ctx context.Context) (any, error) {
				deadline, _ := ctx.Deadline()
				return text(time.Until(deadline).Round(time.Hour).String()), nil
			})
			call(w, "request")
		},
	}), scenarios{
		"none": func(w *world) {
			w.ctx = context.WithoutCancel(w.ctx)
			w.invoke("request")
			w.call(bidiStream, "request")
		},
		"has passed before the call": func(w *world) {
			w.invoke("connects")
			w.timeout(-time.Second)
			w.invoke("request")
			w.clientSees("NewStream", w.tryOpen())
		},
		"passes at both ends": func(w *world) {
			w.holdSilently()
			w.timeout(10 * time.Millisecond)
			w.clientSees("Invoke", transportError{w.conn().Invoke(w.ctx, "/silent/Hold", text(""), new(message))})
		},
		"passes only at the server": func(w *world) {
			w.holdSilently()
			w.ctx = reportedDeadline{w.ctx, time.Now().Add(10 * time.Millisecond)}
			w.clientSees("Invoke", transportError{w.conn().Invoke(w.ctx, "/silent/Hold", text(""), new(message))})
		},
	})
}

func (w *world) timeout(d time.Duration) {
	ctx, cancel := context.WithTimeout(w.ctx, d)
	w.ctx = ctx
	w.t.Cleanup(cancel)
}

// holdSilently has unknown methods wait for the end of their context. They record nothing, because a short deadline may
// pass before they start.
func (w *world) holdSilently() {
	w.serverConfig.UnknownServiceHandler = func(_ any, s grpc.ServerStream) error {
		w.await(s.Context().Done())
		return s.Context().Err()
	}
}
