//go:build amd64 || arm64

package verbs

import (
	"fmt"
	"maps"
	"net"
	"net/netip"
	"slices"
	"sync"
	"time"

	"github.com/weft/weft/internal/ibv"
	"github.com/weft/weft/internal/transport"
)

// A Driver has each device open for as long as a link uses it. The kernel may not finish removing one before that ends.
type Driver struct {
	settings Settings

	mu      sync.Mutex
	devices map[string]*device
	closed  bool

	ports    []ibv.Port
	listedAt time.Time
}

type device struct {
	*ibv.Device
	users  int
	pairs  map[*pair]struct{}
	unused chan struct{}
}

// NewDriver returns a driver that has not yet looked at the machine.
func NewDriver(s Settings) *Driver {
	return &Driver{settings: s, devices: map[string]*device{}}
}

var errDriverClosed = fmt.Errorf("the RDMA driver is closed: %w", net.ErrClosed)

// Probe implements transport.Driver.
func (d *Driver) Probe() error {
	pending, err := d.Open(netip.Addr{}, time.Second)
	if err == nil {
		pending.Close()
	}
	return err
}

// Open implements transport.Driver.
func (d *Driver) Open(local netip.Addr, peerTimeout time.Duration) (transport.PendingLink, error) {
	if ports := d.recentPorts(); ports != nil {
		if pending, err := d.openAmong(ports, local, peerTimeout); err == nil {
			return pending, nil
		}
	}
	ports, err := ibv.Ports()
	if err != nil {
		return nil, err
	}
	d.mu.Lock()
	d.ports, d.listedAt = ports, time.Now()
	d.mu.Unlock()
	return d.openAmong(ports, local, peerTimeout)
}

// recentPorts spares a burst of connections the listing, which opens every device.
func (d *Driver) recentPorts() []ibv.Port {
	d.mu.Lock()
	defer d.mu.Unlock()
	if time.Since(d.listedAt) > time.Second {
		return nil
	}
	return d.ports
}

func (d *Driver) openAmong(ports []ibv.Port, local netip.Addr, peerTimeout time.Duration) (transport.PendingLink, error) {
	at, err := d.settings.choose(ports, local)
	if err != nil {
		return nil, err
	}
	p := &pair{driver: d, timeout: peerTimeout, tether: -1, doorbell: -1, freed: make(chan struct{})}
	if p.device, err = d.acquire(at.Device); err != nil {
		return nil, err
	}
	if err = p.open(at); err == nil {
		err = d.enlist(p)
	}
	if err != nil {
		p.free()
		return nil, err
	}
	return newPendingLink(p, at), nil
}

func (d *Driver) acquire(name string) (*device, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	dev := d.devices[name]
	if dev == nil {
		opened, err := ibv.Open(name)
		if err != nil {
			return nil, err
		}
		dev = &device{Device: opened, pairs: map[*pair]struct{}{}, unused: make(chan struct{})}
		d.devices[name] = dev
		go d.watch(dev)
	}
	dev.users++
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

func (d *Driver) watch(dev *device) {
	select {
	case <-dev.unused:
		return
	case <-dev.Failed():
	}
	d.mu.Lock()
	d.forget(dev)
	pairs := slices.Collect(maps.Keys(dev.pairs))
	d.mu.Unlock()
	for _, p := range pairs {
		p.Fail(dev.gone())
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
	if dev.users--; dev.users == 0 {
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
	for _, p := range pairs {
		if p.closed.Load() {
			<-p.freed
		} else {
			p.Fail(errDriverClosed)
		}
	}
}
