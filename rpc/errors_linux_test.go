package rpc_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"runtime"
	"strings"
	"testing"

	. "github.com/weft/weft/internal/testenv"
	"github.com/weft/weft/rpc"
)

// handleFailing returns a function that makes a call whose handler returns this error.
func (w *world) handleFailing() func(error) error {
	errs := make(chan error, 1)
	w.server.Handle("fail", func(context.Context, *rpc.Request) error { return <-errs })
	return func(err error) error {
		errs <- err
		return w.callWith("fail", 0)
	}
}

func TestAHandlersErrorReachesTheCallerWithItsCodeAndText(t *testing.T) {
	bothModes(t, func(w *world) {
		fail := w.handleFailing()
		for _, test := range []struct {
			err  error
			code rpc.Code
			text string
		}{
			{rpc.NotFound, rpc.NotFound, "rpc: not found"},
			{fmt.Errorf("block 7: %w", rpc.DataLoss), rpc.DataLoss, "rpc: block 7: data loss"},
			{&rpc.Error{Code: rpc.Aborted, Message: "try again"}, rpc.Aborted, "rpc: aborted: try again"},
			{rpc.Code(1234), 1234, "rpc: code 1234"},
			{&rpc.Error{Message: "no code"}, rpc.Unknown, "rpc: unknown: no code"},
			{errors.New(""), rpc.Unknown, "rpc: unknown"},
			{io.EOF, rpc.Unknown, "rpc: unknown: EOF"},
			{context.Canceled, rpc.Canceled, "rpc: context canceled"},
			{context.DeadlineExceeded, rpc.DeadlineExceeded, "rpc: context deadline exceeded"},
		} {
			err := fail(test.err)
			expectFailure(w, err, test.code, false)
			code, _ := errors.AsType[rpc.Code](err)
			Equal(w, "the code by errors.As", code, test.code)
			Equal(w, "the text", err.Error(), test.text)
			Equal(w, "it is another code or io.EOF", errors.Is(err, rpc.OutOfRange) || errors.Is(err, io.EOF), false)
		}
	})
}

func TestANestedCallsErrorSaysNothingAboutTheOuterCall(t *testing.T) {
	cleanly(t, nil, nil, func(w *world) {
		fail := w.handleFailing()
		unknown := w.callWith("missing", 0)
		unreachable := newClient(w, unusedAddress(w.T, w.way), nil).Call(w.ctx, "m", rpc.Message{}, nil)
		for nested, code := range map[error]rpc.Code{
			unknown: rpc.Unimplemented, unreachable: rpc.Unavailable, fmt.Errorf("wrapped: %w", unreachable): rpc.Unavailable,
			rpc.ErrNotDelivered: rpc.Unknown, rpc.ErrUnknownMethod: rpc.Unknown,
		} {
			err := fail(nested)
			expectFailure(w, err, code, false)
			Equal(w, "it is ErrUnknownMethod", errors.Is(err, rpc.ErrUnknownMethod), false)
		}
	})
}

func TestTheTextOfAPeersErrorIsHarmlessAndBounded(t *testing.T) {
	cleanly(t, nil, nil, func(w *world) {
		fail := w.handleFailing()
		for _, text := range []string{"\x1b[2J", "a\rb", "\xff\x9b", "\u202e", "x" + strings.Repeat("é", 1<<19)} {
			err := fail(errors.New(text))
			Harmless(w, err.Error())
			e, _ := errors.AsType[*rpc.Error](err)
			Equal(w, "the message", e.Message, text[:min(len(text), 8<<10)])
		}
		Harmless(w, w.callWith("\x1b[2J", 0).Error())
	})
}

func TestAPanicOrGoexitFailsOnlyItsCallAndIsLogged(t *testing.T) {
	var log logText
	bothModesWith(t, &rpc.ServerConfig{Logger: log.logger()}, nil, func(w *world) {
		for cause, handler := range map[string]rpc.Handler{
			"a secret":       func(context.Context, *rpc.Request) error { panic("a secret") },
			"runtime.Goexit": func(context.Context, *rpc.Request) error { runtime.Goexit(); return nil },
			"nil pointer":    func(context.Context, *rpc.Request) error { return (*rpc.Error)(nil) },
		} {
			w.server.Handle(cause, handler)
			for _, size := range bodySizes {
				err := w.callWith(cause, size)
				expectFailure(w, err, rpc.Internal, false)
				Equal(w, "the caller is told the cause", strings.Contains(err.Error(), cause), false)
				ErrorSays(w, errors.New(log.take()), "has panicked", cause, "goroutine")
				expectEcho(w, w.client, shortBody)
			}
			expectFailure(w, w.openStream(cause).Recv(new(rpc.Message)), rpc.Internal, false)
			log.take()
		}
	})
}
