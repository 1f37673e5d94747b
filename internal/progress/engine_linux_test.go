package progress

import (
	"context"
	"errors"
	"net"
	"os"
	"sync/atomic"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/weft/weft/internal/sys"
	. "github.com/weft/weft/internal/testenv"
	"github.com/weft/weft/internal/transport"
	"github.com/weft/weft/internal/transport/shm"
	"github.com/weft/weft/internal/wire"
)

func TestMain(m *testing.M) { Main(m, nil) }

// A tap is a source that counts frames, on a link that counts how often it is looked at.
type tap struct {
	transport.Link
	far    transport.Link
	handle Handle
	looks  atomic.Int64
	frames int
	came   Cond
}

func (p *tap) Ready(want transport.Events) bool {
	p.looks.Add(1)
	return p.Link.Ready(want)
}

func (p *tap) Service(Turn) Status {
	h, _, err := p.Poll()
	switch {
	case err != nil:
		p.handle.CloseLink()
	case h.Kind == 0:
		return 0
	default:
		p.Release()
		p.frames++
		p.handle.MarkUsed()
	}
	p.came.Broadcast(&p.handle.Mutex)
	return Worked
}

func (p *tap) write() {
	p.far.Write(wire.Header{Kind: wire.Eager}, nil)
	_, _ = p.far.Flush()
}

// await polls until holds is true.
func (p *tap) await(ctx context.Context, holds func() bool) (err error) {
	p.handle.Lock()
	defer p.handle.Unlock()
	for err == nil && !holds() {
		err = p.handle.Poller.Wait(ctx, &p.handle.Mutex, &p.came)
	}
	return err
}

// has returns a function that reports whether p has had so many frames.
func (p *tap) has(frames int) func() bool {
	return func() bool {
		p.handle.Lock()
		defer p.handle.Unlock()
		return p.frames == frames
	}
}

func newTaps(t *testing.T, n int) (*Engine, []*tap) {
	e := Must(New(0))
	taps := make([]*tap, n)
	for i := range taps {
		memfd, sockets := Must(shm.NewFile()), Must(unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0))
		near, far := os.NewFile(uintptr(sockets[0]), ""), os.NewFile(uintptr(sockets[1]), "")
		p := &tap{Link: Must(shm.Open(memfd, near, true)), far: Must(shm.Open(memfd, far, false))}
		sys.CloseFD(memfd)
		p.handle.Lock()
		NoError(t, errors.Join(near.Close(), far.Close(), e.Add(&p.handle, p, p, nil)))
		p.handle.Start()
		p.handle.Unlock()
		taps[i] = p
	}
	t.Cleanup(func() {
		for _, p := range taps {
			NoError(t, errors.Join(p.far.Close(), p.await(context.Background(), func() bool { return p.handle.Link == nil })))
		}
		NoError(t, e.Close())
		ErrorIs(t, taps[0].await(context.Background(), func() bool { return false }), net.ErrClosed)
	})
	return e, taps
}

func TestWithoutCallersTheBackgroundServesAndThenSleeps(t *testing.T) {
	e, taps := newTaps(t, 1)
	p := taps[0]
	for round := 1; round <= 20; round++ {
		e.Poller.Poll() // leaves the link unarmed, so that only the alarm can find the frame
		p.write()
		Eventually(t, "the frame is served", p.has(round))
		Eventually(t, "no timer runs", func() bool { return !e.alarmSet.Load() && p.handle.armed.Load() })
	}
}

func TestIdleLinksAreNotPolledYetAreHeard(t *testing.T) {
	e, taps := newTaps(t, 50)
	for _, p := range taps {
		p.write()
		NoError(t, p.await(Context(t), func() bool { return p.frames == 1 }))
	}
	busy, idle, ctx := taps[0], taps[1], Context(t)
	sent := 1
	keepBusyUntil := func(holds func() bool) {
		for !holds() {
			busy.write()
			sent++
			NoError(t, errors.Join(ctx.Err(), busy.await(ctx, func() bool { return busy.frames == sent })))
		}
	}
	keepBusyUntil(func() bool { return e.OneLinkHot() && busy.handle.hot.Load() })
	e.scanning.Lock() // a goroutine may still have been looking at the old list
	looks, goal := idle.looks.Load(), sent+10_000
	e.scanning.Unlock()
	keepBusyUntil(func() bool { return sent >= goal })
	Equal(t, "looks at an idle link", idle.looks.Load(), looks)

	idle.write()
	keepBusyUntil(idle.has(2))
}

func TestAPollLeavesTheLinksArmedForASleeper(t *testing.T) {
	e, taps := newTaps(t, 1)
	p := taps[0]
	p.write()
	_, sleeping := Asleep(t, func(ctx context.Context) error { return p.await(ctx, func() bool { return p.frames == 2 }) })
	Eventually(t, "the link is armed", func() bool { return p.has(1)() && p.handle.armed.Load() && e.sleepers.Load() == 1 })
	e.Poller.Poll()
	Equal(t, "armed after a poll", p.handle.armed.Load(), true)
	p.write()
	NoError(t, Await(t, sleeping))
}

func TestALockedLinkHoldsUpNoOther(t *testing.T) {
	_, taps := newTaps(t, 2)
	locked, free := taps[0], taps[1]
	locked.handle.Lock()
	locked.write()
	for frames := 1; frames <= 100; frames++ {
		free.write()
		NoError(t, free.await(Context(t), func() bool { return free.frames == frames }))
	}
	_, sleeping := Asleep(t, func(ctx context.Context) error { return free.await(ctx, func() bool { return free.frames == 101 }) })
	free.write()
	NoError(t, Await(t, sleeping))
	locked.handle.Unlock()
	Eventually(t, "its own frame is served once it is unlocked", locked.has(1))
}
