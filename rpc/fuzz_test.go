package rpc

import (
	"bytes"
	"errors"
	"math"
	"reflect"
	"testing"
	"time"

	"github.com/weft/weft"
	"github.com/weft/weft/internal/testenv"
)

func FuzzHello(f *testing.F) {
	f.Add(kindHello.tag(0), hello{64 << 20, 4096}.encode())
	f.Add(kindHello.tag(0), append(hello{-1, -1}.encode(), "more"...))
	f.Add(kindHello.tag(1), hello{0, 0}.encode())
	f.Fuzz(func(t *testing.T, tag uint64, buf []byte) {
		h, err := parseHello(tag, buf)
		if err != nil {
			testenv.ErrorIs(t, err, weft.ErrProtocol)
			return
		}
		if tag != kindHello.tag(0) || h.maxMessage < 0 || h.maxCalls <= 0 {
			t.Fatalf("%+v is accepted with the tag %d", h, tag)
		}
		again, err := parseHello(tag, h.encode())
		testenv.NoError(t, err)
		testenv.Equal(t, "the hello, written and read again", again, h)
	})
}

func FuzzHead(f *testing.F) {
	m := Message{[]byte("header"), []byte("body")}
	for _, layout := range []flags{0, flagLast, flagStream | flagHeaderApart, flagBodyApart, flagBodyApart | flagPieces, flagsApart} {
		f.Add(encodeHead(layout, time.Second, "method", &m), uint64(100))
	}
	f.Add(appendEnd(nil, nil), uint64(0))
	f.Add(appendEnd(nil, errorf(NotFound, tooLarge, "text")), uint64(0))
	huge := testenv.Unhex("ffffffffffffffff7f")
	f.Add(bytes.Join([][]byte{{byte(flagsApart)}, huge, {0}, huge, huge}, nil), uint64(math.MaxUint64))
	f.Fuzz(func(t *testing.T, buf []byte, limit uint64) {
		var h head
		if err := h.parse(buf, clampInt(limit)); err != nil {
			testenv.ErrorIs(t, err, weft.ErrProtocol)
			return
		}
		checkParsedHead(t, &h, clampInt(limit))
		if h.flags&flagEnd != 0 {
			checkParsedEnd(t, h.failure())
		} else if h.apart() <= 2*maxPieces {
			checkHeadAgain(t, &h)
		}
	})
}

func encodeHead(f flags, timeout time.Duration, method string, m *Message) []byte {
	buf, rest := appendInline(appendPrefix(nil, f, timeout, method, m), f, m)
	return append(buf, rest...)
}

// checkParsedHead checks what the receiving code relies on.
func checkParsedHead(t *testing.T, h *head, limit int) {
	if h.flags&flagEnd != 0 {
		limit = maxErrorText
	}
	switch {
	case h.timeout < 0 || min(h.headerLen, h.bodyLen) < 0 || h.apart() < 0:
	case len(h.method) > MaxMethod || max(h.headerLen, h.bodyLen) > limit:
	case len(h.Header) != h.headerLen && (h.flags&flagHeaderApart == 0 || len(h.Header) > 0):
	case len(h.Body) != h.bodyLen && (h.flags&flagBodyApart == 0 || len(h.Body) > 0):
	case cap(h.Header) > len(h.Header) || cap(h.Body) > len(h.Body): // a handler may append to them
	case h.flags&flagPieces != 0 && h.bodyLen > maxPieces:
	default:
		return
	}
	t.Fatalf("%+v is accepted under a limit of %d", *h, limit)
}

func checkHeadAgain(t *testing.T, h *head) {
	m := Message{make([]byte, h.headerLen), make([]byte, h.bodyLen)}
	copy(m.Header, h.Header)
	copy(m.Body, h.Body)
	var again head
	testenv.NoError(t, again.parse(encodeHead(h.flags, h.timeout, string(h.method), &m), math.MaxInt))
	if !reflect.DeepEqual(&again, h) {
		t.Fatalf("%+v is written and read again as %+v", *h, again)
	}
}

func checkParsedEnd(t *testing.T, failure *Error) {
	if failure == nil || errors.Is(failure, weft.ErrProtocol) {
		return
	}
	testenv.Harmless(t, failure.Error())
	var again head
	testenv.NoError(t, again.parse(appendEnd(nil, failure), 0))
	testenv.Equal(t, "the failure, written and read again", *again.failure(), *failure)
}
