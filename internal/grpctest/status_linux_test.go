package grpctest

import (
	"context"
	"errors"
	"fmt"
	"io"
	"testing"

	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	. "github.com/weft/weft/internal/testenv"
)

func detailedError() error {
	s := status.New(codes.FailedPrecondition, "with details")
	return Must(s.WithDetails(&errdetails.ErrorInfo{Reason: "why"}, text("more"))).Err()
}

// statusOf is an error with any status, also one that package status makes no error of.
type statusOf struct{ status *status.Status }

func (statusOf) Error() string                { return "a program's own error" }
func (s statusOf) GRPCStatus() *status.Status { return s.status }

func TestAHandlersErrorsAreAsOnGRPCGo(t *testing.T) {
	table := scenarios{"every code": everyCode}
	for name, err := range map[string]error{
		"details":               detailedError(),
		"no message":            status.Error(codes.Aborted, ""),
		"a message not ASCII":   status.Error(codes.Aborted, " \t100% naïve ☺\r\n\x00 "),
		"a message not UTF-8":   status.Error(codes.Aborted, "a\xffb\xc3"),
		"a long message":        status.Error(codes.Aborted, long(20_000)),
		"a code without a name": status.Error(1234, "unusual"),
		"a wrapped status":      fmt.Errorf("outer: %w", detailedError()),
		"a status that is nil":  statusOf{nil},
		"a status that is OK":   statusOf{status.New(codes.OK, "fine")},
		"no status":             errors.New("plain"),
		"io.EOF":                io.EOF,
		"io.ErrUnexpectedEOF":   io.ErrUnexpectedEOF,
		"context.Canceled":      context.Canceled,
		"a wrapped deadline":    fmt.Errorf("outer: %w", context.DeadlineExceeded),
	} {
		table[name] = func(w *world) {
			w.failWith(err)
			w.invoke("request")
			w.call(bidiStream, "request", w.onFinish("stream"))
		}
	}
	compare(t, table, scenarios{
		"an error with a reply": func(w *world) {
			w.unary = func(context.Context, *message) (any, error) { return text("reply"), detailedError() }
			w.invoke("request", w.onFinish("Invoke"))
		},
		"an error after a reply": func(w *world) {
			w.stream = func(s handlerStream) error { return errors.Join(echoStream(s), detailedError()) }
			w.call(serverStream, "request")
			w.call(clientStream, "request")
		},
	})
}

func everyCode(w *world) {
	w.unary = func(_ context.Context, m *message) (any, error) {
		return m, status.Error(codes.Code(len(m.GetValue())), "failed")
	}
	for code := range codes.Unauthenticated + 1 {
		w.invoke(long(int(code)))
	}
}

func TestUnknownMethodsAreAsOnGRPCGo(t *testing.T) {
	table := scenarios{}
	for name, method := range map[string]string{
		"an unknown service": "/weft.test.Other/Unary",
		"an unknown method":  "/" + serviceName + "/Other",
		"no service":         "/Unary",
		"no slash":           "Unary",
		"no name":            "",
	} {
		table[name] = func(w *world) { callUnknown(w, method) }
		table[name+" with a handler for it"] = func(w *world) {
			w.intercept("only")
			w.serverConfig.UnknownServiceHandler = func(srv any, s grpc.ServerStream) error {
				method, ok := grpc.MethodFromServerStream(s)
				w.serverSees("unknown", srv, method, ok)
				return w.serveStream(srv, s)
			}
			callUnknown(w, method)
		}
	}
	compare(t, table)
}

func callUnknown(w *world, method string) {
	w.invokeMethod(method, text("request"))
	w.openMethod(bidiStream, method).closeAndFinish()
}
