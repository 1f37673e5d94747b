package mad_test

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"net"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weft/weft/ib/mad"
	. "github.com/weft/weft/internal/testenv"
)

// A fakePort has the test for its fabric, which can be slow and say things twice, as the simulator cannot.
type fakePort struct {
	requests, replies chan packet
	closed            chan struct{}
	closing           sync.Once
}

type packet struct {
	mad.Header
	to    mad.Address
	bytes []byte
	err   error
}

func newFakePort() *fakePort {
	return &fakePort{requests: make(chan packet, 1000), replies: make(chan packet, 1000), closed: make(chan struct{})}
}

func (p *fakePort) Send(d mad.Datagram, _ time.Duration) error {
	p.requests <- packet{Header: Must(mad.ReadHeader(d.Bytes())), to: d.Address(), bytes: bytes.Clone(d.Bytes())}
	return nil
}

func (p *fakePort) Receive(pool *mad.Pool) (mad.Datagram, error) {
	select {
	case reply := <-p.replies:
		if reply.bytes == nil {
			return mad.Datagram{}, reply.err
		}
		return Must(pool.Wrap(p, reply.to, reply.bytes)), reply.err
	case <-p.closed:
		return mad.Datagram{}, net.ErrClosed
	}
}

func (p *fakePort) Close() error {
	p.closing.Do(func() { close(p.closed) })
	return nil
}

func (p *fakePort) answer(request packet, status mad.Status, data string) {
	request.Method, request.Status, request.bytes = mad.Response, status, make([]byte, mad.Size)
	request.Transaction |= 0xabcd << 32 // as ports do
	request.Put(request.bytes)
	copy(request.bytes[64:], data)
	p.replies <- request
	synctest.Wait()
}

func withClient(t *testing.T, cfg mad.ClientConfig, test func(*testing.T, *mad.Client, *fakePort)) {
	synctest.Test(t, func(t *testing.T) {
		port := newFakePort()
		cfg.Pool = mad.NewPool(2)
		c := Must(mad.NewClient(port, &cfg))
		test(t, c, port)
		NoError(t, errors.Join(c.Close(), c.Close(), cfg.Pool.Close()))
	})
}

func describe(ctx context.Context, c *mad.Client, to mad.Address) (*mad.NodeDescription, <-chan error) {
	a := new(mad.NodeDescription)
	defer synctest.Wait()
	return a, Go(func() error { return c.Get(ctx, to, a, 0) })
}

func TestTheWindowIsKeptAndRepliesMayComeInAnyOrder(t *testing.T) {
	withClient(t, mad.ClientConfig{}, func(t *testing.T, c *mad.Client, port *fakePort) {
		calls := make([]mad.Call, 20)
		for i := range calls {
			calls[i] = mad.Call{To: mad.ByLID(uint16('a' + i)), Attribute: new(mad.NodeDescription)}
		}
		done := Go(func() error { return c.Do(t.Context(), calls) })
		var open []packet
		for left := len(calls); left > 0; left-- {
			for synctest.Wait(); len(port.requests) > 0; {
				open = append(open, <-port.requests)
			}
			Equal(t, "requests in flight", len(open), min(8, left))
			last := open[len(open)-1]
			open = open[:len(open)-1]
			port.answer(last, 0, string(rune(last.to.LID)))
			port.answer(last, 0, "a duplicate")
		}
		NoError(t, <-done)
		for i, call := range calls {
			Equal(t, "the reply", call.Attribute.(*mad.NodeDescription).Text, string(rune('a'+i)))
		}
	})
}

func TestRequestsAreSentAgainForABoundedTime(t *testing.T) {
	withClient(t, mad.ClientConfig{Timeout: time.Second, Tries: 3}, func(t *testing.T, c *mad.Client, port *fakePort) {
		start := time.Now()
		_, done := describe(t.Context(), c, mad.ByLID(1))
		ErrorIs(t, <-done, mad.ErrNoReply)
		Equal(t, "the time and the tries", [2]int{int(time.Since(start).Seconds()), len(port.requests)}, [2]int{3, 3})
		tooLate := <-port.requests
		_, _ = <-port.requests, <-port.requests

		got, done := describe(t.Context(), c, mad.ByLID(1))
		first, _ := <-port.requests, <-port.requests
		port.answer(tooLate, 0, "to the earlier call")
		first.err = mad.ErrNoReply // word of a loss that has been made good
		port.replies <- first
		synctest.Wait()
		Equal(t, "further tries", len(port.requests), 0)
		first.err = nil
		port.answer(first, 0, "late")
		NoError(t, <-done)
		Equal(t, "the reply", got.Text, "late")
	})
}

func TestACallCanLimitItsTries(t *testing.T) {
	withClient(t, mad.ClientConfig{Timeout: time.Second, Tries: 3}, func(t *testing.T, c *mad.Client, port *fakePort) {
		calls := []mad.Call{{To: mad.ByLID(1), Attribute: new(mad.NodeInfo), MaxTries: 1}, {To: mad.ByLID(2), Attribute: new(mad.NodeInfo), MaxTries: 9}}
		NoError(t, c.Do(t.Context(), calls))
		ErrorSays(t, calls[0].Err, "after 1 tries")
		ErrorSays(t, calls[1].Err, "after 3 tries")
		Equal(t, "requests", len(port.requests), 4)
	})
}

func TestBusyRedirectAndRefusal(t *testing.T) {
	withClient(t, mad.ClientConfig{Tries: 4}, func(t *testing.T, c *mad.Client, port *fakePort) {
		counters := &mad.PortCounters{Port: 3}
		done := Go(func() error { return c.Get(t.Context(), mad.ByLID(5), counters, 0) })
		port.answer(<-port.requests, 1, "")
		Equal(t, "requests before a pause", len(port.requests), 0)
		info := make([]byte, 40)
		info[25], info[29], info[35], info[39] = 2<<4, 9, 77, 1
		redirection := <-port.requests
		redirection.Attribute = 1
		port.answer(redirection, 2, string(info))
		again := <-port.requests
		Equal(t, "the new address", again.to, mad.Address{LID: 9, QP: 77, QKey: 1, ServiceLevel: 2})
		port.answer(again, 0, "\x00\x03\x00\x00\xff\xff\x07")
		NoError(t, <-done)
		Equal(t, "the counters", [2]mad.Count{counters.SymbolErrors, counters.LinkErrorRecoveries}, [2]mad.Count{{Value: 65535, Saturated: true}, {Value: 7}})

		_, done = describe(t.Context(), c, mad.ByLID(5))
		port.answer(<-port.requests, 0x0c, "")
		ErrorIs(t, <-done, mad.Status(0x0c))
		_, done = describe(t.Context(), c, mad.ByLID(5))
		for range 4 {
			port.answer(<-port.requests, 1, "")
		}
		ErrorSays(t, <-done, "busy", "4 tries")
	})
}

func TestWhichStatusesMeanUnsupported(t *testing.T) {
	for status, want := range map[mad.Status]bool{0x04: true, 0x08: true, 0x0c: true, 0x010c: true, 0x1c: false, 0x0d: false, 0x0100: false} {
		Equal(t, status.Error(), errors.Is(status, errors.ErrUnsupported), want)
		Equal(t, "it is another error", errors.Is(status, mad.ErrNoReply), false)
	}
}

func TestServeIsGivenRequestsAndNoReplies(t *testing.T) {
	served := make(chan packet, 10)
	serve := func(d mad.Datagram) { served <- packet{Header: Must(mad.ReadHeader(d.Bytes())), to: d.Address()} }
	withClient(t, mad.ClientConfig{Serve: serve}, func(t *testing.T, c *mad.Client, port *fakePort) {
		got, done := describe(t.Context(), c, mad.ByLID(1))
		own := <-port.requests
		port.replies <- packet{to: mad.ByLID(7), bytes: own.bytes} // the fabric's, although it looks the same
		port.replies <- packet{bytes: own.bytes, err: mad.ErrNoReply}
		port.answer(own, 0, "the reply")
		port.answer(own, 0, "a duplicate")
		NoError(t, <-done)
		Equal(t, "the reply", got.Text, "the reply")
		Equal(t, "requests served", len(served), 1)
		request := <-served
		Equal(t, "its header", request.Header, own.Header)
		Equal(t, "its sender", request.to, mad.ByLID(7))
	})
}

func TestADirectedRouteAndItsKey(t *testing.T) {
	withClient(t, mad.ClientConfig{MKey: 0x1122}, func(t *testing.T, c *mad.Client, port *fakePort) {
		route := mad.Route{}.Then(1).Then(200)
		_, done := describe(t.Context(), c, mad.ByRoute(route))
		request := <-port.requests
		Equal(t, "the class", request.Class, mad.DirectedRoute)
		Equal(t, "the key", binary.BigEndian.Uint64(request.bytes[24:]), 0x1122)
		Equal(t, "the hops", [3]byte{request.bytes[7], request.bytes[129], request.bytes[130]}, [3]byte{2, 1, 200})
		port.answer(request, 0, "")
		NoError(t, <-done)

		ErrorSays(t, c.Get(t.Context(), mad.ByRoute(route), new(mad.PortCounters), 0), "only subnet management")
		for range mad.MaxHops - 1 {
			route = route.Then(1)
		}
		ErrorSays(t, c.Get(t.Context(), mad.ByRoute(route), new(mad.NodeInfo), 0), "63 hops")
	})
}

func TestEveryWayThatACallIsEnded(t *testing.T) {
	gone := errors.New("the device is gone")
	for want, end := range map[error]func(*mad.Client, *fakePort, context.CancelFunc){
		context.Canceled: func(_ *mad.Client, _ *fakePort, cancel context.CancelFunc) { cancel() },
		net.ErrClosed:    func(c *mad.Client, _ *fakePort, _ context.CancelFunc) { _ = c.Close() },
		gone:             func(_ *mad.Client, p *fakePort, _ context.CancelFunc) { p.replies <- packet{err: gone} },
	} {
		withClient(t, mad.ClientConfig{Window: 1}, func(t *testing.T, c *mad.Client, port *fakePort) {
			ctx, cancel := context.WithCancel(t.Context())
			defer cancel()
			_, inFlight := describe(ctx, c, mad.ByLID(1))
			_, waiting := describe(ctx, c, mad.ByLID(2))
			end(c, port, cancel)
			for _, err := range []error{<-inFlight, <-waiting, c.Get(ctx, mad.ByLID(3), new(mad.NodeInfo), 0)} {
				ErrorIs(t, err, want)
			}
		})
	}
}

// FuzzReplies has a fabric answer each kind of request with anything.
func FuzzReplies(f *testing.F) {
	f.Add([]byte{0, 0, 1, 2, 3}, uint8(255))
	f.Add(bytes.Repeat([]byte{0xff}, 256), uint8(30))
	f.Add(append([]byte{0, 2}, Pattern(1, 200)...), uint8(100))
	f.Fuzz(func(t *testing.T, noise []byte, length uint8) {
		withClient(t, mad.ClientConfig{Tries: 1, Window: 16}, func(t *testing.T, c *mad.Client, port *fakePort) {
			var calls []mad.Call
			for _, a := range []mad.Attribute{
				new(mad.NodeDescription), new(mad.NodeInfo), new(mad.SwitchInfo), new(mad.PortInfo), new(mad.MellanoxPortInfo),
				new(mad.ForwardingBlock), new(mad.SMInfo), new(mad.PerformanceInfo), new(mad.PortCounters), new(mad.ExtendedCounters),
			} {
				calls = append(calls, mad.Call{To: mad.ByLID(1), Attribute: a})
			}
			done := Go(func() error { return c.Do(t.Context(), calls) })
			for range calls {
				reply := <-port.requests
				reply.bytes[3] = byte(mad.Response)
				copy(reply.bytes[mad.HeaderSize:], noise[copy(reply.bytes[4:6], noise):])
				port.replies <- packet{bytes: append([]byte{}, noise...)}
				port.replies <- packet{bytes: reply.bytes[:int(length)+1]}
			}
			NoError(t, <-done)
			Equal(t, "the description has at most 64 bytes", len(calls[0].Attribute.(*mad.NodeDescription).Text) <= 64, true)
		})
	})
}

func TestASetOfWhatIsOnlyReadIsNotSent(t *testing.T) {
	withClient(t, mad.ClientConfig{}, func(t *testing.T, c *mad.Client, port *fakePort) {
		calls := []mad.Call{{Method: mad.Set, Attribute: &mad.PortInfo{LID: 7}}}
		NoError(t, c.Do(t.Context(), calls))
		ErrorIs(t, calls[0].Err, errors.ErrUnsupported)
		Equal(t, "requests", len(port.requests), 0)
	})
}
