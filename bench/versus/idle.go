//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"runtime"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/weft/weft"
)

const (
	crowdSize = 1000
	idleTime  = 5 * time.Second
)

// An idleCost is what a crowd of connections, with both ends in one process, costs while nothing is sent.
type idleCost struct {
	When      string
	Cores     float64
	BytesEach float64
}

func idleCrowd(name string) func(context.Context) ([]line, error) {
	return func(ctx context.Context) (lines []line, err error) {
		costs, err := runRole[[]idleCost](ctx, placement{}, role{Name: name})
		for _, c := range costs {
			lines = append(lines, line{
				detail: c.When, weft: fmt.Sprintf("%.2f%% of a core, %.1f KiB each", 100*c.Cores, c.BytesEach/1024),
				target: "< 0.5%, ≤ 96 KiB", verdict: verdict(c.Cores < 0.005 && c.BytesEach <= 96<<10),
			})
		}
		return lines, err
	}
}

func standIdle(ctx context.Context) (err error) {
	d, err := weft.Open(nil)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, d.Close()) }()
	before := memoryInUse()
	hub, err := d.NewEndpoint(nil)
	if err != nil {
		return err
	}
	l, err := hub.Listen("shm://")
	if err != nil {
		return err
	}
	spokes, err := d.NewEndpoint(nil)
	if err == nil {
		err = dialMany(ctx, spokes, l.Addr().String(), crowdSize)
	}
	if err != nil {
		return err
	}
	return reportIdle(before, crowdSize, func() error { return errors.Join(useFully(ctx, d, spokes, hub), useFully(ctx, d, hub, spokes)) })
}

// reportIdle reports what so many connections cost as they are, and after use.
func reportIdle(memoryBefore int64, conns float64, use func() error) error {
	idle := func(when string) idleCost {
		busy := cpuTime()
		time.Sleep(idleTime)
		cores := float64(cpuTime()-busy) / float64(idleTime)
		return idleCost{when, cores, float64(memoryInUse()-memoryBefore) / conns}
	}
	costs := []idleCost{idle("just connected")}
	if err := use(); err != nil {
		return err
	}
	afterBulk := idle("5 s after bulk traffic")
	afterBulk.Cores = idle("").Cores // the first seconds went on freeing the pages
	return report(append(costs, afterBulk), nil)
}

// fillingSizes are messages or writes that touch every page of a ring and its bulk area.
var fillingSizes = append(slices.Repeat([]int{512}, 100), bulkSize)

const bulkSize = 2 << 20

// useFully sends those on each connection of from.
func useFully(ctx context.Context, d *weft.Domain, from, to *weft.Endpoint) error {
	out, in := make([]byte, bulkSize), make([]byte, bulkSize)
	done := weft.Notify{Counter: d.NewCounter()}
	for _, p := range from.Peers() {
		for _, size := range fillingSizes {
			if err := errors.Join(to.PostRecv(weft.Any(), in, done), p.Send(ctx, 0, out[:size])); err != nil {
				return err
			}
		}
	}
	return errors.Join(done.Counter.Drain(ctx), done.Counter.Err())
}

// memoryInUse returns this process's live heap and stacks, plus the shared memory of the whole system: that
// counts a memfd's pages whether or not they are mapped.
func memoryInUse() int64 {
	runtime.GC()
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	text, _ := os.ReadFile("/proc/meminfo")
	_, rest, _ := strings.Cut(string(text), "\nShmem:")
	var kib int64
	_, _ = fmt.Sscan(rest, &kib)
	return kib<<10 + int64(stats.HeapAlloc+stats.StackInuse)
}

// cpuTime returns how long this process's threads have run.
func cpuTime() time.Duration {
	var t unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_PROCESS_CPUTIME_ID, &t) // every kernel has that clock
	return time.Duration(t.Nano())
}
