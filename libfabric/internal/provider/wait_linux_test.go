package provider

import (
	"io"
	"testing"

	"golang.org/x/sys/unix"

	. "github.com/weft/weft/internal/testenv"
	"github.com/weft/weft/libfabric/internal/fi"
)

func (n *node) awaitSleepers(count int) {
	n.t.Helper()
	n.eventually("the calls sleep", func() bool { return len(n.d.waiters) == count })
}

func TestEveryBlockedReadGetsAnEntry(t *testing.T) {
	a, b := connectedPair(t, Config{})
	var results [4]<-chan error
	for i := range results {
		b.post(0, 1, 1)
		results[i] = Go(func() error {
			_, err := Wait(b.cq, 1, -1, new(lastEntry))
			return err
		})
	}
	b.awaitSleepers(len(results))
	for range results {
		a.inject(0, 1, "")
	}
	for _, result := range results {
		NoError(t, Await(t, result))
	}
}

func TestDescriptorIsReadableWithAnEntry(t *testing.T) {
	a, b := connectedPair(t, Config{})
	fds := []unix.PollFd{{Fd: int32(Must(b.cq.Descriptor())), Events: unix.POLLIN}}
	readable := func() bool {
		n, _ := unix.Poll(fds, 0)
		return n == 1
	}
	for range 3 {
		b.post(0, 1, 1)
		NoError(t, b.cq.TryWait())
		Equal(t, "readable", readable(), false)
		a.inject(0, 1, "wake")
		Eventually(t, "the descriptor is readable", readable)
		ErrorIs(t, b.cq.TryWait(), fi.EAGAIN)
		b.expectMessage(1, "wake")
	}
}

func TestSendCompletionsDoNotStarveAReceive(t *testing.T) {
	for how, read := range map[string]func(*CQ, *lastEntry) (int, error){
		"Read": func(q *CQ, sink *lastEntry) (int, error) { return Read(q, 1, sink) },
		"Wait": func(q *CQ, sink *lastEntry) (int, error) { return Wait(q, 1, Patience, sink) },
	} {
		a, b := connectedPair(t, Config{})
		a.deferred.add(taggedReceive(0, 1, 1))
		b.inject(0, 1, "stop")
		Eventually(t, "the message arrives", func() bool { return a.e.weft.Stats().MessagesReceived == 1 })
		var sink lastEntry
		for sends := 0; sends < 100 && sink.Context != 1; sends++ {
			NoError(t, a.e.Send(&Request{Kind: fi.Tagged | fi.Send}))
			Must(read(a.cq, &sink))
		}
		Equal(t, "the last context from "+how, sink.Context, 1)
	}
}

func TestSignalEndsEveryWait(t *testing.T) {
	n := newNode(t, Config{})
	wait := func() error {
		_, err := Wait(n.cq, 1, -1, new(lastEntry))
		return err
	}
	first, second := Go(wait), Go(wait)
	n.awaitSleepers(2)
	NoError(t, n.cq.Signal())
	ErrorIs(t, Await(t, first), fi.EAGAIN)
	ErrorIs(t, Await(t, second), fi.EAGAIN)
}

func TestCountedReceivesAreNotDeferred(t *testing.T) {
	n := newNode(t, Config{})
	for direction, want := range map[uint64]uint64{fi.Send: messages, fi.Recv: 0} {
		e, q, c := Must(n.d.OpenEndpoint(EndpointInfo{})), n.d.OpenCQ(false), n.d.OpenCounter(false)
		NoError(t, e.BindAV(n.av))
		NoError(t, e.BindCQ(q, fi.Recv))
		NoError(t, e.BindCounter(c, direction))
		NoError(t, e.Enable())
		got := e.MayDefer()
		for _, object := range []io.Closer{e, q, c} {
			NoError(t, object.Close())
		}
		Equal(t, "classes that may be deferred", got, want)
	}
}
