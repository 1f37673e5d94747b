//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"sync"

	"github.com/weft/weft/internal/perf"
	"github.com/weft/weft/stream"
)

func streamRows(apart placement) []row {
	socket := baseline("Unix socket", apart)
	all := []row{compare("stream: latency 8 B", perf.Trial{Test: perf.Latency, Size: 8, Stream: true}, apart, ucx, target{1, 1})}
	for _, size := range []perf.Size{64 << 10, 1 << 20} {
		trial := perf.Trial{Test: perf.Bandwidth, Size: size, Stream: true}
		all = append(all,
			compare("stream: bandwidth "+size.String(), trial, apart, ucx, target{0.9, 1.3}),
			compare("stream: bandwidth "+size.String()+", Unix socket", trial, apart, socket, target{2.5, 2.5}))
	}
	besideSocket := func(name string, t perf.Trial, where placement, goal float64) row {
		return compare(name, t, where, baseline("Unix socket", where), target{goal, goal})
	}
	all = append(all,
		besideSocket("stream: gRPC 64 B, one caller", perf.Trial{Test: perf.Rate, Size: 64}, placement{service: service{"gRPC", 1}}, 2),
		besideSocket("stream: dial, exchange, close", perf.Trial{Test: perf.Latency, Size: 64}, placement{service: service{"dial", 1}}, 5),
		row{"stream: 5,000 idle connections", idleCrowd("idle streams")})
	for _, protocol := range []string{"gRPC", "HTTP"} {
		for cores, cpus := range [][]int{{cpus[0], cpus[0]}, nil} {
			for _, size := range []perf.Size{64, 4 << 10, 64 << 10, 1 << 20} {
				for _, callers := range []int{1, 16, 256} {
					name := fmt.Sprintf("cell: %s, cores %d, %v, callers %d", protocol, cores+1, size, callers)
					where := placement{cpus: cpus, service: service{protocol, callers}}
					all = append(all, besideSocket(name, perf.Trial{Test: perf.Rate, Size: size}, where, 0.9))
				}
			}
		}
	}
	return all
}

const idleStreams = 5000

// streamsIdle keeps a goroutine in Read at both ends of each connection.
func streamsIdle(ctx context.Context) error {
	before := memoryInUse()
	l, err := stream.Listen("shm://", nil)
	if err != nil {
		return err
	}
	bulk, buf, total := make([]byte, bulkSize), make([]byte, 1<<20), 0
	for _, size := range fillingSizes {
		total += size
	}
	var ends []*stream.Conn
	var arrived sync.WaitGroup
	for range idleStreams {
		client, dialErr := stream.Dial(ctx, l.Addr().String(), nil)
		if dialErr != nil {
			return dialErr
		}
		server, err := l.AcceptConn()
		if err != nil {
			return err
		}
		for _, c := range []*stream.Conn{client, server} {
			ends = append(ends, c)
			go func() {
				for left := total; left > 0; {
					n, _ := c.Read(buf) // one is written to at a time
					left -= n
				}
				arrived.Done()
				_, _ = io.ReadFull(c, buf[:1]) // for ever
			}()
		}
	}
	return reportIdle(before, idleStreams, func() (err error) {
		for _, c := range ends {
			arrived.Add(1)
			for _, size := range fillingSizes {
				_, writeErr := c.Write(bulk[:size])
				err = errors.Join(err, writeErr)
			}
			if err != nil {
				return err
			}
			arrived.Wait()
		}
		return nil
	})
}
