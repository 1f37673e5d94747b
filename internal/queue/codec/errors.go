package codec

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"strings"
	"unicode"

	"github.com/weft/weft"
)

// Package queue exports and documents these.
var (
	ErrFull        = weft.ErrFull
	ErrEmpty       = errors.New("queue: empty")
	ErrNotFound    = errors.New("queue: not found")
	ErrExists      = errors.New("queue: already exists")
	ErrInvalid     = errors.New("queue: invalid")
	ErrWriteClosed = errors.New("queue: closed for writing")
	ErrNotHeld     = errors.New("queue: not held by this client")
	ErrStale       = errors.New("queue: stale handle")
	ErrDestroyed   = Because(ErrStale, "destroyed")
	ErrHostLost    = Because(ErrStale, "the host is gone")
	ErrEvicted     = Because(ErrStale, "a manager has evicted this client")
	ErrHoldExpired = Because(ErrNotHeld, "the item was held for longer than MaxHold, and has gone back")
)

// Errors that both ends give.
var (
	ErrMalformed     = Because(weft.ErrProtocol, "a malformed message")
	ErrClosed        = Because(net.ErrClosed, "closed")
	ErrTooManyRoutes = Because(weft.ErrOutOfRange, fmt.Sprintf("a queue can have %d routes", MaxRoutes))
	ErrHost          = errors.New("queue: the host has failed")
)

type wrapped struct {
	sentinel error
	text     string
}

func (w *wrapped) Error() string { return w.text }
func (w *wrapped) Unwrap() error { return w.sentinel }

// Because returns an error that wraps sentinel, and whose text is the reason alone.
func Because(sentinel error, reason string) error { return &wrapped{sentinel, "queue: " + reason} }

// outcomes is what a reply's first byte can stand for. The order is part of the protocol.
var outcomes = [...]error{
	nil, ErrHost, ErrFull, ErrEmpty, io.EOF, context.Canceled, ErrNotFound, ErrExists, ErrInvalid, ErrWriteClosed, ErrNotHeld,
	ErrDestroyed, ErrHostLost, net.ErrClosed, weft.ErrDenied, weft.ErrOutOfRange, weft.ErrProtocol, errors.ErrUnsupported,
}

// details are errors that the first release does not have. Each is sent as the nearest outcome, with its place here, from 1,
// in the high byte.
var details = [...]struct{ err, nearest error }{{ErrHoldExpired, ErrNotHeld}, {ErrEvicted, ErrDestroyed}}

// EncodeOutcome gives a text only if err says more than its outcome.
func EncodeOutcome(err error) (code uint16, text string) {
	for i, sentinel := range outcomes {
		if err == sentinel { //nolint:errorlint // a wrapped one is for the last loop
			return uint16(i), ""
		}
	}
	for i, detail := range details {
		if errors.Is(err, detail.err) {
			code, _ = EncodeOutcome(detail.nearest)
			return code | uint16(i+1)<<8, err.Error()
		}
	}
	for i, sentinel := range outcomes {
		if errors.Is(err, sentinel) {
			return uint16(i), err.Error()
		}
	}
	return EncodeOutcome(fmt.Errorf("%w: %s", ErrHost, err.Error()))
}

// DecodeOutcome undoes EncodeOutcome.
func DecodeOutcome(code uint16, text []byte) error {
	sentinel := ErrHost
	if outcome, detail := int(byte(code)), int(code>>8); detail > 0 && detail <= len(details) {
		sentinel = details[detail-1].err
	} else if outcome < len(outcomes) {
		sentinel = outcomes[outcome]
	}
	if sentinel == nil || len(text) == 0 {
		return sentinel
	}
	return &wrapped{sentinel, Printable(string(text))}
}

// Printable replaces all that is not printable in a text from the other end.
func Printable(text string) string {
	return strings.Map(func(r rune) rune {
		if !unicode.IsPrint(r) {
			return unicode.ReplacementChar
		}
		return r
	}, text)
}
