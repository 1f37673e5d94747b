package stream_test

import (
	"errors"
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/weft/weft/internal/connect"
	"github.com/weft/weft/internal/sys"
	. "github.com/weft/weft/internal/testenv"
	"github.com/weft/weft/stream"
)

// A crowd is so many Conns that have nothing to do with the calls that are measured. They are connected in pairs.
type crowd struct {
	listener *stream.Listener
	poller   *stream.Poller[int]
	conns    []*stream.Conn
	readers  sync.WaitGroup
}

func (k *crowd) pair(b *testing.B) (client, server *stream.Conn) {
	return Must(stream.Dial(b.Context(), k.listener.Addr().String(), nil)), Must(k.listener.AcceptConn())
}

func newCrowd(b *testing.B, addr string, size int, occupy func(*crowd, *stream.Conn)) *crowd {
	if limit := sys.MaxDescriptors(); uint64(size)+100 > limit {
		b.Skipf("%d connections need more than the %d descriptors allowed", size, limit)
	}
	k := &crowd{listener: Must(stream.Listen(addr, nil)), poller: stream.NewPoller[int]()}
	b.Cleanup(func() {
		for _, c := range k.conns {
			NoError(b, c.Close())
		}
		k.readers.Wait()
		NoError(b, k.listener.Close())
	})
	for len(k.conns) < size {
		c, s := k.pair(b)
		k.conns = append(k.conns, c, s)
		occupy(k, c)
		occupy(k, s)
	}
	Eventually(b, "the crowd is idle", func() bool { return hurryTrims(k.conns) })
	return k
}

// The calls are made on a connection from c to s.
var measuredCalls = []struct {
	name string
	call func(b *testing.B, k *crowd, c, s *stream.Conn) error
}{
	{"WriteRead", func(_ *testing.B, _ *crowd, c, s *stream.Conn) error {
		return errors.Join(errorOf(c.Write(oneByte[:])), errorOf(s.Read(oneByte[:])))
	}},
	{"Loans", func(_ *testing.B, _ *crowd, c, s *stream.Conn) error {
		return errors.Join(c.Commit(len(Must(c.Reserve(1)))), s.Release(len(Must(s.Borrow()))))
	}},
	{"SetDeadline", func(_ *testing.B, _ *crowd, c, _ *stream.Conn) error { return c.SetDeadline(time.Now().Add(time.Hour)) }},
	{"AddWaitRemove", func(b *testing.B, k *crowd, c, s *stream.Conn) error {
		defer k.poller.Remove(s)
		var out [1]stream.Ready[int]
		return errors.Join(k.poller.Add(s, 0), errorOf(c.Write(oneByte[:])), errorOf(k.poller.Wait(b.Context(), out[:])), errorOf(s.Read(oneByte[:])))
	}},
	{"DialAcceptShutdown", func(b *testing.B, k *crowd, _, _ *stream.Conn) error {
		c, s := k.pair(b)
		return errors.Join(s.Shutdown(b.Context()), c.Close())
	}},
}

var oneByte [1]byte

func benchmarkBeside(b *testing.B, occupy func(*crowd, *stream.Conn)) {
	for _, way := range [][2]string{{"shm", "shm://"}, {"tcp", "tcp://127.0.0.1:0"}} {
		for _, size := range []int{1000, 10_000} {
			b.Run(fmt.Sprintf("%s/%d", way[0], size), func(b *testing.B) {
				if err := new(connect.Config).Probe(way[0]); err != nil {
					b.Skip(err)
				}
				k := newCrowd(b, way[1], size, occupy)
				c, s := k.pair(b)
				k.conns = append(k.conns, c, s)
				for _, m := range measuredCalls {
					b.Run(m.name, func(b *testing.B) {
						for b.Loop() {
							Must(0, m.call(b, k, c, s))
						}
					})
				}
			})
		}
	}
}

func BenchmarkBesideIdleConnections(b *testing.B) {
	benchmarkBeside(b, func(_ *crowd, c *stream.Conn) { Must(0, c.SetDeadline(time.Now().Add(time.Hour))) })
}

func BenchmarkBesideParkedReaders(b *testing.B) {
	benchmarkBeside(b, func(k *crowd, c *stream.Conn) { k.readers.Go(func() { _ = readError(c) }) })
}

func BenchmarkBesidePollerMembers(b *testing.B) {
	benchmarkBeside(b, func(k *crowd, c *stream.Conn) { Must(0, k.poller.Add(c, 0)) })
}
