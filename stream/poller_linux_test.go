package stream_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"testing"
	"time"

	"github.com/weft/weft"
	"github.com/weft/weft/internal/sys"
	. "github.com/weft/weft/internal/testenv"
	"github.com/weft/weft/stream"
)

func TestAPollerReportsInArrivalOrder(t *testing.T) {
	onEveryTransport(t, func(w *world) {
		l, p := w.listen(nil), stream.NewPoller[string]()
		clients, servers := map[string]*stream.Conn{}, map[string]*stream.Conn{}
		for _, name := range []string{"a", "b", "c", "d", "e"} {
			clients[name], servers[name] = w.dial(l, nil), w.own(l.AcceptConn())
			NoError(w, p.Add(servers[name], name))
		}
		out := make([]stream.Ready[string], 8)
		wait := func(ctx context.Context) (names string, err error) {
			n, err := p.Wait(ctx, out)
			for _, r := range out[:n] {
				Equal(w, "the connection", r.Conn, servers[r.Value])
				names += r.Value
			}
			return names, err
		}
		// What is ready stays so, and so shows when the next has come.
		next := func(want string) {
			w.Helper()
			var got string
			Eventually(w, "enough are ready", func() bool {
				got = Must(wait(w.ctx))
				return len(got) >= len(want)
			})
			Equal(w, "the connections reported", got, want)
		}
		nothing := func() { w.Helper(); ErrorIs(w, errorOf(wait(Briefly(w))), context.DeadlineExceeded) }

		nothing()
		for i, name := range []string{"d", "a", "c"} {
			w.write(clients[name], []byte("one"))
			w.write(clients[name], []byte("two"))
			next("dac"[:i+1])
		}
		w.expect(servers["d"], []byte("onetwo"))
		w.expect(servers["a"], []byte("on"))
		next("ac")
		Equal(w, "the first of two", out[:Must(p.Wait(w.ctx, out[:1]))][0].Value, "a")
		next("ca")

		p.Remove(servers["c"])
		NoError(w, clients["a"].Close())
		w.expect(servers["a"], []byte("etwo"))
		next("a")
		Equal(w, "its error", readError(servers["a"]), io.EOF)
		NoError(w, clients["b"].Abort())
		next("b")
		ErrorIs(w, readError(servers["b"]), weft.ErrPeerLost)
		w.write(clients["e"], []byte("never"))
		NoError(w, servers["e"].Close())
		nothing()

		NoError(w, p.Add(servers["c"], "c"))
		next("c")
		Must(servers["c"].Borrow())
		nothing()
		NoError(w, servers["c"].Release(1))
		next("c")

		ErrorSays(w, stream.NewPoller[int]().Add(servers["c"], 1), "in a Poller already")
		ErrorIs(w, p.Add(servers["e"], "e"), net.ErrClosed)
		ErrorSays(w, errorOf(p.Wait(w.ctx, nil)), "room")
		p.Remove(servers["c"])
		waiting := Go(func() error { return errorOf(p.Wait(w.ctx, make([]stream.Ready[string], 1))) })
		NoError(w, errors.Join(p.Close(), p.Close()))
		ErrorIs(w, Await(w, waiting), net.ErrClosed)
		NoError(w, stream.NewPoller[int]().Add(servers["d"], 1))
	})
}

func TestAPollerSeesWhatAnUnpromptedReadLeavesOver(t *testing.T) {
	onEveryTransport(t, func(w *world) {
		c, s := w.pair()
		p, out := stream.NewPoller[int](), make([]stream.Ready[int], 1)
		NoError(w, p.Add(s, 0))
		for range 10 {
			ErrorIs(w, errorOf(p.Wait(Briefly(w), out)), context.DeadlineExceeded)
			w.write(c, []byte("ab"))
			w.expect(s, []byte("a"))
			NoError(w, errorOf(p.Wait(w.ctx, out)))
			w.expect(s, []byte("b"))
		}
		NoError(w, s.CloseRead())
		NoError(w, errorOf(p.Wait(w.ctx, out)))
	})
}

func TestAPollerReportsEachReadDeadlineOnce(t *testing.T) {
	onEveryTransport(t, func(w *world) {
		c, s := w.pair()
		p, past := stream.NewPoller[int](), time.Unix(1, 0)
		wait := func(ctx context.Context) error { return errorOf(p.Wait(ctx, make([]stream.Ready[int], 1))) }
		wakes := func(deadline time.Time) {
			w.Helper()
			_, waiting := Asleep(w, wait)
			NoError(w, s.SetReadDeadline(deadline))
			NoError(w, Await(w, waiting))
		}
		NoError(w, errors.Join(s.SetReadDeadline(past), p.Add(s, 0), wait(w.ctx)))
		wakes(past)
		wakes(time.Now().Add(10 * time.Millisecond))
		ErrorIs(w, readError(s), os.ErrDeadlineExceeded)

		NoError(w, errors.Join(s.SetReadDeadline(past), s.SetReadDeadline(time.Now().Add(time.Hour)), s.SetWriteDeadline(past)))
		ErrorIs(w, wait(Briefly(w)), context.DeadlineExceeded)

		wakes(past)
		w.write(c, []byte("hidden"))
		ErrorIs(w, wait(Briefly(w)), context.DeadlineExceeded)
		wakes(time.Time{})
		w.expect(s, []byte("hidden"))
	})
}

func TestOneGoroutineServesThousands(t *testing.T) {
	onEveryTransport(t, func(w *world) {
		const rounds = 3
		conns := 2000
		if sys.Race || w.config(nil).TLS != nil {
			conns = 200
		} else if w.transport == "rdma" {
			conns = 50 // each end locks a megabyte
		}
		l, p := w.listen(nil), stream.NewPoller[int]()
		var clients []*stream.Conn
		for i := range conns {
			clients = append(clients, w.dial(l, nil))
			NoError(w, p.Add(w.own(l.AcceptConn()), i))
		}
		serving := Go(func() error {
			out, buf := make([]stream.Ready[int], 64), make([]byte, 1)
			for open := conns; open > 0; {
				for _, r := range out[:Must(p.Wait(w.ctx, out))] {
					if _, err := r.Conn.Read(buf); errors.Is(err, io.EOF) {
						open--
					} else if _, err := fmt.Fprintf(r.Conn, "%s%d ", buf, r.Value); err != nil {
						return err
					}
				}
			}
			return nil
		})
		for range rounds {
			for _, c := range clients {
				w.write(c, []byte("xy"))
			}
			for i, c := range clients {
				w.expect(c, fmt.Appendf(nil, "x%d y%d ", i, i))
			}
		}
		for _, c := range clients {
			NoError(w, c.CloseWrite())
		}
		NoError(w, Await(w, serving))
	})
}
