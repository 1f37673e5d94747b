package weft_test

import (
	"context"
	"errors"
	"fmt"
	"testing"

	"github.com/weft/weft"
	. "github.com/weft/weft/internal/testenv"
)

// A crowd is two endpoints of one domain, with many operations, waiters and handles that have nothing to do with each other.
type crowd struct {
	d              *weft.Domain
	client, server *weft.Endpoint
	peer           *weft.Peer
	idle           *weft.Counter
	vector         *weft.AddressVector
	set            *weft.PollSet
	key            []byte
	remote         *weft.Remote
}

const (
	crowdTag = 1 << 40
	lowBits  = 0xff
)

func newCrowd(b *testing.B, n int) *crowd {
	c := &crowd{d: Must(weft.Open(nil))}
	b.Cleanup(func() { _ = c.d.Close() })
	c.client, c.server, c.idle, c.set = Must(c.d.NewEndpoint(nil)), Must(c.d.NewEndpoint(nil)), c.d.NewCounter(), c.d.NewPollSet()
	c.peer = Must(c.client.Dial(forever, Must(c.server.Listen("shm://")).Addr().String()))
	c.key, c.vector = Must(c.d.Register(make([]byte, 8), readWrite)).Key(), c.client.NewAddressVector()
	c.remote = Must(c.peer.Attach(forever, c.key))
	long, sent := make([]byte, weft.EagerSize+1), weft.Notify{Counter: c.d.NewCounter()}
	for i := range uint64(n) {
		tag := crowdTag + 4*i<<8
		NoError(b, errors.Join(
			c.server.PostRecv(weft.Match{Tag: tag, Ignore: lowBits}, nil, weft.Notify{Counter: c.idle}),
			c.peer.Send(forever, tag+1<<8, nil), c.peer.PostSend(tag+2<<8, long, sent), c.set.Add(c.d.NewCounter(), i)))
		go func() { _, _ = c.server.Recv(forever, weft.Match{Tag: tag + 3<<8}, nil) }()
		go func() { _ = c.idle.Wait(forever, 1<<60+i) }()
		Must(c.peer.Attach(forever, Must(c.d.Register(long, readWrite)).Key()))
		Must(c.vector.Insert("shm://nobody", "shm://nobody"))
	}
	for i := range n {
		NoError(b, c.vector.Remove(2*i+1))
	}
	return c
}

var callsInACrowd = []struct {
	name string
	call func(c *crowd, buf []byte) error
}{
	{"a message by its tag", func(c *crowd, _ []byte) error {
		return errors.Join(c.peer.Send(forever, 7, nil), errorOf(c.server.Recv(forever, weft.Match{Tag: 7}, nil)))
	}},
	{"a message by a mask", func(c *crowd, _ []byte) error {
		return errors.Join(c.peer.Send(forever, 7, nil), errorOf(c.server.Recv(forever, weft.Match{Ignore: lowBits}, nil)))
	}},
	{"a large message, counted", func(c *crowd, buf []byte) error {
		return errors.Join(c.peer.PostSend(7, buf, weft.Notify{Counter: c.idle}), errorOf(c.server.Recv(forever, weft.Match{Tag: 7}, buf)))
	}},
	{"Probe", func(c *crowd, _ []byte) error {
		c.server.Probe(weft.Match{Ignore: lowBits})
		return nil
	}},
	{"Cancel", func(c *crowd, _ []byte) error {
		n := weft.Notify{Counter: c.d.NewCounter()}
		defer c.server.Cancel(n)
		return c.server.PostRecv(weft.Match{Tag: 7}, nil, n)
	}},
	{"Cancel of a matched receive", func(c *crowd, buf []byte) error {
		n := weft.Notify{Counter: c.d.NewCounter()}
		defer c.server.Cancel(n)
		return c.server.PostRecv(weft.Match{Tag: crowdTag + 2<<8}, buf, n)
	}},
	{"Close of a CQ and a counter", func(c *crowd, _ []byte) error {
		n := weft.Notify{CQ: Must(c.d.NewCQ(2)), Counter: c.d.NewCounter()}
		return errors.Join(c.server.PostRecv(weft.Match{Tag: 7}, nil, n), n.Counter.Close(), n.CQ.Close())
	}},
	{"PollSet", func(c *crowd, _ []byte) error {
		counter := c.d.NewCounter()
		defer c.set.Remove(counter)
		c.set.Poll(make([]uint64, 1))
		return c.set.Add(counter, 0)
	}},
	{"PostPut and Flush", func(c *crowd, buf []byte) error {
		return errors.Join(c.remote.PostPut(0, buf[:8], weft.Notify{Counter: c.idle}), c.peer.Flush(forever))
	}},
	{"Attach and Close", func(c *crowd, _ []byte) error { return Must(c.peer.Attach(forever, c.key)).Close() }},
	{"Register and Close", func(c *crowd, buf []byte) error { return Must(c.d.Register(buf, readWrite)).Close() }},
	{"Insert and Remove", func(c *crowd, _ []byte) error { return c.vector.Remove(Must(c.vector.Insert("shm://nobody"))[0]) }},
}

func errorOf[T any](_ T, err error) error { return err }

// BenchmarkBeside shows that no call costs more for what does not concern it.
func BenchmarkBeside(b *testing.B) {
	for _, n := range []int{1000, 10_000} {
		b.Run(fmt.Sprint(n), func(b *testing.B) {
			c, buf := newCrowd(b, n), make([]byte, weft.EagerSize+1)
			for _, call := range callsInACrowd {
				b.Run(call.name, func(b *testing.B) {
					for b.Loop() {
						NoError(b, call.call(c, buf))
					}
				})
			}
		})
	}
}

// BenchmarkBesideStalledOperations has operations on the memory of a stopped peer: posted, blocking, and in Flush.
func BenchmarkBesideStalledOperations(b *testing.B) {
	for _, n := range []int{1000, 10_000} {
		b.Run(fmt.Sprint(n), func(b *testing.B) {
			owner, d := Start(b, "expose"), Must(weft.Open(&weft.Config{Linger: 1}))
			defer func() { _ = d.Close() }()
			e := Must(d.NewEndpoint(nil))
			p := Must(e.Dial(forever, owner.Line()))
			key, buf := Unhex(owner.Line()), make([]byte, 8)
			r, stalled := Must(p.Attach(forever, key)), weft.Notify{Counter: d.NewCounter()}
			owner.Stop()
			for range n {
				NoError(b, r.PostPut(0, buf, stalled))
				Asleep(b, func(ctx context.Context) error { return r.Put(ctx, 0, buf) })
				Asleep(b, p.Flush)
			}
			for b.Loop() {
				own := weft.Notify{Counter: d.NewCounter()}
				NoError(b, r.PostPut(0, buf, own))
				e.Cancel(own)
				own.Counter.Count()
			}
		})
	}
}

func expose([]string) {
	d := Must(weft.Open(nil))
	Say(Must(Must(d.NewEndpoint(nil)).Listen("shm://")).Addr().String())
	Say(fmt.Sprintf("%x", Must(d.Register(make([]byte, 8), readWrite)).Key()))
	Hear()
}
