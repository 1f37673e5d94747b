//go:build linux && !portable

package msg_test

import (
	"errors"
	"fmt"
	"net"
	"runtime"
	"slices"
	"sync"
	"testing"

	"github.com/weft/weft/internal/enginetest"
	"github.com/weft/weft/internal/errs"
	. "github.com/weft/weft/internal/testenv"
	"github.com/weft/weft/internal/wire"
)

const callers = 48

func newSocketFixture(t *testing.T) *fixture {
	f := &fixture{Rig: enginetest.New(t)}
	f.Sockets = true
	f.receiver = f.NewEndpoint(enginetest.Config{})
	f.out, f.in = f.addSender(4 * callers)
	return f
}

func hasFlushed(p *enginetest.Peer, tag uint64) bool {
	return slices.ContainsFunc(p.Link.Sent(), func(f enginetest.Frame) bool { return f.Kind == wire.Eager && f.A == tag })
}

// answerAtOnce has goroutines wait for a message each, and answer it with a blocking Send. The messages arrive together.
// Each goroutine then calls sent with the outcome.
func answerAtOnce(t *testing.T, f *fixture, sent func(tag uint64, err error) error) {
	var running sync.WaitGroup
	failures := make([]error, callers)
	for tag := range uint64(callers) {
		running.Go(func() {
			if _, failures[tag] = f.receiver.Recv(Context(t), enginetest.Match{Tag: tag}, nil); failures[tag] == nil {
				failures[tag] = sent(tag, f.in.Send(Context(t), tag, one))
			}
		})
		NoError(t, f.out.Send(Context(t), tag, nil))
	}
	f.out.Link.Deliver(all)
	running.Wait()
	NoError(t, errors.Join(failures...))
}

func TestASendOnASocketReturnsOnlyAfterItsFlush(t *testing.T) {
	for range 50 {
		f := newSocketFixture(t)
		answerAtOnce(t, f, func(tag uint64, err error) error {
			if err == nil && !hasFlushed(f.in, tag) {
				return fmt.Errorf("the send of tag %d has returned before its flush", tag)
			}
			return err
		})
		Equal(t, "messages counted", f.in.Stats().MessagesSent, callers)
		Equal(t, "bytes counted", f.in.Stats().BytesSent, uint64(callers*len(one)))
	}
}

// A leader waits for the others only so long, and so a busy machine can spoil any one try.
func TestConcurrentSendsOnASocketShareFlushes(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	Eventually(t, "a flush has had four messages on average", func() bool {
		f := newSocketFixture(t)
		before := f.in.Link.Flushes()
		answerAtOnce(t, f, func(_ uint64, err error) error { return err })
		return f.in.Link.Flushes()-before <= callers/4
	})
}

func TestEverySendOfABatchEndsWhenThePeerDies(t *testing.T) {
	for crashAfter := range uint64(callers) {
		f := newSocketFixture(t)
		answerAtOnce(t, f, func(tag uint64, err error) error {
			if tag == crashAfter {
				f.in.Link.Crash()
			}
			switch {
			case err == nil && !hasFlushed(f.in, tag):
				return fmt.Errorf("the send of tag %d has succeeded without a flush", tag)
			case errors.Is(err, errs.ErrPeerLost):
				return nil
			}
			return err
		})
	}
}

func TestHeldRepliesLeaveWithoutAnotherCall(t *testing.T) {
	f := newSocketFixture(t)
	for tag := range uint64(3) {
		NoError(t, f.out.Send(Context(t), tag, nil))
	}
	f.out.Link.DeliverSilently(all)
	f.in.StartSend(posted, 7, one)
	Eventually(t, "the reply is flushed", func() bool { return hasFlushed(f.in, 7) })
}

func TestAPostToAFullSocketEndsThoughItsCounterIsClosedMeanwhile(t *testing.T) {
	f := newSocketFixture(t)
	f.Exchange() // so that the post makes the first flush
	counter := f.out.Endpoint.Domain.NewCounter()
	f.out.Link.OnFlush(func() (room bool) {
		counter.Close()
		return false
	})
	NoError(t, f.out.PostSend(7, one, enginetest.Notify{Counter: counter}))
	ErrorIs(t, counter.Wait(Context(t), 2), net.ErrClosed)

	f.out.Link.OnFlush(nil)
	Eventually(t, "the message has left all the same", func() bool { return hasFlushed(f.out, 7) })
}
