package progress

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"sync/atomic"
	"testing"
	"time"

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
	engine *Engine
	handle Handle
	looks  atomic.Int64
	frames int
	came   Cond
}

func (p *tap) Ready(want transport.Events) bool {
	p.looks.Add(1)
	return p.Link.Ready(want)
}

func (p *tap) Service() Status {
	h, _, err := p.Poll()
	if h.Kind != 0 {
		p.Release()
		p.frames++
	}
	p.engine.Broadcast(&p.came)
	if err != nil {
		return Ended
	}
	return Worked
}

func (p *tap) write() { p.far.Write(wire.Eager, 0, nil) }

// await drives the engine until holds is true.
func (p *tap) await(ctx context.Context, holds func() bool) (err error) {
	p.engine.Lock()
	defer p.engine.Unlock()
	for err == nil && !holds() {
		err = p.engine.Await(ctx, &p.came)
	}
	return err
}

func newTaps(t *testing.T, n int) (*Engine, []*tap) {
	e := Must(New())
	taps := make([]*tap, n)
	for i := range taps {
		memfd, sockets := Must(shm.NewFile()), Must(unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0))
		near, far := os.NewFile(uintptr(sockets[0]), ""), os.NewFile(uintptr(sockets[1]), "")
		p := &tap{Link: Must(shm.Open(memfd, near, true)), far: Must(shm.Open(memfd, far, false)), engine: e}
		sys.CloseFD(memfd)
		e.Lock()
		NoError(t, errors.Join(near.Close(), far.Close(), e.Add(&p.handle, p, p)))
		e.Unlock()
		taps[i] = p
	}
	t.Cleanup(func() {
		for _, p := range taps {
			NoError(t, errors.Join(p.far.Close(), p.await(context.Background(), func() bool { return p.handle.ended })))
		}
		NoError(t, e.Close())
		ErrorIs(t, taps[0].await(context.Background(), func() bool { return false }), net.ErrClosed)
	})
	return e, taps
}

func locked(e *Engine, holds func() bool) func() bool {
	return func() bool {
		e.Lock()
		defer e.Unlock()
		return holds()
	}
}

func TestWithoutCallersTheBackgroundServesAndThenSleeps(t *testing.T) {
	e, taps := newTaps(t, 1)
	p := taps[0]
	for round := 1; round <= 20; round++ {
		e.Lock()
		e.Touch(&p.handle)
		e.Poll() // leaves the link unarmed, so that only the alarm can find the frame
		p.write()
		e.Unlock()
		Eventually(t, "the frame is served", locked(e, func() bool { return p.frames == round }))
		Eventually(t, "no timer runs", locked(e, func() bool { return !e.alarmSet && p.handle.armed }))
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
		for !locked(e, holds)() {
			busy.write()
			sent++
			NoError(t, errors.Join(ctx.Err(), busy.await(ctx, func() bool { return busy.frames == sent })))
		}
	}
	keepBusyUntil(func() bool { return len(e.hot) == 1 && e.hot[0] == &busy.handle })
	looks, goal := idle.looks.Load(), sent+10_000
	keepBusyUntil(func() bool { return sent >= goal })
	Equal(t, "looks at an idle link", idle.looks.Load(), looks)

	idle.write()
	keepBusyUntil(func() bool { return idle.frames == 2 })
}

func TestAPollLeavesTheLinksArmedForASleeper(t *testing.T) {
	e, taps := newTaps(t, 1)
	p := taps[0]
	var never Cond
	_, sleeping := Asleep(t, func(ctx context.Context) error {
		e.Lock()
		defer e.Unlock()
		return e.Await(ctx, &never)
	})
	e.Lock()
	for frames := range 2 {
		e.Touch(&p.handle)
		e.Poll()
		Equal(t, "frames, and whether the link is armed", fmt.Sprint(p.frames, p.handle.armed), fmt.Sprint(frames, true))
		p.write()
	}
	for range loopStreak {
		e.pollBesideSleepers(time.Hour)
	}
	Equal(t, "a loop leaves it armed", p.handle.armed, false)
	e.Signal(&never)
	e.Unlock()
	NoError(t, Await(t, sleeping))
}
