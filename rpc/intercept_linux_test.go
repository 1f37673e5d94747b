package rpc_test

import (
	"context"
	"errors"
	"strconv"
	"sync/atomic"
	"testing"

	. "github.com/weft/weft/internal/testenv"
	"github.com/weft/weft/rpc"
)

func intercepted(interceptors ...func(rpc.Invoker) rpc.Invoker) *rpc.ClientConfig {
	return &rpc.ClientConfig{Interceptors: interceptors}
}

func TestInterceptorsRunInOrderAndMayChangeTheCall(t *testing.T) {
	atClient := func(mark byte) func(rpc.Invoker) rpc.Invoker {
		return func(next rpc.Invoker) rpc.Invoker {
			return func(ctx context.Context, call *rpc.Call) error {
				call.Method, call.Request.Header = "echo", append(call.Request.Header, mark)
				err := next(ctx, call)
				call.Reply.Header = append(call.Reply.Header, mark)
				return err
			}
		}
	}
	atServer := func(mark byte) func(rpc.Handler) rpc.Handler {
		return func(next rpc.Handler) rpc.Handler {
			return func(ctx context.Context, r *rpc.Request) error {
				r.Header = append(r.Header, mark)
				return next(ctx, r)
			}
		}
	}
	server := &rpc.ServerConfig{Interceptors: []func(rpc.Handler) rpc.Handler{atServer('c'), atServer('d')}}
	bothModesWith(t, server, intercepted(atClient('a'), atClient('b')), func(w *world) {
		for _, size := range bodySizes {
			request, reply := rpc.Message{Body: Pattern(1, size)}, rpc.Message{}
			want := rpc.Message{Header: []byte("abcdba"), Body: request.Body}
			NoError(w, w.client.Call(w.ctx, "other", request, &reply))
			expectMessage(w, reply, want)
			NoError(w, w.client.CallFunc(w.ctx, "other", request, func(reply rpc.Message) error {
				expectMessage(w, reply, want)
				return nil
			}))
		}
	})
}

func TestAnInterceptorMayPassACallOnAgain(t *testing.T) {
	thrice := func(next rpc.Invoker) rpc.Invoker {
		return func(ctx context.Context, call *rpc.Call) error {
			_, _ = next(ctx, call), next(ctx, call)
			return next(ctx, call)
		}
	}
	bothModesWith(t, nil, intercepted(thrice), func(w *world) {
		var runs atomic.Int32
		w.server.Handle("m", func(ctx context.Context, r *rpc.Request) error {
			if runs.Add(1)%3 == 1 {
				return rpc.Aborted
			}
			return echo(ctx, r)
		})
		w.server.Handle("stream", echoStream)
		for _, size := range bodySizes {
			request := patterned(2, 5, size)
			NoError(w, w.client.CallFunc(w.ctx, "m", request, func(reply rpc.Message) error {
				expectMessage(w, reply, request)
				return nil
			}))
			NoError(w, exchange(w.ctx, w.client, request, true))
		}
		Equal(w, "the runs", int(runs.Load()), 3*len(bodySizes))
	})
}

func TestAnInterceptorMayEndACallItself(t *testing.T) {
	own := errors.New("the interceptor's own error")
	atClient := func(next rpc.Invoker) rpc.Invoker {
		return func(ctx context.Context, call *rpc.Call) error {
			switch call.Method {
			case "cached":
				call.Reply.Body = []byte(strconv.FormatBool(call.Streaming()))
				return nil
			case "regretted":
				return errors.Join(next(ctx, call), own)
			}
			return next(ctx, call)
		}
	}
	refuse := func(rpc.Handler) rpc.Handler {
		return func(context.Context, *rpc.Request) error { return rpc.Unauthenticated }
	}
	cleanly(t, &rpc.ServerConfig{Interceptors: []func(rpc.Handler) rpc.Handler{refuse}}, intercepted(atClient), func(w *world) {
		var reply rpc.Message
		NoError(w, w.client.Call(w.ctx, "cached", rpc.Message{}, &reply))
		Equal(w, "the reply", string(reply.Body), "false")
		expectFailure(w, failure(w.client.Open(w.ctx, "cached", rpc.Message{})), rpc.Internal, true)
		ErrorIs(w, failure(w.client.Open(w.ctx, "regretted", rpc.Message{})), own)
		expectFailure(w, w.callWith("echo", wholeBody), rpc.Unauthenticated, false)
	})
}
