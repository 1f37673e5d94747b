package stream_test

import (
	"runtime"
	"strings"
	"testing"

	"github.com/weft/weft"
	"github.com/weft/weft/internal/connect"
	. "github.com/weft/weft/internal/testenv"
	"github.com/weft/weft/internal/transport"
	"github.com/weft/weft/internal/wire"
	"github.com/weft/weft/stream"
)

// bare returns a link on which the test writes each frame itself, and the stream at its other end.
func (w *world) bare() (transport.Link, *stream.Conn) {
	l := w.listen(nil)
	cfg := Must(connect.NewConfig(&w.config(nil).Config))
	link := Must(connect.Dial(w.ctx, cfg, l.Addr().String(), wire.Hello{Flags: wire.Stream})).Link
	w.Cleanup(func() { NoError(w, link.Close()) })
	return link, w.own(l.AcceptConn())
}

func (w *world) awaitSleeper() {
	Eventually(w, "the reader sleeps", func() bool {
		stacks := make([]byte, 1<<20)
		return strings.Contains(string(stacks[:runtime.Stack(stacks, true)]), "stream.(*Conn).park")
	})
}

func TestALateRingDoesNotUseUpASleepersRequest(t *testing.T) {
	onEveryTransport(t, func(w *world) {
		if w.transport != "shm" {
			w.Skip("this is about shared memory")
		}
		link, c := w.bare()
		link.Write(wire.Header{Kind: wire.Data}, []byte{1}) // so short a one is not flushed
		NoError(w, readError(c))
		reading := Go(func() error { return readError(c) })
		w.awaitSleeper()
		_, _ = link.Flush()
		<-Briefly(w).Done() // a chance to get it wrong
		link.Write(wire.Header{Kind: wire.Data}, []byte{2})
		_, _ = link.Flush()
		NoError(w, Await(w, reading))
	})
}

func TestAFrameOfAnotherKindEndsTheStream(t *testing.T) {
	onEveryTransport(t, func(w *world) {
		link, c := w.bare()
		link.Write(wire.Header{Kind: wire.Offer}, []byte{1})
		_, _ = link.Flush()
		ErrorIs(w, readError(c), weft.ErrProtocol)
		ErrorIs(w, readError(c), weft.ErrPeerLost)
	})
}

func TestRequestsAndAnswersReuseTheSamePages(t *testing.T) {
	onEveryTransport(t, func(w *world) {
		if w.transport != "shm" {
			w.Skip("this is about shared memory")
		}
		c, s := w.pair()
		for i := range uint64(200) {
			data := Pattern(i, 10_000+int(i))
			w.write(c, data)
			w.expect(s, data)
			w.write(s, data)
			w.expect(c, data)
		}
		Equal(w, "little shared memory is in use", sharedKiB() < 1<<9, true)
	})
}
