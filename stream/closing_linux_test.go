package stream_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"math/rand/v2"
	"net"
	"runtime"
	"slices"
	"syscall"
	"testing"

	"github.com/weft/weft"
	. "github.com/weft/weft/internal/testenv"
	"github.com/weft/weft/stream"
)

var errWrongBytes = errors.New("wrong bytes")

// A checker is a writer that compares what it gets, and closes reached once it has had so much.
type checker struct {
	want         []byte
	got, trigger int
	reached      chan struct{}
}

func (k *checker) Write(p []byte) (int, error) {
	if k.got <= k.trigger && k.got+len(p) > k.trigger {
		close(k.reached)
		runtime.Gosched() // so that the close often comes while p is on loan
	}
	if !bytes.HasPrefix(k.want[k.got:], p) {
		return 0, errWrongBytes
	}
	k.got += len(p)
	return len(p), nil
}

// The senders write some of data, and return how much.
var senders = map[string]func(c *stream.Conn, data []byte) (int, error){
	"Write": (*stream.Conn).Write,
	"Reserve": func(c *stream.Conn, data []byte) (int, error) {
		place, err := c.Reserve(min(len(data), stream.MaxReserve))
		if err != nil {
			return 0, err
		}
		runtime.Gosched()
		if err := c.Commit(copy(place, data)); err != nil {
			return 0, err
		}
		return len(place), nil
	},
	"ReadFrom": func(c *stream.Conn, data []byte) (int, error) {
		n, err := c.ReadFrom(bytes.NewReader(data))
		return int(n), err
	},
}

// The receivers give w all that comes, until io.EOF. Ctx ends once the close has returned.
var receivers = map[string]func(ctx context.Context, c *stream.Conn, w io.Writer) error{
	"Read": func(_ context.Context, c *stream.Conn, w io.Writer) error {
		return errorOf(io.Copy(w, struct{ io.Reader }{c}))
	},
	"Borrow": func(_ context.Context, c *stream.Conn, w io.Writer) error {
		for {
			lent, err := c.Borrow()
			if errors.Is(err, io.EOF) {
				return nil
			} else if err != nil {
				return err
			}
			n, err := w.Write(lent[:min(len(lent), 10_000)])
			if err = errors.Join(err, c.Release(n)); err != nil {
				return err
			}
		}
	},
	"WriteTo": func(_ context.Context, c *stream.Conn, w io.Writer) error { return errorOf(c.WriteTo(w)) },
	"Poller": func(ctx context.Context, c *stream.Conn, w io.Writer) error {
		p := stream.NewPoller[int]()
		if err := p.Add(c, 0); err != nil {
			return err
		}
		return errorOf(io.Copy(w, polledReader{ctx, p, c}))
	},
}

type polledReader struct {
	ctx    context.Context
	poller *stream.Poller[int]
	conn   *stream.Conn
}

func (r polledReader) Read(p []byte) (int, error) {
	if _, err := r.poller.Wait(r.ctx, make([]stream.Ready[int], 1)); err != nil && !errors.Is(err, context.Canceled) {
		return 0, err
	}
	return r.conn.Read(p)
}

var closers = map[string]func(*stream.Conn) error{
	"Close": (*stream.Conn).Close, "Abort": (*stream.Conn).Abort,
	"CloseRead": (*stream.Conn).CloseRead, "CloseWrite": (*stream.Conn).CloseWrite,
	"Shutdown": func(c *stream.Conn) error { return c.Shutdown(context.Background()) },
}

// A race is a transfer during which one of its ends is closed.
type race struct {
	sender, receiver, closer string
	atReceiver               bool
}

func races() (all []race) {
	for _, sender := range slices.Sorted(maps.Keys(senders)) {
		for _, receiver := range slices.Sorted(maps.Keys(receivers)) {
			for _, closer := range slices.Sorted(maps.Keys(closers)) {
				all = append(all, race{sender, receiver, closer, false}, race{sender, receiver, closer, true})
			}
		}
	}
	return all
}

func (r race) send(c *stream.Conn, data []byte, random *rand.Rand) (sent int, err error) {
	for sizes := []int{1, 500, 5000, 20_000, 100_000}; sent < len(data) && err == nil; {
		var n int
		n, err = senders[r.sender](c, data[sent:min(sent+sizes[random.IntN(len(sizes))], len(data))])
		sent += n
	}
	if err == nil {
		err = c.CloseWrite()
	}
	return sent, err
}

func (r race) run(w *world, l *stream.Listener, cfg *stream.Config, data []byte, random *rand.Rand) {
	c, s := w.dial(l, cfg), w.own(l.AcceptConn())
	k := &checker{want: data, trigger: random.IntN(len(data) / 4), reached: make(chan struct{})}
	ctx, cancel := context.WithCancel(w.ctx)
	defer cancel()
	var sent int
	sending := Go(func() (err error) { sent, err = r.send(c, data, random); return err })
	receiving := Go(func() error { return errors.Join(receivers[r.receiver](ctx, s, k), s.Close()) })
	closing := Go(func() error {
		defer cancel()
		<-k.reached
		return closers[r.closer](map[bool]*stream.Conn{false: c, true: s}[r.atReceiver])
	})
	receiveErr := Await(w, receiving)
	Equal(w, fmt.Sprintf("%+v: the close is reached before %v", r, receiveErr), k.got > k.trigger, true)
	sendErr, closeErr := Await(w, sending), Await(w, closing)
	for _, err := range []error{receiveErr, sendErr, closeErr} {
		expected := errors.Is(err, net.ErrClosed) || errors.Is(err, weft.ErrPeerLost) || errors.Is(err, syscall.EPIPE)
		if err != nil && !expected || errors.Is(err, errWrongBytes) {
			w.Fatalf("%+v: %v", r, err)
		}
	}
	stoppedReading := r.atReceiver && (r.closer == "CloseRead" || r.closer == "Shutdown")
	if receiveErr == nil && !stoppedReading && (k.got < sent || r.closer == "Abort" && k.got < len(data)) {
		w.Fatalf("%+v: io.EOF came after %d of %d bytes", r, k.got, sent)
	}
	NoError(w, c.Close())
}

func TestEveryCallMayRaceWithEveryClose(t *testing.T) {
	data, cfg := Pattern(1, 400<<10), &stream.Config{BufferSize: 128 << 10}
	for _, w := range worlds(t, "shm name", "tcp IPv4", "tcp TLS", "rdma") {
		l, random := w.listen(cfg), rand.New(rand.NewPCG(1, 1))
		// Another connection has loans all the while, and gets whatever memory the others free too early.
		c, s := w.pair()
		for i, r := range races() {
			other := Pattern(uint64(i), 2000)
			w.write(c, other[:1000])
			copy(Must(c.Reserve(1000)), other[1000:])
			lent := Must(s.Borrow())
			r.run(w, l, cfg, data, random)
			Equal(w, "another connection's loan is whole", bytes.HasPrefix(other, lent), true)
			NoError(w, errors.Join(s.Release(0), c.Commit(1000)))
			w.expect(s, other)
		}
	}
}
