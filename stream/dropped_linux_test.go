package stream_test

import (
	"bytes"
	"errors"
	"os"
	"runtime"
	"testing"
	"time"

	"github.com/weft/weft"
	. "github.com/weft/weft/internal/testenv"
	"github.com/weft/weft/stream"
)

func descriptors() int { return len(Must(os.ReadDir("/proc/self/fd"))) }

// collectUntil runs the garbage collector until the call has returned.
func collectUntil(tb testing.TB, call func() error) error {
	tb.Helper()
	result := Go(call)
	Eventually(tb, "the garbage collector ends the call", func() bool {
		runtime.GC()
		return len(result) > 0
	})
	return <-result
}

// loosePair is pair with a client that the test does not keep.
func (w *world) loosePair(l *stream.Listener) (client, server *stream.Conn) {
	return Must(stream.Dial(w.ctx, l.Addr().String(), w.config(nil))), w.own(l.AcceptConn())
}

func TestADroppedConnIsAborted(t *testing.T) {
	onEveryTransport(t, func(w *world) {
		l, p := w.listen(nil), stream.NewPoller[*stream.Conn]()
		kept, _ := w.pair()
		files, mappings := descriptors(), mappedLinks()
		c, s := w.loosePair(l)
		w.write(s, []byte("lent"))
		w.write(c, Pattern(1, 5000))
		Must(c.Borrow())
		NoError(w, errors.Join(c.Release(1), c.SetDeadline(time.Now().Add(time.Hour))))
		NoError(w, errors.Join(p.Add(c, c), p.Add(kept, nil))) // the Poller is dropped too, but not all that is in it

		w.expect(s, Pattern(1, 5000))
		ErrorIs(w, collectUntil(w, func() error { return readError(s) }), weft.ErrPeerLost)
		NoError(w, s.Close())
		Eventually(w, "its descriptor and its mapping are freed", func() bool { return descriptors() <= files && mappedLinks() <= mappings })
	})
}

// awaitCleanups returns once the garbage collector has aborted a Conn that is dropped now.
func (w *world) awaitCleanups(l *stream.Listener) {
	_, s := w.loosePair(l)
	ErrorIs(w, collectUntil(w, func() error { return readError(s) }), weft.ErrPeerLost)
}

func TestAConnInACallOrAPollerIsNotDropped(t *testing.T) {
	onEveryTransport(t, func(w *world) {
		l, p := w.listen(nil), stream.NewPoller[int]()
		polled, toPolled := w.loosePair(l)
		NoError(w, p.Add(polled, 0))
		read, toRead := w.loosePair(l)
		reading := Go(func() error { return readError(read) })
		w.awaitCleanups(l)

		w.write(toRead, []byte{1})
		NoError(w, Await(w, reading))
		w.write(toPolled, []byte("still"))
		out := make([]stream.Ready[int], 1)
		Must(p.Wait(w.ctx, out))
		w.expect(out[0].Conn, []byte("still"))
		NoError(w, out[0].Conn.Close())
	})
}

func TestADroppedListenerIsClosed(t *testing.T) {
	onEveryTransport(t, func(w *world) {
		l := Must(stream.Listen(w.address(w.T), w.config(nil)))
		addr, c := l.Addr().String(), w.dial(l, nil)
		runtime.KeepAlive(l)
		ErrorIs(w, collectUntil(w, func() error { return readError(c) }), weft.ErrPeerLost)
		ErrorSays(w, errorOf(stream.Dial(w.ctx, addr, w.config(nil))), "nobody listens")
	})
}

// It is a process of its own that drops the Conn, since the mapping then stays.
func TestALoanOutlivesItsDroppedConn(t *testing.T) {
	onEveryTransport(t, func(w *world) {
		p, s := w.spawn("keep only the loans")
		w.write(s, Pattern(1, 5000))
		ErrorIs(w, readError(s), weft.ErrPeerLost)
		Eventually(w, "the timer stops", func() bool { return !stream.HurryTrim(s) })
		NoError(w, s.Close())
		p.Tell("it is dropped")
		p.Expect("the loans are whole")
	})
}

func keepOnlyTheLoans(c *stream.Conn) {
	borrowed, reserved := Must(c.Borrow()), Must(c.Reserve(5000))
	copy(reserved, Pattern(2, 5000))
	for told := Go(func() error { Hear(); return nil }); len(told) == 0; {
		runtime.GC()
	}
	if bytes.HasPrefix(Pattern(1, 5000), borrowed) && bytes.Equal(reserved, Pattern(2, 5000)) {
		Say("the loans are whole")
	}
}
