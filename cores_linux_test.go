package weft_test

import (
	"sync"
	"testing"

	"github.com/weft/weft"
	. "github.com/weft/weft/internal/testenv"
)

// BenchmarkManyPeers has 16 goroutines on 16 connections between one pair of endpoints. Each sends on its own connection and
// receives from the other end of it, so the locks that they contend for are those that connections share:
//
//	go test -run '^$' -bench ManyPeers -cpu 16 -mutexprofile mutex.out -blockprofile block.out
//
// The first goroutine that waits for one of the engine's locks shows only in the second profile.
func BenchmarkManyPeers(b *testing.B) {
	for _, transport := range []struct{ name, addr string }{{"shm", "shm://"}, {"tcp", "tcp://127.0.0.1:0"}} {
		b.Run(transport.name+"/8KiB", func(b *testing.B) { benchmarkManyPeers(b, transport.addr, 8<<10) })
		b.Run(transport.name+"/64B", func(b *testing.B) { benchmarkManyPeers(b, transport.addr, 64) })
	}
}

func benchmarkManyPeers(b *testing.B, addr string, size int) {
	const peers = 16
	d := Must(weft.Open(nil))
	defer func() { NoError(b, d.Close()) }()
	sender, receiver := Must(d.NewEndpoint(nil)), Must(d.NewEndpoint(nil))
	addr = Must(receiver.Listen(addr)).Addr().String()
	var running sync.WaitGroup
	var loops []func()
	for i := range peers {
		to := Must(sender.Dial(forever, addr))
		NoError(b, to.Send(forever, 0, nil))
		from := Must(receiver.Recv(forever, weft.Any(), nil)).From
		out, in := Pattern(uint64(i), size), make([]byte, size)
		loops = append(loops, func() {
			if err := sendToSelf(to, receiver, from, out, in, (b.N+i)/peers); err != nil {
				b.Error(err)
			}
		})
	}
	b.SetBytes(int64(size))
	b.ReportAllocs()
	b.ResetTimer()
	for _, loop := range loops {
		running.Go(loop)
	}
	running.Wait()
	b.StopTimer()
}

// sendToSelf sends count messages to one end of a connection, and receives each from the other end.
func sendToSelf(to *weft.Peer, receiver *weft.Endpoint, from *weft.Peer, out, in []byte, count int) error {
	for range count {
		if err := to.Send(forever, 0, out); err != nil {
			return err
		}
		if _, err := receiver.Recv(forever, weft.Match{From: from}, in); err != nil {
			return err
		}
	}
	return nil
}
