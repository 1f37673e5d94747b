package queue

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

// Errors wrap these, for errors.Is, or else [weft.ErrDenied] (a wrong token, a missing right), [weft.ErrOutOfRange]
// (a size or a count beyond its limit), [weft.ErrProtocol], [errors.ErrUnsupported] (the host is too old for the call),
// io.EOF, net.ErrClosed or the error of a context.
var (
	// ErrFull means that the queue or its pool has no room now. It is [weft.ErrFull].
	ErrFull = weft.ErrFull
	// ErrEmpty means that the queue has no item now.
	ErrEmpty = errors.New("queue: empty")
	// ErrNotFound and ErrExists mean that the host has no queue of that name, and that it has one already.
	ErrNotFound = errors.New("queue: not found")
	ErrExists   = errors.New("queue: already exists")
	// ErrInvalid means a bad name, settings that contradict each other, or a route that cannot be.
	ErrInvalid = errors.New("queue: invalid")
	// ErrWriteClosed means that the queue was closed for writing.
	ErrWriteClosed = errors.New("queue: closed for writing")
	// ErrNotHeld means that a buffer or an item is not this client's: it never was, or it has been passed on.
	ErrNotHeld = errors.New("queue: not held by this client")

	// ErrStale means that a handle has outlived its queue, and will never reach another of the same name.
	ErrStale = errors.New("queue: stale handle")
	// ErrDestroyed and ErrHostLost tell why. Each wraps ErrStale.
	ErrDestroyed error = &wrapped{ErrStale, "queue: destroyed"}
	ErrHostLost  error = &wrapped{ErrStale, "queue: the host is gone"}

	// ErrOutcomeUnknown means that the host was asked and has not answered: it is gone, or the call's context has ended
	// and [ClientConfig.Grace] has passed. The call may have taken effect, or still do so. Its buffers and items are
	// no longer the caller's.
	ErrOutcomeUnknown = errors.New("queue: the outcome is unknown")
)

type wrapped struct {
	sentinel error
	text     string
}

func (w *wrapped) Error() string { return w.text }
func (w *wrapped) Unwrap() error { return w.sentinel }

func because(sentinel error, reason string) error { return &wrapped{sentinel, "queue: " + reason} }

var (
	errMalformed = because(weft.ErrProtocol, "a malformed message")
	errClosed    = because(net.ErrClosed, "closed")
	errNoDomain  = because(ErrInvalid, "the domain is nil")
	errHost      = errors.New("queue: the host has failed")

	errTooManyRoutes = because(weft.ErrOutOfRange, fmt.Sprintf("a queue can have %d routes", maxRoutes))
)

// outcomes is what a reply's first byte can stand for. The order is part of the protocol.
var outcomes = [...]error{
	nil, errHost, ErrFull, ErrEmpty, io.EOF, context.Canceled, ErrNotFound, ErrExists, ErrInvalid, ErrWriteClosed, ErrNotHeld,
	ErrDestroyed, ErrHostLost, net.ErrClosed, weft.ErrDenied, weft.ErrOutOfRange, weft.ErrProtocol, errors.ErrUnsupported,
}

// encodeOutcome gives a text only if err says more than its sentinel.
func encodeOutcome(err error) (code byte, text string) {
	for i, sentinel := range outcomes {
		if err == sentinel { //nolint:errorlint // a wrapped one is for the next loop
			return byte(i), ""
		}
	}
	for i, sentinel := range outcomes {
		if errors.Is(err, sentinel) {
			return byte(i), err.Error()
		}
	}
	return encodeOutcome(fmt.Errorf("%w: %s", errHost, err.Error()))
}

func decodeOutcome(code byte, text []byte) error {
	sentinel := errHost
	if int(code) < len(outcomes) {
		sentinel = outcomes[code]
	}
	if sentinel == nil || len(text) == 0 {
		return sentinel
	}
	return &wrapped{sentinel, strings.Map(printable, string(text))}
}

func printable(r rune) rune {
	if !unicode.IsPrint(r) {
		return unicode.ReplacementChar
	}
	return r
}
