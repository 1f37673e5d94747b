package framing

import (
	"io"
	"testing"

	. "github.com/weft/weft/internal/testenv"
	"github.com/weft/weft/internal/transport"
	"github.com/weft/weft/internal/wire"
)

// Every later build must go on speaking this.
func TestTheFramesOfLayout1(t *testing.T) {
	const frames = `
		020000 01 00000000 0700000000000000 0000000000000000 6869
		000000 02 00000000 0800000000000000 0000100000000000
		000000 ff 00000000 0000000000000000 0000000000000000`
	out := &hose{most: 1 << 10}
	l := NewLink(out)
	l.Write(wire.Header{Kind: wire.Eager, A: 7}, []byte("hi"))
	_, _ = l.Flush()
	l.Reserve(wire.Header{Kind: wire.Offer, A: 8, B: 1 << 20}, 0)
	l.Commit()
	l.Shutdown(transport.EndFrames)
	_, _ = l.Flush()
	SameBytes(t, "what is sent", out.Bytes(), frames)

	in := &hose{most: 1 << 10}
	Must(in.Buffer.Write(Unhex(frames)))
	l = NewLink(in)
	for _, want := range []struct {
		wire.Header
		payload string
	}{{wire.Header{Kind: wire.Eager, A: 7}, "6869"}, {wire.Header{Kind: wire.Offer, A: 8, B: 1 << 20}, ""}} {
		h, payload, err := l.Poll()
		NoError(t, err)
		Equal(t, "the header", h, want.Header)
		SameBytes(t, "the payload", payload, want.payload)
		l.Release()
	}
	_, _, err := l.Poll()
	ErrorIs(t, err, io.EOF)
}
