package stream_test

import (
	"errors"
	"io"
	"net"
	"runtime"
	"slices"
	"testing"

	. "github.com/weft/weft/internal/testenv"
	"github.com/weft/weft/stream"
)

// worlds returns those of the named ways that can run here, for a test that waits once for all of them.
func worlds(t *testing.T, names ...string) (all []*world) {
	for _, way := range ways {
		if slices.Contains(names, way.name) && (way.transport != "shm" || !portable()) {
			all = append(all, &world{t, way, Context(t)})
		}
	}
	if len(all) == 0 {
		t.Skipf("this is about %q", names)
	}
	return all
}

func heapKiB() int {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return int(stats.HeapAlloc >> 10)
}

// hurryTrims spares a test the seconds that the timers take. It reports whether they have all stopped.
func hurryTrims(conns []*stream.Conn) (stopped bool) {
	stopped = true
	for _, c := range conns {
		stopped = !stream.HurryTrim(c) && stopped
	}
	return stopped
}

// Each of these leaves a connection idle in another way.
var histories = []func(w *world, c, s *stream.Conn){
	func(w *world, c, _ *stream.Conn) { w.write(c, []byte("unanswered")) },
	func(w *world, c, s *stream.Conn) {
		w.write(c, []byte("read"))
		w.expect(s, []byte("read"))
		w.write(s, []byte("half read"))
		w.expect(c, []byte("half"))
		w.Cleanup(func() { w.expect(c, []byte(" read")) })
	},
	func(w *world, c, s *stream.Conn) {
		NoError(w, c.Commit(copy(Must(c.Reserve(1000)), "lent")))
		Must(s.Borrow())
		NoError(w, s.Release(1))
		w.Cleanup(func() { w.expect(s, []byte("ent")) })
	},
	func(w *world, c, s *stream.Conn) {
		w.write(c, make([]byte, 1000))
		go func() { _, _ = s.WriteTo(io.Discard) }() // until it is closed
	},
	func(w *world, c, s *stream.Conn) {
		p := stream.NewPoller[int]()
		NoError(w, p.Add(s, 0))
		w.write(c, []byte("polled"))
		Must(p.Wait(w.ctx, make([]stream.Ready[int], 1)))
		w.Cleanup(func() { w.expect(s, []byte("polled")) })
	},
}

func TestAnIdleTCPStreamKeepsNoBuffer(t *testing.T) {
	const each = 16 // so that one history which keeps 64 KiB is well over the limit
	var conns []*stream.Conn
	var run []func()
	for _, w := range worlds(t, "tcp IPv4", "tcp TLS") {
		l := w.listen(nil)
		w.fillThePool(l)
		for _, history := range slices.Repeat(histories, each) {
			c, s := w.dial(l, nil), w.own(l.AcceptConn())
			conns, run = append(conns, c, s), append(run, func() { history(w, c, s) })
		}
	}
	before := heapKiB()
	for _, history := range run {
		history()
	}
	Eventually(t, "the timers stop and the buffers are freed", func() bool { return hurryTrims(conns) && heapKiB()-before < 700 })
}

// fillThePool leaves the links' pool with all the spare buffers that it keeps.
func (w *world) fillThePool(l *stream.Listener) {
	for range 70 {
		c, s := w.dial(l, nil), w.own(l.AcceptConn())
		w.write(c, []byte{1})
		w.expect(s, []byte{1})
		defer func() { NoError(w, errors.Join(s.Abort(), c.Abort())) }()
	}
}

func TestUnreadBytesRunNoTimerAndAreFreedOnceRead(t *testing.T) {
	const pairs, length = 20, 50 << 10 // less than makes a reader ring for room
	w := worlds(t, "shm name")[0]
	l, data := w.listen(nil), Pattern(1, length)
	var writers, readers []*stream.Conn
	for range pairs {
		c, s := w.dial(l, nil), w.own(l.AcceptConn())
		w.write(c, data[:1])
		w.expect(s, data[:1])
		w.write(c, data)
		writers, readers = append(writers, c), append(readers, s)
	}
	Eventually(t, "the timers stop", func() bool { return hurryTrims(slices.Concat(writers, readers)) })
	unread := sharedKiB()
	for _, s := range readers {
		w.expect(s, data)
	}
	Eventually(t, "the pages are freed", func() bool { return hurryTrims(writers) && sharedKiB() < unread-pairs*length>>10/2 })
}

func TestWaitClosedAndShutdownSleepUntilSomethingHappens(t *testing.T) {
	onEveryTransport(t, func(w *world) {
		c, s := w.pair()
		NoError(w, s.CloseWrite())
		Equal(w, "the error at the end", readError(c), io.EOF)
		w.write(c, []byte("late"))
		waitParks, waiting := Asleep(w, c.WaitClosed)
		shutParks, shutting := Asleep(w, c.Shutdown)
		<-Briefly(w).Done() // in which polling would go round twenty times
		Equal(w, "they are seldom woken", max(waitParks.Parks(), shutParks.Parks()) < 8, true)
		w.expect(s, []byte("late"))
		if w.transport != "shm" {
			Equal(w, "the error at the other end", readError(s), io.EOF)
		}
		NoError(w, Await(w, shutting))
		ErrorIs(w, Await(w, waiting), net.ErrClosed)

		c, s = w.pair()
		_, waiting = Asleep(w, c.WaitClosed) // before the end has been read
		NoError(w, s.CloseWrite())
		Equal(w, "the error at the end", readError(c), io.EOF)
		NoError(w, s.Close())
		NoError(w, Await(w, waiting))
	})
}
