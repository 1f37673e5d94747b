package rpc

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"strconv"
	"strings"
)

// A Code says why a call has failed. It is an error, so a handler can return or wrap one, and the caller can test for it
// with [errors.Is]. The named codes are gRPC's, with the same numbers. Programs may add their own, from 1000 up.
type Code uint32

// The codes.
const (
	Canceled           Code = iota + 1 // the caller has given up, or closed the client
	Unknown                            // the handler's error had no code
	InvalidArgument                    // the request is wrong
	DeadlineExceeded                   // the caller's deadline has passed
	NotFound                           // something that the request names does not exist
	AlreadyExists                      // something that it would create does
	PermissionDenied                   // this caller may not do that
	ResourceExhausted                  // a limit is reached
	FailedPrecondition                 // the state of the service does not allow it
	Aborted                            // it has conflicted with another operation
	OutOfRange                         // it reaches beyond the end of something
	Unimplemented                      // the service does not do that
	Internal                           // the handler has panicked, or has found a bug
	Unavailable                        // there is no connection, or it was lost
	DataLoss                           // data is lost or corrupt
	Unauthenticated                    // the caller has not said who it is
)

var codeNames = [...]string{
	Canceled: "canceled", Unknown: "unknown", InvalidArgument: "invalid argument", DeadlineExceeded: "deadline exceeded",
	NotFound: "not found", AlreadyExists: "already exists", PermissionDenied: "permission denied",
	ResourceExhausted: "resource exhausted", FailedPrecondition: "failed precondition", Aborted: "aborted",
	OutOfRange: "out of range", Unimplemented: "unimplemented", Internal: "internal", Unavailable: "unavailable",
	DataLoss: "data loss", Unauthenticated: "unauthenticated",
}

// Error returns the name of the code, or its number.
func (c Code) Error() string {
	if c == 0 || c > Unauthenticated {
		return "code " + strconv.FormatUint(uint64(c), 10)
	}
	return codeNames[c]
}

// An [Error] may wrap these. The first two never pass through a handler: they are always about the caller's own call.
var (
	// ErrNotDelivered means that no handler has seen the call, so it is safe to make it again. Without it, a call that has failed
	// may have run.
	ErrNotDelivered = errors.New("rpc: the call was not delivered")
	// ErrUnknownMethod means that the other end has no handler for the method. Its code is [Unimplemented].
	ErrUnknownMethod = errors.New("rpc: unknown method")
	// ErrTooLarge means that a header or a body is longer than its receiver's MaxMessage. Its code is [ResourceExhausted].
	ErrTooLarge = errors.New("rpc: message too large")
)

// An Error is how a call has failed. It wraps its Code. For [Canceled] and [DeadlineExceeded] it also wraps the error of
// package context, and for a failed connection that of package weft.
type Error struct {
	Code Code
	// Message is the text of the handler's error, up to 8 KiB, or says what has happened at this end. It can be any bytes.
	Message string

	traits traits
	cause  error // at this end
}

// traits say which of the sentinels an Error wraps. They are part of the protocol.
type traits uint8

const (
	notDelivered traits = 1 << iota
	unknownMethod
	tooLarge
)

// Error returns the code and the message. A message that could control a terminal is quoted.
func (e *Error) Error() string {
	text := e.Message
	if strings.ContainsFunc(text, func(r rune) bool { return !strconv.IsPrint(r) || r == '\uFFFD' }) {
		text = strconv.Quote(text)
	}
	if code := e.Code.Error(); text == "" {
		text = code
	} else if !strings.Contains(text, code) {
		text = code + ": " + text
	}
	if e.traits&notDelivered != 0 {
		text += " (the call was not delivered)"
	}
	return "rpc: " + text
}

// Unwrap returns the code, and the error at this end that has caused e, if any.
func (e *Error) Unwrap() []error {
	if e.cause == nil {
		return []error{e.Code}
	}
	return []error{e.Code, e.cause}
}

// Is reports whether target is a sentinel that applies to e.
func (e *Error) Is(target error) bool {
	switch target {
	case ErrNotDelivered:
		return e.traits&notDelivered != 0
	case ErrUnknownMethod:
		return e.traits&unknownMethod != 0
	case ErrTooLarge:
		return e.traits&tooLarge != 0
	case context.Canceled:
		return e.Code == Canceled
	case context.DeadlineExceeded:
		return e.Code == DeadlineExceeded
	}
	return false
}

func errorf(code Code, t traits, format string, args ...any) *Error {
	return &Error{Code: code, Message: fmt.Sprintf(format, args...), traits: t}
}

// wrap keeps only the text of a cause that would pass for the outcome of this call. The cause of a context is often the error of
// another call, or the end of another stream.
func wrap(code Code, cause error) *Error {
	e := &Error{Code: code, Message: cause.Error()}
	if _, hasCode := errors.AsType[Code](cause); !hasCode && !errors.Is(cause, io.EOF) && !errors.Is(cause, ErrNotDelivered) {
		e.cause = cause
	}
	return e
}

// undelivered returns a copy of e that wraps ErrNotDelivered.
func (e *Error) undelivered() *Error {
	marked := *e
	marked.traits |= notDelivered
	return &marked
}

// mayRetry reports whether another connection could take the call.
func (e *Error) mayRetry() bool { return e.Code == Unavailable && e.traits&notDelivered != 0 }

var errClosed = wrap(Canceled, net.ErrClosed)

// contextError describes the end of a context.
func contextError(ctx context.Context) *Error {
	cause := context.Cause(ctx)
	if end, ok := cause.(streamEnd); ok { //nolint:errorlint // it is never wrapped
		return end.failure
	}
	if errors.Is(ctx.Err(), context.DeadlineExceeded) {
		return wrap(DeadlineExceeded, cause)
	}
	return wrap(Canceled, cause)
}

// handlerError returns what the caller is told of a handler's error, which may be nil.
func handlerError(err error) *Error {
	if err == nil {
		return nil
	}
	told := &Error{Code: Unknown, Message: err.Error()}
	if e, ok := errors.AsType[*Error](err); ok && error(e) == err { //nolint:errorlint // a wrapper has added to the text
		told.Message = e.Message
	}
	switch code, _ := errors.AsType[Code](err); {
	case code != 0:
		told.Code = code
	case errors.Is(err, context.DeadlineExceeded):
		told.Code = DeadlineExceeded
	case errors.Is(err, context.Canceled):
		told.Code = Canceled
	}
	if errors.Is(err, ErrTooLarge) {
		told.traits = tooLarge
	}
	return told
}

// asError keeps a nil *Error from becoming an error that is not nil.
func asError(e *Error) error {
	if e == nil {
		return nil
	}
	return e
}
