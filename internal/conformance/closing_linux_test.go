package conformance

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"math/rand/v2"
	"net"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/weft/weft"
	. "github.com/weft/weft/internal/testenv"
	"github.com/weft/weft/queue"
)

// A scene is calls, and the things whose Close they race. A call may fail, but it must check its bytes if it succeeds.
type scene struct {
	*world
	calls   []func() error
	closers map[string]io.Closer
	// finish follows the last call, and checks that nobody else was harmed.
	finish func(closed string)
}

// The size of what is moved: long enough for a Close to come in the middle.
const raced = 300 << 10

var racedPatterns = sync.OnceValue(func() (all [4][]byte) {
	for i := range all {
		all[i] = Pattern(uint64(i), raced)
	}
	return all
})

func (s *scene) verify(what string, got []byte, pattern int) {
	if !bytes.Equal(got, racedPatterns()[pattern][:len(got)]) {
		s.Errorf("%s has wrong bytes, and no error", what)
	}
}

// race repeats every call until it fails, or has run once more after the Close. That comes after so many calls.
func (s *scene) race(closer string, after int64) {
	var calls atomic.Int64
	var closed atomic.Bool
	var running sync.WaitGroup
	due := make(chan struct{})
	for _, call := range s.calls {
		running.Go(func() {
			for last := false; !last; runtime.Gosched() {
				last = closed.Load()
				err := call()
				if calls.Add(1) == after {
					close(due)
				}
				if errors.Is(err, weft.ErrProtocol) || s.ctx.Err() != nil || err != nil && calls.Load() < after {
					s.Errorf("a call beside the Close of %s: %v", closer, err)
				}
				last = last || err != nil
			}
		})
	}
	Await(s, due)
	_ = s.closers[closer].Close() // it may report what it has interrupted
	closed.Store(true)
	running.Wait()
	s.finish(closer)
}

func TestEveryCallRacesEveryClose(t *testing.T) {
	for name, newScene := range map[string]func(*world) *scene{
		"endpoints":    endpointScene,
		"remote queue": func(w *world) *scene { return queueScene(w, false) },
		"local queue":  func(w *world) *scene { return queueScene(w, true) },
	} {
		t.Run(name, func(t *testing.T) {
			onEveryTransport(t, func(w *world) {
				random := rand.New(rand.NewPCG(1, 1))
				var closers []string
				for round := 0; round == 0 || round < Rounds(4)*len(closers); round++ {
					w.Run(fmt.Sprint(round), func(t *testing.T) {
						s := newScene(newWorld(t, w.way))
						closers = slices.Sorted(maps.Keys(s.closers))
						s.race(closers[round%len(closers)], 1+random.Int64N(max(40, 3*int64(len(s.calls)))))
					})
				}
			})
		})
	}
}

// endpointScene has a client, and a server that echoes its messages. The server's regions have pattern 1 to be read, then
// room to be written, and then a word that is never 0.
func endpointScene(w *world) *scene {
	c, s := w.pair(nil)
	patterns, cq := racedPatterns(), Must(c.domain.NewCQ(8))
	own := Must(c.domain.Alloc(raced, 0))
	copy(own.Bytes(), patterns[2])
	x := &scene{world: w, closers: map[string]io.Closer{
		"the peer": c.peer, "the endpoint": c.Endpoint, "the domain": c.domain, "the CQ": cq, "the region that it sends": own,
		"the server's peer": s.peer, "the server's endpoint": s.Endpoint, "the server's domain": s.domain,
	}}
	echoing := Go(func() error { return x.echo(s) })
	x.addMessages(c, cq, own.Bytes())
	x.addOptions(c)
	x.addBatches(c)
	x.addLoans(c, s)
	x.addFile(c, s)

	var written [][]byte
	for _, l := range layouts[:2] {
		region, bufs := l.make(s.domain, 2*raced+8, readWrite)
		_, release := region.Retain()
		w.Cleanup(release)
		copy(bufs[0], patterns[1])
		bufs[0][2*raced] = 1
		written = append(written, bufs[0][raced:2*raced])
		r := c.attach(region)
		x.closers["the Remote, "+l.name], x.closers["the server's region, "+l.name] = r, region
		x.addMemory(c, r, region.Key(), own.Bytes())
	}
	reused := Go(func() error { // once the client has left, the server gives its memory to another
		<-s.peer.Done()
		for _, mem := range written {
			copy(mem, patterns[3])
		}
		return nil
	})
	x.finish = func(closed string) {
		_ = c.domain.Close()
		NoError(w, errors.Join(Await(w, reused), Await(w, echoing)))
		if closed == "the peer" || closed == "the endpoint" || closed == "the domain" {
			for _, mem := range written {
				x.verify("memory that was reused after the client had left", mem, 3)
			}
		}
	}
	return x
}

func (s *scene) echo(e *end) error {
	sent := weft.Notify{Counter: e.domain.NewCounter()}
	for buf := make([]byte, raced); ; {
		m, err := e.Recv(s.ctx, weft.AnyFrom(e.peer), buf)
		if errors.Is(err, weft.ErrWithdrawn) {
			continue
		} else if err != nil {
			return s.ctx.Err()
		}
		s.verify("a message", buf[:m.Len], 2)
		_ = e.peer.PostSend(m.Tag, racedPatterns()[2][:m.Len], sent) // the client learns of a failure by itself
	}
}

func (s *scene) addMessages(c *end, cq *weft.CQ, inRegion []byte) {
	for i, data := range [][]byte{racedPatterns()[2][:small], racedPatterns()[2], inRegion[:small], inRegion} {
		id, buf := uint64(i), make([]byte, len(data))
		s.calls = append(s.calls, func() error {
			clear(buf)
			err := c.peer.Send(s.ctx, id, data)
			if err == nil && id%2 == 0 {
				_, err = c.Recv(s.ctx, weft.Match{From: c.peer, Tag: id}, buf)
			} else if err == nil {
				var claim weft.Claim
				if claim, err = c.Claim(s.ctx, weft.Match{From: c.peer, Tag: id}); err == nil {
					err = claim.Recv(s.ctx, buf)
				}
			}
			if err == nil {
				s.verify("an echo", buf, 2)
			}
			return err
		})
	}
	buf := make([]byte, raced)
	s.calls = append(s.calls, func() error {
		clear(buf)
		n := weft.Notify{CQ: cq, Counter: c.domain.NewCounter()}
		err := c.peer.PostSend(9, inRegion, n)
		if err == nil {
			err = n.Counter.Wait(s.ctx, 1)
		}
		if err == nil {
			err = cmp.Or(c.PostRecv(weft.Match{From: c.peer, Tag: 9}, buf, n), n.Counter.Drain(s.ctx), n.Counter.Err())
		}
		if cq.Poll(make([]weft.Completion, 2)); err == nil {
			s.verify("a posted echo", buf, 2)
		}
		return err
	})
}

// addOptions adds the calls that take an Outgoing or an Incoming. Each receives the echo of what it has sent.
func (s *scene) addOptions(c *end) {
	data := racedPatterns()[2]
	for i, m := range []weft.Outgoing{{Buf: data[:small], Sync: true}, {Buf: data[:100<<10], Data: 1}, {Buf: data}} {
		m.Tag = uint64(10 + i)
		buf := make([]byte, len(m.Buf)-1)
		s.calls = append(s.calls, func() error {
			clear(buf)
			if err := c.peer.SendMessage(s.ctx, m); err != nil {
				return err
			}
			_, err := c.RecvMessage(s.ctx, weft.Match{From: c.peer, Tag: m.Tag}, weft.Incoming{Buf: buf[:7], Truncate: true}, buf[7:])
			if !errors.Is(err, weft.ErrTruncated) {
				return cmp.Or(err, weft.ErrProtocol)
			}
			s.verify("a truncated echo", buf, 2)
			return nil
		})
	}
	short, long := make([]byte, small), make([]byte, raced)
	s.calls = append(s.calls, func() error {
		clear(short)
		err := s.trySend(c.peer, weft.Outgoing{Tag: 13, Buf: data[:small]})
		if err == nil {
			err = c.posted(func(n weft.Notify) error {
				return c.PostRecvMessage(weft.Match{From: c.peer, Tag: 13}, weft.Incoming{Buf: short[:7]}, n, short[7:])
			})
		}
		if err == nil {
			s.verify("the echo of a TrySend", short, 2)
		}
		return err
	}, func() error {
		clear(long)
		err := c.posted(func(n weft.Notify) error {
			return c.peer.PostSendMessage(weft.Outgoing{Tag: 14}, n, data[:7], data[7:])
		})
		for ; err == nil; err = cmp.Or(c.peer.Err(), s.ctx.Err()) {
			if claim, ok := c.TryClaim(weft.Match{From: c.peer, Tag: 14}); ok {
				if err = c.posted(func(n weft.Notify) error { return claim.PostRecvMessage(weft.Incoming{Buf: long}, n) }); err == nil {
					s.verify("a claimed echo", long, 2)
				}
				break
			}
			runtime.Gosched()
		}
		return err
	})
}

// addBatches sends a batch, and receives its echo into one buffer. The CQ is short enough for that receive to pause.
func (s *scene) addBatches(c *end) {
	var batch []weft.Outgoing
	total := 0
	for _, n := range []int{small, 64, raced, small, 5000, small} {
		batch, total = append(batch, weft.Outgoing{Tag: 15, Buf: racedPatterns()[2][:n]}), total+n
	}
	cq, buf := Must(c.domain.NewCQ(2)), make([]byte, total)
	s.closers["the CQ of a PostRecvMany"] = cq
	s.calls = append(s.calls, func() error {
		clear(buf)
		if err := c.PostRecvMany(weft.Match{From: c.peer, Tag: 15}, weft.Incoming{Buf: buf}, 1, weft.Notify{CQ: cq}); err != nil {
			return err
		}
		_, err := c.peer.PostBatch(batch, weft.Notify{Counter: c.domain.NewCounter()})
		for out := []weft.Completion{{More: true}}; out[0].More && err == nil; {
			if _, err = cq.Wait(s.ctx, out); err == nil && out[0].Err == nil {
				s.verify("one of many echoes", buf[out[0].Offset:][:out[0].Len], 2)
			}
			err = cmp.Or(err, out[0].Err)
		}
		return err
	})
}

// addLoans has the client lend buffers to the server, and the server lend some back. The pool's buffers are filled first, since
// they are not valid after the Close of their domain.
func (s *scene) addLoans(c, server *end) {
	pool := Must(c.peer.NewPool(raced, 2))
	s.closers["the pool"] = pool
	for _, buf := range [][]byte{Must(pool.Get(s.ctx)), Must(pool.Get(s.ctx))} {
		copy(buf, racedPatterns()[2])
		NoError(s, pool.Put(buf))
	}
	lent := Must(Must(server.peer.NewPool(raced, 1)).Get(s.ctx))
	copy(lent, racedPatterns()[2])
	borrow := func(tag uint64) error {
		claim, err := c.Claim(s.ctx, weft.Match{From: c.peer, Tag: tag})
		if err != nil {
			return err
		}
		defer claim.Discard()
		borrowed, err := claim.Borrow(s.ctx)
		if err == nil {
			s.verify("a borrowed message", borrowed, 2)
		}
		return err
	}
	s.calls = append(s.calls, func() error {
		buf, err := pool.Get(s.ctx)
		if err != nil {
			return err
		}
		if err = cmp.Or(c.peer.SendMessage(s.ctx, weft.Outgoing{Tag: 16, Buf: buf, Lend: true}), pool.Put(buf)); err != nil {
			return err
		}
		return borrow(16)
	}, func() error {
		sent := weft.Notify{Counter: server.domain.NewCounter()}
		if err := server.peer.PostSendMessage(weft.Outgoing{Tag: 17, Buf: lent, Lend: true}, sent); err != nil {
			return err
		}
		return borrow(17)
	}, func() error {
		brief, err := c.peer.NewPool(64, 1)
		if err != nil {
			return err
		}
		buf, err := brief.Get(s.ctx)
		if _ = brief.Close(); err != nil {
			return err
		}
		return brief.Put(buf)
	})
}

// addFile reads a file through a region that lasts, and through one that is made for each call.
func (s *scene) addFile(c, server *end) {
	_, file := s.mappedFile(raced)
	lasting := Must(server.domain.RegisterFile(file, 0, raced, weft.RemoteRead))
	s.closers["the server's region, file"] = lasting
	read := func(key, buf []byte) error {
		clear(buf)
		var r *weft.Remote
		err := c.posted(func(n weft.Notify) (err error) {
			r, err = c.peer.PostAttach(key, n)
			return err
		})
		if err != nil {
			return err
		}
		defer func() { _ = r.Close() }()
		if err = r.Get(s.ctx, 0, buf); err == nil {
			s.verify("a Get from a file", buf, 1)
		}
		return err
	}
	key, first, second := lasting.Key(), make([]byte, raced), make([]byte, raced)
	s.calls = append(s.calls, func() error { return read(key, first) }, func() error {
		region, err := server.domain.RegisterFile(file, 0, raced, weft.RemoteRead)
		if err != nil {
			return err
		}
		defer func() { _ = region.Close() }()
		return read(region.Key(), second)
	})
}

func (s *scene) addMemory(c *end, r *weft.Remote, key, inRegion []byte) {
	reading := func(read func(buf []byte) error) func() error {
		buf := make([]byte, raced)
		return func() error {
			clear(buf)
			err := read(buf)
			if err == nil {
				s.verify("a Get", buf, 1)
			}
			return err
		}
	}
	back := make([]byte, raced)
	s.calls = append(s.calls,
		reading(func(buf []byte) error { return r.Get(s.ctx, 0, buf) }),
		reading(func(buf []byte) error { return c.posted(func(n weft.Notify) error { return r.PostGet(0, buf, n) }) }),
		reading(func(buf []byte) error {
			r, err := c.peer.Attach(s.ctx, key)
			if err != nil {
				return err
			}
			defer func() { _ = r.Close() }()
			if mapped, release := r.Retain(); mapped != nil {
				defer release()
				copy(buf, mapped)
				return nil
			}
			return r.Get(s.ctx, 0, buf)
		}),
		func() error {
			err := r.Put(s.ctx, raced, inRegion)
			if err == nil && r.Get(s.ctx, raced, back) == nil && c.peer.Flush(s.ctx) == nil {
				s.verify("a Put", back, 2)
			}
			return err
		},
		func() error {
			old, err := weft.FetchAdd[uint64](s.ctx, r, 2*raced, 1)
			if err == nil && old == 0 {
				s.Error("FetchAdd has returned 0, and no error")
			}
			return err
		})
}

// queueScene has a client beside a producer and a consumer that keep a small pool in use. An item's header names its pattern.
func queueScene(w *world, local bool) *scene {
	hostDomain, clientDomain := w.open(nil, nil).domain, w.open(nil, nil).domain
	host := Must(queue.NewHost(hostDomain, nil))
	others, client := host.NewClient(), host.NewClient()
	if !local {
		client = Must(queue.Dial(w.ctx, clientDomain, Must(host.Listen(w.address())).Addr().String(), nil))
	}
	busy := Must(others.Create(w.ctx, "busy", &queue.Config{MaxItems: 2, MaxBytes: 2 * raced, PoolBytes: 6 * raced}))
	still := Must(others.Create(w.ctx, "still", nil))
	for range 2 {
		NoError(w, still.Put(w.ctx, patternEntry(1)))
	}
	q, unchanging := Must(client.Attach(w.ctx, "busy")), Must(client.Attach(w.ctx, "still"))
	x := &scene{world: w, closers: map[string]io.Closer{
		"one handle": q, "the other handle": unchanging, "the client": client, "its domain": clientDomain, "the host": host, "its host's domain": hostDomain,
	}}
	x.addItems(q, unchanging, local)

	ctx, stop := context.WithCancel(w.ctx)
	producing := Go(func() (err error) {
		for err == nil {
			err = busy.Put(ctx, patternEntry(3))
		}
		return err
	})
	consuming := Go(func() (err error) {
		for err == nil {
			err = x.consume(ctx, busy, true, queue.Item.Ack)
		}
		return err
	})
	x.finish = func(closed string) {
		if closed == "the host" || closed == "its host's domain" {
			ErrorIs(w, errorOf(others.Attach(w.ctx, "still")), queue.ErrHostLost)
			ErrorIs(w, errorOf(still.Get(w.ctx)), queue.ErrHostLost)
		} else {
			NoError(w, x.consume(w.ctx, busy, true, queue.Item.Ack))
		}
		stop()
		for _, err := range []error{Await(w, producing), Await(w, consuming)} {
			if !errors.Is(err, context.Canceled) && !errors.Is(err, queue.ErrHostLost) {
				w.Errorf("another client has failed: %v", err)
			}
		}
		_, _, _ = client.Close(), others.Close(), host.Close()
	}
	return x
}

func patternEntry(pattern byte) queue.Entry {
	return queue.Entry{Header: []byte{pattern}, Data: racedPatterns()[pattern]}
}

// consume gets an item and settles it. If its bytes are not lasting, the host may have reused them by the time of a Close,
// and then settling fails.
func (s *scene) consume(ctx context.Context, q *queue.Queue, lasting bool, settle func(queue.Item, context.Context) error) error {
	item, err := q.Get(ctx)
	if err != nil {
		return err
	}
	runtime.Gosched()
	pattern, data := int(item.Header[0]), bytes.Clone(item.Data)
	if err = settle(item, ctx); err == nil || lasting {
		s.verify("an item", data, pattern)
	}
	return err
}

func (s *scene) addItems(q, unchanging *queue.Queue, local bool) {
	s.calls = []func() error{
		func() error { return q.Put(s.ctx, patternEntry(2)) },
		func() error {
			result, err := q.PutAsync(patternEntry(2))
			if err != nil {
				return err
			}
			return <-result
		},
		func() error { return s.consume(s.ctx, q, false, queue.Item.Ack) },
		func() error { return s.consume(s.ctx, unchanging, true, queue.Item.Return) },
		func() error {
			return s.consume(s.ctx, unchanging, true, func(it queue.Item, ctx context.Context) error { return it.Forward(ctx, unchanging, nil) })
		},
		func() error {
			item, err := q.Peek(s.ctx)
			if err == nil {
				s.verify("a peeked item", item.Data, int(item.Header[0]))
			} else if errors.Is(err, queue.ErrEmpty) {
				return nil
			}
			return err
		},
	}
	if !local { // a local client must stop filling its buffers before it is closed
		s.calls = append(s.calls, func() error {
			b, err := q.NewBuffer(s.ctx, raced)
			if err != nil {
				return err
			}
			defer func() { _ = b.Release() }()
			copy(b.Bytes(), racedPatterns()[2])
			return q.Put(s.ctx, queue.Entry{Header: []byte{2}, Buffer: b})
		})
	}
}

// The memory is written through Bytes, so that nothing but the unmapping can stop it.
func TestAPeerThatHasClosedWritesNothingMore(t *testing.T) {
	onEveryTransport(t, func(w *world) {
		owner, slow := w.server(nil, nil), w.server(nil, nil)
		c, region := owner.join(&weft.Config{Linger: 100 * time.Millisecond}), Must(owner.domain.Alloc(8, readWrite))
		mapped := c.attach(region).Bytes()
		if mapped == nil {
			return
		}
		NoError(w, Must(c.Dial(w.ctx, slow.addr)).PostSend(1, Pattern(1, large), weft.Notify{Counter: c.domain.NewCounter()}))
		closing := Go(c.domain.Close) // it lingers for that send
		Await(w, owner.peer.Done())
		mapped[0] = 1
		Equal(w, "the owner's byte", region.Bytes()[0], 0)
		ErrorSays(w, Await(w, closing), "dropped 1")
	})
}

func TestClosingLetsASendFromAnotherPeersMappingFinish(t *testing.T) {
	onEveryTransport(t, func(w *world) {
		x, slow := w.expose(layouts[0], large, readWrite), w.server(nil, nil)
		if x.fill(Pattern(1, large)); x.Bytes() == nil {
			return
		}
		p := Must(Must(x.client.domain.NewEndpoint(nil)).Dial(w.ctx, slow.addr))
		NoError(w, p.PostSend(1, x.Bytes(), weft.Notify{Counter: x.client.domain.NewCounter()}))
		closing := Go(x.client.domain.Close)
		ErrorIs(w, errorOf(x.client.Recv(w.ctx, weft.Any(), nil)), net.ErrClosed)
		slow.expect(tag(1), 1, large)
		NoError(w, Await(w, closing))
	})
}

// The client has a message under way, so that it outlasts the owner's end of the connection.
func TestNoOperationSucceedsOnceTheOwnerHasClosedTheConnection(t *testing.T) {
	onEveryTransport(t, func(w *world) {
		owner := w.server(nil, nil)
		region := Must(owner.domain.Alloc(8, readWrite))
		for range Rounds(100) {
			c := owner.join(nil)
			r := c.attach(region)
			sending := Go(func() (err error) {
				for err == nil {
					err = c.peer.Send(w.ctx, 1, nil)
				}
				return err
			})
			Must(owner.Recv(w.ctx, weft.AnyFrom(owner.peer), nil))
			NoError(w, owner.peer.Close())
			ErrorIs(w, errorOf(weft.FetchAdd[uint64](w.ctx, r, 0, 1)), weft.ErrPeerLost)
			ErrorIs(w, Await(w, sending), weft.ErrPeerLost)
			_ = c.domain.Close()
		}
	})
}
