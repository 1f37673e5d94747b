package stream_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"os"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/net/nettest"

	"github.com/weft/weft"
	. "github.com/weft/weft/internal/testenv"
	"github.com/weft/weft/stream"
)

func TestItIsANetConn(t *testing.T) {
	onEveryTransport(t, func(w *world) {
		l := w.listen(nil)
		nettest.TestConn(w.T, func() (c1, c2 net.Conn, stop func(), err error) {
			if c1, err = (&stream.Dialer{Config: w.config(nil)}).Dial(w.ctx, l.Addr().String()); err == nil {
				c2, err = l.Accept()
			}
			return c1, c2, func() { _, _ = c1.Close(), c2.Close() }, err
		})
	})
}

// Each way to write meets each way to read, in pieces of every size, and in both directions at once.
func TestAnyCuttingKeepsTheBytes(t *testing.T) {
	sizes := []int{1, 7, 40, 104, 105, 512, 513, 4096, 16 << 10, 16<<10 + 1, 64 << 10, 300 << 10, 2 << 20}
	data := Pattern(1, 12<<20)
	write := func(c *stream.Conn, random *rand.Rand) (err error) {
		for rest := data; len(rest) > 0 && err == nil; {
			n := min(len(rest), sizes[random.IntN(len(sizes))])
			if random.IntN(3) > 0 {
				_, err = c.Write(rest[:n])
			} else {
				place := Must(c.Reserve(min(n, stream.MaxReserve)))
				copy(place, bytes.Repeat([]byte{0xff}, len(place)))
				n = copy(place, rest[:random.IntN(min(n, len(place))+1)])
				err = c.Commit(n)
			}
			rest = rest[n:]
		}
		return errors.Join(err, c.CloseWrite())
	}
	read := func(c *stream.Conn, random *rand.Rand) error {
		for buf, rest := make([]byte, 2<<20), data; ; {
			var err error
			got := buf[:sizes[random.IntN(len(sizes))]]
			if n := len(got); random.IntN(3) > 0 {
				n, err = c.Read(got)
				got = got[:n]
			} else if got, err = c.Borrow(); err == nil {
				got = bytes.Clone(got[:min(n-1, len(got))])
				err = c.Release(len(got))
			}
			if errors.Is(err, io.EOF) && len(rest) == 0 {
				return nil
			} else if err != nil || !bytes.HasPrefix(rest, got) {
				return fmt.Errorf("wrong bytes, or %w, with %d to go", err, len(rest))
			}
			rest = rest[len(got):]
		}
	}
	onEveryTransport(t, func(w *world) {
		for _, size := range []int{0, 100 << 10} {
			cfg := &stream.Config{BufferSize: size}
			l := w.listen(cfg)
			var results []<-chan error
			for i, c := range []*stream.Conn{w.dial(l, cfg), w.own(l.AcceptConn())} {
				results = append(results, Go(func() error { return write(c, rand.New(rand.NewPCG(1, uint64(i)))) }),
					Go(func() error { return read(c, rand.New(rand.NewPCG(2, uint64(i)))) }))
			}
			for _, result := range results {
				NoError(w, Await(w, result))
			}
		}
	})
}

func TestConcurrentWritesDoNotMix(t *testing.T) {
	onEveryTransport(t, func(w *world) {
		const writers = 4
		each := Rounds(20)
		c, s := w.pair()
		length := func(writer byte) int { return []int{10, 5000, 200 << 10, 3 << 20}[writer] }
		for writer := range byte(writers) {
			go func() {
				for range each {
					_, _ = c.Write(bytes.Repeat([]byte{writer}, length(writer))) // the reader checks
				}
			}()
		}
		for range writers * each {
			var first [1]byte
			Must(s.Read(first[:]))
			w.expect(s, bytes.Repeat(first[:], length(first[0])-1))
		}
	})
}

func TestErrorsAreThoseOfATCPConn(t *testing.T) {
	onEveryTransport(t, func(w *world) {
		is := func(err error, op string, want error) {
			w.Helper()
			ErrorIs(w, err, want)
			opErr, ok := err.(*net.OpError) //nolint:errorlint // programs assert it so
			Equal(w, "the operation and whether it timed out", ok && opErr.Op == op && opErr.Timeout() == errors.Is(want, os.ErrDeadlineExceeded), true)
		}
		c, s := w.pair()
		w.write(s, []byte("early"))
		NoError(w, c.SetDeadline(time.Unix(1, 0)))
		is(readError(c), "read", os.ErrDeadlineExceeded)
		is(errorOf(c.Write([]byte("x"))), "write", os.ErrDeadlineExceeded)
		NoError(w, c.SetDeadline(time.Time{}))
		Equal(w, "an empty read", Must(c.Read(nil)), 0)
		w.write(c, nil)
		w.expect(c, []byte("early"))

		NoError(w, errors.Join(c.CloseWrite(), c.CloseWrite()))
		is(errorOf(c.Write([]byte("x"))), "write", syscall.EPIPE)
		Equal(w, "the error at the end", [2]error{readError(s), readError(s)}, [2]error{io.EOF, io.EOF})
		w.write(s, []byte("the other way"))
		w.expect(c, []byte("the other way"))

		reading := Go(func() error { return readError(c) })
		NoError(w, errors.Join(c.Close(), c.Close()))
		is(Await(w, reading), "read", net.ErrClosed)
		is(errorOf(c.Write(nil)), "write", net.ErrClosed)
		is(c.SetDeadline(time.Time{}), "set", net.ErrClosed)
		is(c.CloseRead(), "close", net.ErrClosed)
		is(c.CloseWrite(), "close", net.ErrClosed)
	})
}

func TestAWriteThatTimesOutCanGoOn(t *testing.T) {
	onEveryTransport(t, func(w *world) {
		c, s := w.pair()
		data := Pattern(1, endless)
		NoError(w, c.SetWriteDeadline(time.Now().Add(100*time.Millisecond)))
		n, err := c.Write(data)
		ErrorIs(w, err, os.ErrDeadlineExceeded)
		w.expect(s, data[:n]) // with no further call of the writer's
		NoError(w, c.SetWriteDeadline(time.Time{}))
		writing := Go(func() error { return errorOf(c.Write(data[n:])) })
		w.expect(s, data[n:])
		NoError(w, Await(w, writing))
	})
}

func TestCloseReadDropsWhatComes(t *testing.T) {
	onEveryTransport(t, func(w *world) {
		c, s := w.pair()
		reading := Go(func() error { return readError(s) })
		NoError(w, s.CloseRead())
		Equal(w, "the error", Await(w, reading), io.EOF)
		w.write(c, make([]byte, endless))
		Equal(w, "the error after more", readError(s), io.EOF)
		w.write(s, []byte("still"))
		w.expect(c, []byte("still"))
	})
}

// fill writes until the stream is full, and returns what that was.
func (w *world) fill(c *stream.Conn) []byte {
	data := Pattern(1, endless)
	NoError(w, c.SetWriteDeadline(time.Now().Add(100*time.Millisecond)))
	n, err := c.Write(data)
	ErrorIs(w, err, os.ErrDeadlineExceeded)
	NoError(w, c.SetWriteDeadline(time.Time{}))
	return data[:n]
}

func TestWhatIsWrittenBeforeAcceptAndCloseArrives(t *testing.T) {
	onEveryTransport(t, func(w *world) {
		l := w.listen(nil)
		c := w.dial(l, &stream.Config{Config: weft.Config{Linger: Patience}})
		data := w.fill(c)
		NoError(w, c.Close()) // which does not wait for the reader
		s := w.own(l.AcceptConn())
		_, _ = s.Write([]byte("a socket that is closed would answer this with a reset"))
		w.expect(s, data)
		Equal(w, "the error at the end", readError(s), io.EOF)
	})
}

func TestASlowReaderThatClosesItsOwnSideLosesNothing(t *testing.T) {
	onEveryTransport(t, func(w *world) {
		l := w.listen(nil)
		c, s := w.dial(l, &stream.Config{Config: weft.Config{Linger: time.Nanosecond}}), w.own(l.AcceptConn())
		data := w.fill(c)
		NoError(w, c.Close())
		<-Briefly(w).Done() // well past Linger
		NoError(w, s.CloseWrite())
		w.expect(s, data)
		Equal(w, "the error at the end", readError(s), io.EOF)
	})
}

func TestAFailedWriteLeavesWhatHasCome(t *testing.T) {
	onEveryTransport(t, func(w *world) {
		c, s := w.pair()
		w.write(c, Pattern(1, parting))
		NoError(w, c.Close())
		ErrorIs(w, errorOf(s.Write(make([]byte, endless))), weft.ErrPeerLost)
		Equal(w, "a copy of nothing", Must(s.ReadFrom(strings.NewReader(""))), 0)
		w.expect(s, Pattern(1, parting))
	})
}

func TestWaitClosedTellsACloseFromACrash(t *testing.T) {
	onEveryTransport(t, func(w *world) {
		for want, end := range map[error]func(*stream.Conn) error{nil: (*stream.Conn).Close, weft.ErrPeerLost: (*stream.Conn).Abort} {
			c, s := w.pair()
			NoError(w, c.CloseWrite())
			Equal(w, "the error at the end", readError(s), io.EOF)
			ErrorIs(w, s.WaitClosed(Briefly(w)), context.DeadlineExceeded)
			NoError(w, end(c))
			ErrorIs(w, s.WaitClosed(w.ctx), want)
		}
	})
}

func TestHowAProcessEnds(t *testing.T) {
	onEveryTransport(t, func(w *world) {
		for role, want := range map[string]error{"write and wait": weft.ErrPeerLost, "write and exit": weft.ErrPeerLost, "write, close and exit": io.EOF} {
			if errors.Is(want, io.EOF) && portable() {
				continue // there the end mark needs a goroutine, and so Shutdown before an exit
			}
			p, s := w.spawn(role)
			if w.transport == "rdma" {
				w.expect(s, Pattern(1, parting))
				p.Tell("it has come")
			}
			if role == "write and wait" {
				p.Expect("written")
				p.Kill()
			} else {
				p.Wait()
			}
			if w.transport != "rdma" {
				w.expect(s, Pattern(1, parting))
			}
			ErrorIs(w, readError(s), want)
			ErrorIs(w, readError(s), want)
		}
	})
}

func TestABlockedWriterWakesWhenItsReaderGoes(t *testing.T) {
	onEveryTransport(t, func(w *world) {
		blocked := func(c *stream.Conn, end func()) {
			w.Helper()
			w.fill(c)
			writing := Go(func() error { return errorOf(c.Write(make([]byte, endless))) })
			end()
			err := Await(w, writing)
			ErrorIs(w, err, weft.ErrPeerLost)
			ErrorIs(w, err, syscall.EPIPE)
		}
		c, s := w.pair()
		blocked(c, func() { NoError(w, s.Close()) })
		p, c := w.spawn("idle")
		blocked(c, p.Kill)
	})
}

func TestAStalledStreamHoldsUpNoOther(t *testing.T) {
	onEveryTransport(t, func(w *world) {
		l := w.listen(nil)
		stalled, _ := w.dial(l, nil), w.own(l.AcceptConn())
		w.fill(stalled)
		writing := Go(func() error { return errorOf(stalled.Write(make([]byte, endless))) })
		c, s := w.dial(l, nil), w.own(l.AcceptConn())
		w.write(c, Pattern(1, parting))
		w.expect(s, Pattern(1, parting))
		NoError(w, stalled.Abort())
		ErrorIs(w, Await(w, writing), net.ErrClosed)
	})
}

func TestAbortAndShutdown(t *testing.T) {
	onEveryTransport(t, func(w *world) {
		c, s := w.pair()
		w.write(c, []byte("half"))
		NoError(w, c.Abort())
		w.expect(s, []byte("half"))
		ErrorIs(w, readError(s), weft.ErrPeerLost)

		for _, reader := range []struct {
			does func(*stream.Conn)
			want error
		}{
			{func(s *stream.Conn) { Must(io.ReadAll(s)); NoError(w, s.Close()) }, nil},
			{func(s *stream.Conn) { NoError(w, s.CloseWrite()); Must(io.ReadAll(s)) }, nil},
			{func(s *stream.Conn) { NoError(w, s.CloseWrite()); w.expect(s, []byte("whole")); NoError(w, s.Close()) }, nil},
			{func(s *stream.Conn) { NoError(w, s.Close()) }, weft.ErrPeerLost},
		} {
			c, s := w.pair()
			w.write(c, []byte("whole"))
			shutting := Go(func() error { return c.Shutdown(w.ctx) })
			reader.does(s)
			ErrorIs(w, Await(w, shutting), reader.want)
		}
		c, _ = w.pair()
		w.write(c, []byte("unread"))
		ErrorIs(w, c.Shutdown(Briefly(w)), context.DeadlineExceeded)
		ErrorIs(w, readError(c), net.ErrClosed)
	})
}

func TestTheBacklog(t *testing.T) {
	onEveryTransport(t, func(w *world) {
		l := w.listen(&stream.Config{Backlog: 2, Config: weft.Config{PeerTimeout: Patience}})
		w.dial(l, nil)
		w.dial(l, nil)
		err := errorOf(stream.Dial(Briefly(w), l.Addr().String(), w.config(nil)))
		Equal(w, "a dial beyond it times out", os.IsTimeout(err), true)
		w.own(l.AcceptConn())
		w.own(l.AcceptConn())
		last := w.dial(l, nil)

		NoError(w, errors.Join(l.Close(), l.Close()))
		ErrorIs(w, readError(last), weft.ErrPeerLost)
		ErrorIs(w, errorOf(l.Accept()), net.ErrClosed)
		ErrorSays(w, errorOf(stream.Dial(w.ctx, l.Addr().String(), w.config(nil))), "nobody listens")
	})
}

func TestAStreamAndAnEndpointTellEachOtherApart(t *testing.T) {
	onEveryTransport(t, func(w *world) {
		d := Must(weft.Open(&w.config(nil).Config))
		defer func() { NoError(w, d.Close()) }()
		e := Must(d.NewEndpoint(nil))
		ErrorSays(w, errorOf(e.Dial(w.ctx, w.listen(nil).Addr().String())), "the listener is for streams")
		ErrorSays(w, errorOf(stream.Dial(w.ctx, Must(e.Listen(w.address(w.T))).Addr().String(), w.config(nil))), "the dialler wants a stream")
	})
}

func TestAddressesAndSettings(t *testing.T) {
	l := Must(stream.Listen("127.0.0.1:0", nil))
	defer func() { NoError(t, l.Close()) }()
	c := Must((&stream.Dialer{Addr: fmt.Sprint("localhost:", l.Addr().(*net.TCPAddr).Port)}).DialContext(Context(t), "tcp", "ignored:80"))
	s := Must(l.Accept())
	Equal(t, "the client's address", s.RemoteAddr().(*net.TCPAddr).String(), c.LocalAddr().String())
	Equal(t, "the server's", c.RemoteAddr().String(), l.Addr().String())
	NoError(t, errors.Join(c.Close(), s.Close()))

	failed, err := new(stream.Dialer).Dial(Context(t), "nonsense")
	ErrorSays(t, err, `dial weft "nonsense"`, "host:port")
	Equal(t, "the connection", failed, nil)
	for _, cfg := range []*stream.Config{{BufferSize: -1}, {Backlog: -1}, {Config: weft.Config{Linger: -1}}} {
		ErrorIs(t, errorOf(stream.Listen("127.0.0.1:0", cfg)), weft.ErrOutOfRange)
	}
}

func TestNilArgumentsAreErrors(t *testing.T) {
	onEveryTransport(t, func(w *world) {
		c, s := w.pair()
		p := stream.NewPoller[int]()
		p.Remove(nil)
		w.write(s, []byte("unread"))
		var none context.Context
		for _, err := range []error{
			p.Add(nil, 0), errorOf(p.Wait(none, make([]stream.Ready[int], 1))), errorOf(stream.Dial(none, "shm://none", nil)),
			errorOf(c.ReadFrom(nil)), errorOf(c.WriteTo(nil)), c.WaitClosed(none), s.Shutdown(none),
		} {
			ErrorSays(w, err, "is nil")
		}
		w.expect(c, []byte("unread"))
	})
}

func TestBufferSizeBoundsWhatIsUnread(t *testing.T) {
	onEveryTransport(t, func(w *world) {
		cfg := &stream.Config{BufferSize: 128 << 10}
		l := w.listen(cfg)
		c, _ := w.dial(l, cfg), w.own(l.AcceptConn())
		limit := map[string]int{"shm": 128 << 10, "rdma": 320 << 10, "tcp": 2 << 20}[w.transport] // the kernel doubles it, and the link holds a frame
		Equal(w, "the stream is full early", len(w.fill(c)) <= limit, true)
	})
}

// With socket buffers as small as were asked for, some of these move 60 KB a second.
func TestASmallBufferSizeDoesNotStallTheStream(t *testing.T) {
	data := Pattern(1, 6<<20)
	onEveryTransport(t, func(w *world) {
		for _, sizes := range [][2]int{{1, 1}, {4 << 10, 4 << 10}, {4 << 10, 0}, {0, 4 << 10}, {32 << 10, 32 << 10}} {
			l := w.listen(&stream.Config{BufferSize: sizes[0]})
			c, s := w.dial(l, &stream.Config{BufferSize: sizes[1]}), w.own(l.AcceptConn())
			NoError(w, s.SetReadDeadline(time.Now().Add(Patience)))
			writing := Go(func() error { return errorOf(c.Write(data)) })
			w.expect(s, data)
			NoError(w, Await(w, writing))
		}
	})
}

func TestNoAllocationPerCall(t *testing.T) {
	onEveryTransport(t, func(w *world) {
		if w.config(nil).TLS != nil {
			w.Skip("crypto/tls allocates for each record that it reads")
		}
		c, s := w.pair()
		buf := make([]byte, 50<<10)
		Equal(w, "allocations", Allocations(200, func() {
			for _, n := range [...]int{8, len(buf)} {
				Must(c.Write(buf[:n]))
				Must(io.ReadFull(s, buf[:n]))
			}
			Must(0, s.Commit(len(Must(s.Reserve(1000)))))
			Must(0, c.Release(len(Must(c.Borrow()))))
		}), 0)
	})
}

func mappedLinks() int {
	return strings.Count(string(Must(os.ReadFile("/proc/self/maps"))), "/memfd:weft ")
}

func TestConnectionsLeaveNothing(t *testing.T) {
	onEveryTransport(t, func(w *world) {
		l := w.listen(nil)
		before, goroutines := descriptors(), runtime.NumGoroutine()
		for i := range Rounds(300) {
			c, s := Must(stream.Dial(Context(w), l.Addr().String(), w.config(nil))), Must(l.AcceptConn())
			w.write(c, make([]byte, 1000))
			if i%2 == 0 {
				Must(s.Borrow()) // and never released
			}
			NoError(w, errors.Join(c.SetDeadline(time.Now().Add(time.Hour)), c.Close(), s.Close()))
		}
		Eventually(w, "descriptors, goroutines and mappings are back", func() bool {
			runtime.GC()
			return descriptors() <= before && runtime.NumGoroutine() <= goroutines && mappedLinks() == 0
		})
	})
}

func TestTheBytesCrossTheRDMADevice(t *testing.T) {
	CrossesDevice(t, 4<<20, func() {
		onEveryTransport(t, func(w *world) {
			client, server := w.pair()
			written := Go(func() error { return errorOf(client.Write(Pattern(1, 4<<20))) })
			w.expect(server, Pattern(1, 4<<20))
			NoError(w, Await(w, written))
		})
	})
}

func TestBothEndsMakeManyShortWritesBeforeEitherReads(t *testing.T) {
	onEveryTransport(t, func(w *world) {
		client, server := w.pair()
		data := Pattern(1, 3*400)
		for _, c := range []*stream.Conn{client, server} {
			for short := range slices.Chunk(data, 3) {
				w.write(c, short)
			}
		}
		w.expect(client, data)
		w.expect(server, data)
	})
}
