//go:build linux

// Package provider is the logic of the libfabric provider, on Weft's public API. Its types are libfabric's objects, and
// their methods follow libfabric's man pages. An error is a [fi.Errno], or else one that [Errno] turns into one.
//
// One lock guards a Domain and everything in it, and nothing waits while it is held. Whatever has to wait for a peer, as a
// dial does, runs on a goroutine, and the operations that need it wait in a list.
package provider

import (
	"context"
	"errors"
	"log/slog"
	"sync"

	"github.com/weft/weft"
	"github.com/weft/weft/libfabric/internal/fi"
	"github.com/weft/weft/rdma"
)

// A Domain is a fid_domain.
type Domain struct {
	cfg    Config
	log    *slog.Logger
	driver *rdma.Driver
	weft   *weft.Domain
	cq     *weft.CQ      // for every operation of the domain
	events *weft.PollSet // what blocking calls wait on

	mu          sync.Mutex
	completions [64]weft.Completion
	ops         opTable
	regions     map[uint64]*Region
	keyDomain   *weft.Domain // nil until a key is served or looked up
	latest      latestReceive
	short       shortBuffer
	waiters     []*waiter
	retries     retryPoller
	idle        idlePolls
	endpoints   []*Endpoint
	children    int // the objects that were opened on the domain, and are not closed
}

// OpenDomain is fi_domain.
func OpenDomain(cfg Config) (*Domain, error) {
	if err := cfg.complete(); err != nil {
		return nil, err
	}
	driver, err := rdma.New(&rdma.Config{Device: cfg.RDMADevice})
	if err != nil {
		return nil, err
	}
	d := &Domain{cfg: cfg, log: cfg.Logger, driver: driver, regions: map[uint64]*Region{}}
	weftConfig := cfg.weftConfig()
	weftConfig.RDMA = driver
	if d.weft, err = weft.Open(weftConfig); err != nil {
		return nil, errors.Join(err, driver.Close())
	}
	if d.cq, err = d.weft.NewCQ(maxOperations); err != nil {
		return nil, errors.Join(err, d.Close())
	}
	d.events = d.weft.NewPollSet()
	return d, nil
}

// Close is fi_close.
func (d *Domain) Close() error {
	d.lock()
	busy := d.children > 0
	if !busy {
		d.retries.stop()
	}
	d.unlock()
	if busy {
		return fi.EBUSY
	}
	err := d.weft.Close()
	if d.keyDomain != nil {
		err = errors.Join(err, d.keyDomain.Close())
	}
	d.logClose(errors.Join(err, d.driver.Close()))
	return nil
}

// logClose reports what closing has dropped. To libfabric that is no error: the object is gone.
func (d *Domain) logClose(err error) {
	if err != nil {
		d.log.Warn("weft: closing has dropped something", "err", err)
	}
}

// lock takes the domain's lock, and posts the receives that were deferred before the call that takes it.
func (d *Domain) lock() {
	d.mu.Lock()
	d.takeDeferred()
	d.postLatest()
}

// unlock also wakes the blocking calls whose wait has ended.
func (d *Domain) unlock() {
	for _, w := range d.waiters {
		if w.ready() {
			w.wake()
		}
	}
	d.mu.Unlock()
}

// progress polls Weft once, and handles what has completed. It returns how many operations that was.
func (d *Domain) progress() int {
	done := d.completions[:d.cq.Poll(d.completions[:])]
	for i := range done {
		c := &done[i]
		d.ops.at(c.ID).completed(c)
		c.From = nil
	}
	return len(done)
}

// drain handles the completions that are ready now.
func (d *Domain) drain() {
	for range maxOperations / len(d.completions) {
		if d.progress() < len(d.completions) {
			return
		}
	}
}

// release is the part of fi_close that is the same for every object that others may use. It needs the lock.
func (d *Domain) release(users int) error {
	if users > 0 {
		return fi.EBUSY
	}
	d.children--
	return nil
}

// logLimit says which limit was reached, and how to raise it.
func (d *Domain) logLimit(what, variable string, value int) {
	d.log.Log(context.Background(), LevelAlways, "weft: "+what+"; raise "+variable, "limit", value)
}
