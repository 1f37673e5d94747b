//go:build linux

package provider

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/weft/weft/libfabric/internal/fi"
)

// A waiter is a goroutine that sleeps until Weft has completed something, or another goroutine has made it ready.
type waiter struct {
	ready func() bool // it needs the lock
	wake  context.CancelFunc
}

// await handles completions until ready holds or ctx ends. It needs the lock, and releases it while it sleeps.
func (d *Domain) await(ctx context.Context, ready func() bool) error {
	for {
		if !ready() {
			d.progress()
		}
		if ready() {
			return nil
		}
		if err := ctx.Err(); err != nil {
			return err
		}
		d.sleep(ctx, ready)
	}
}

// budgetCheckPeriod is how often a program that is waiting in vain has its budgets checked.
const budgetCheckPeriod = time.Second

func (d *Domain) sleep(ctx context.Context, ready func() bool) {
	ctx, wake := context.WithTimeout(ctx, budgetCheckPeriod)
	defer wake()
	if len(d.waiters) == 0 { // a queue that is in a set costs more for each completion
		_ = d.events.Add(d.cq, 0)
	}
	w := &waiter{ready, wake}
	d.waiters = append(d.waiters, w)
	d.unlock()
	var ids [1]uint64
	_, err := d.events.Wait(ctx, ids[:])
	d.lock()
	d.waiters = slices.DeleteFunc(d.waiters, func(other *waiter) bool { return other == w })
	if len(d.waiters) == 0 {
		d.events.Remove(d.cq)
	}
	if Errno(err) == fi.ETIMEDOUT {
		d.checkBudgets()
	}
}

// waitable is what a CQ and a counter have in common.
type waitable struct {
	domain   *Domain
	blocking bool        // it has a wait object
	ready    func() bool // it has something for the program
	users    int         // the endpoints, regions and sets that it is bound to

	descriptor descriptor
	watcher    sync.WaitGroup     // the goroutine that will raise the descriptor
	stop       context.CancelFunc // ends it; nil if there is none
}

func (w *waitable) base() *waitable { return w }

func (w *waitable) open(d *Domain, blocking bool, ready func() bool) {
	d.lock()
	defer d.unlock()
	w.domain, w.blocking, w.ready = d, blocking, ready
	d.children++
}

// Close is fi_close.
func (w *waitable) Close() error {
	w.domain.lock()
	err := w.domain.release(w.users)
	if err == nil && w.stop != nil {
		w.stop()
	}
	w.domain.unlock()
	if err != nil {
		return err
	}
	w.watcher.Wait()
	return w.descriptor.close()
}

// Blocking reports whether it has a wait object.
func (w *waitable) Blocking() bool { return w.blocking }

// Descriptor is fi_control's FI_GETWAIT.
func (w *waitable) Descriptor() (int, error) {
	if !w.blocking {
		return 0, fi.ENOSYS
	}
	w.domain.lock()
	defer w.domain.unlock()
	fd, err := w.descriptor.open()
	w.rearm()
	return fd, err
}

// TryWait is fi_trywait.
func (w *waitable) TryWait() error {
	if !w.blocking {
		return fi.EINVAL
	}
	w.domain.lock()
	defer w.domain.unlock()
	w.domain.progress()
	if w.ready() {
		return fi.EAGAIN
	}
	w.rearm()
	return nil
}

// rearm has the descriptor, if the program has asked for one, be readable from when w is next ready.
func (w *waitable) rearm() {
	if !w.descriptor.isOpen {
		return
	}
	w.descriptor.lower()
	if w.stop != nil {
		return
	}
	ctx, stop := context.WithCancel(context.Background())
	w.stop = stop
	w.watcher.Go(func() {
		defer stop()
		w.domain.lock()
		defer w.domain.unlock()
		if w.domain.await(ctx, w.ready) == nil {
			w.descriptor.raise()
		}
		w.stop = nil
	})
}
