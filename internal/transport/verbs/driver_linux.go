//go:build amd64 || arm64

package verbs

import (
	"fmt"
	"maps"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weft/weft/internal/ibv"
)

// A Driver has each device open for as long as a link uses it. The kernel may not finish removing one before that ends.
type Driver struct {
	settings Settings
	listing  atomic.Pointer[listing]
	lister   sync.Mutex // a burst of connections shares one listing

	mu       sync.Mutex
	devices  map[string]*device
	closed   bool
	failures map[routeKey]time.Time // when each route last failed
	// unshared has the devices that have refused a packet for a shared receive buffer, as Soft-RoCE would.
	unshared map[string]bool
}

type device struct {
	*ibv.Device
	unused chan struct{}
	change atomic.Pointer[change] // the latest to a port

	// The driver's lock guards these.
	users int
	pairs map[*pair]struct{}

	mu     sync.Mutex
	groups []*group
}

type change struct {
	port int
	news string
	at   time.Time
}

// NewDriver returns a driver that has not yet looked at the machine.
func NewDriver(s Settings) *Driver {
	return &Driver{settings: s, devices: map[string]*device{}, failures: map[routeKey]time.Time{}, unshared: map[string]bool{}}
}

var errDriverClosed = fmt.Errorf("the RDMA driver is closed: %w", net.ErrClosed)

// open returns a pair that is yet to be connected.
func (d *Driver) open(o pairOptions) (*pair, error) {
	if !o.at.HasGID(o.at.gid) {
		return nil, fmt.Errorf("%v has lost its GID %v", o.at, o.at.gid.Addr)
	}
	dev, err := d.acquire(o.at.Device)
	if err != nil {
		return nil, err
	}
	p := newPair(d, dev, o)
	if err = p.open(); err == nil {
		err = d.enlist(p)
	}
	if err != nil {
		p.free()
		return nil, err
	}
	return p, nil
}

func (d *Driver) acquire(name string) (*device, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if dev := d.devices[name]; dev != nil {
		dev.users++
		return dev, nil
	}
	dev := &device{users: 1, pairs: map[*pair]struct{}{}, unused: make(chan struct{})}
	opened, err := ibv.Open(name, func(port int, news string) {
		dev.change.Store(&change{port, news, time.Now()})
		d.listing.Store(nil)
	})
	if err != nil {
		return nil, err
	}
	dev.Device, d.devices[name] = opened, dev
	go d.watch(dev)
	return dev, nil
}

func (d *Driver) enlist(p *pair) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.closed {
		return errDriverClosed
	} else if d.devices[p.device.Name] != p.device {
		return p.device.gone()
	}
	p.device.pairs[p] = struct{}{}
	return nil
}

func (dev *device) gone() error {
	return fmt.Errorf("the RDMA device %s has failed or was removed", dev.Name)
}

// explain adds to the error of a link what has lately happened to its port.
func (dev *device) explain(err error, port int) error {
	if c := dev.change.Load(); c != nil && c.port == port && time.Since(c.at) < 10*time.Minute {
		return fmt.Errorf("%w; port %d of %s %s %v ago", err, port, dev.Name, c.news, time.Since(c.at).Round(time.Second))
	}
	return err
}

// sharesReceives reports whether links in different protection domains can have one receive queue.
func (d *Driver) sharesReceives(dev *device) bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	return dev.MaxSharedWR >= maxSharedSlots && !dev.SoftRoCE && !d.unshared[dev.Name]
}

func (d *Driver) stopSharingReceives(dev *device) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.unshared[dev.Name] = true
}

// linksOn returns how many links use a port.
func (d *Driver) linksOn(port ibv.Port) (n int) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if dev := d.devices[port.Device]; dev != nil {
		for p := range dev.pairs {
			if p.at.Number == port.Number {
				n++
			}
		}
	}
	return n
}

func (d *Driver) watch(dev *device) {
	select {
	case <-dev.unused:
		return
	case <-dev.Failed():
	}
	d.listing.Store(nil)
	d.mu.Lock()
	d.forget(dev)
	pairs := slices.Collect(maps.Keys(dev.pairs))
	d.mu.Unlock()
	for _, p := range pairs {
		p.startFailing(dev.gone())
	}
}

// forget has the next link open a device of that name afresh.
func (d *Driver) forget(dev *device) {
	if d.devices[dev.Name] == dev {
		delete(d.devices, dev.Name)
	}
}

func (d *Driver) release(p *pair) {
	d.mu.Lock()
	defer d.mu.Unlock()
	dev := p.device
	delete(dev.pairs, p)
	dev.users--
	if dev.users == 0 {
		d.forget(dev)
		close(dev.unused)
		_ = dev.Close() // nothing of it is in use
	}
}

// Close fails the links that are still in use, and waits until those that were closed are freed.
func (d *Driver) Close() {
	d.mu.Lock()
	d.closed = true
	var pairs []*pair
	for _, dev := range d.devices {
		pairs = slices.AppendSeq(pairs, maps.Keys(dev.pairs))
	}
	d.mu.Unlock()
	var ends []chan struct{}
	for _, p := range pairs {
		if p.closed.Load() {
			ends = append(ends, p.freed)
		} else {
			p.startFailing(errDriverClosed)
			ends = append(ends, p.destroyed)
		}
	}
	for _, ended := range ends {
		<-ended
	}
}
