package mad

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"os"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"
)

// A KernelPort is a port of this machine, through /dev/infiniband/umadN. The kernel cuts a long datagram into packets, and
// joins those that come, if its class has a header for that (RMPP). It needs Linux, and as a rule root.
//
// A multi-plane adapter, such as ConnectX-8, has one device for subnet management and another for all other classes. A
// KernelPort then uses both, and its subnet management sees one plane.
type KernelPort struct {
	machine machine
	skipped []string
	// smi is for subnet management, and gsi for the other classes. They differ only on a multi-plane adapter.
	smi, gsi *umad
	in       []byte

	// With two devices, a goroutine reads each.
	arrivals chan arrival
	closed   chan struct{}
	readers  sync.WaitGroup

	mu      sync.Mutex // for registering and writing
	mark    io.Closer  // which is open for as long as the port has a subnet manager
	closing sync.Once
}

// A Service is what an agent at a port speaks.
type Service struct {
	_ struct{}

	Class   Class
	Version uint8
	OUI     uint32 // of the vendor, for the classes from 0x30 to 0x4f
}

// A machine is the kernel's files.
type machine struct {
	class fs.FS                                 // /sys/class
	open  func(name string) (deviceFile, error) // in /dev/infiniband, without waiting
}

// OpenKernel opens a port of this machine. Its methods are safe from any goroutine, but Receive only from one at a time.
func OpenKernel(cfg *KernelConfig) (*KernelPort, error) {
	return machine{os.DirFS("/sys/class"), openDevice}.openPort(cmp.Or(cfg, &KernelConfig{}))
}

func (m machine) openPort(cfg *KernelConfig) (*KernelPort, error) {
	chosen, skipped, err := cfg.choose(sysfs{m.class})
	if err != nil {
		return nil, fmt.Errorf("mad: %w", err)
	}
	p := &KernelPort{machine: m, skipped: skipped, closed: make(chan struct{})}
	p.gsi, err = m.openUmad(chosen.gsi)
	if err != nil {
		return nil, err
	}
	if chosen.smi == chosen.gsi {
		p.smi = p.gsi
		return p, nil
	}
	p.smi, err = m.openUmad(chosen.smi)
	if err != nil {
		return nil, errors.Join(err, p.gsi.close())
	}
	p.arrivals = make(chan arrival)
	p.readers.Go(func() { p.forward(p.smi) })
	p.readers.Go(func() { p.forward(p.gsi) })
	return p, nil
}

func (m machine) openUmad(port localPort) (*umad, error) {
	file, err := m.open(port.file)
	switch {
	case errors.Is(err, fs.ErrPermission):
		return nil, fmt.Errorf("mad: %v needs root, or the right to read and write its device: %w", port, err)
	case err != nil:
		return nil, fmt.Errorf("mad: %v: %w; a container needs /dev/infiniband", port, err)
	}
	return &umad{port: port, file: file, agents: map[Service]uint32{}}, nil
}

// String returns "port 1 of mlx5_0", "port 1 of mlx5_0 with port 1 of smi0" or the like.
func (p *KernelPort) String() string { return portPair{smi: p.smi.port, gsi: p.gsi.port}.String() }

// Skipped says which ports were passed over, and why, as in "port 1 of mlx5_2 is down".
func (p *KernelPort) Skipped() []string { return slices.Clone(p.skipped) }

func (p *KernelPort) deviceFor(class Class) *umad {
	if class.isSubnetManagement() {
		return p.smi
	}
	return p.gsi
}

// Serve has Receive give the requests of a service that have one of these methods. Without it, only replies come.
func (p *KernelPort) Serve(s Service, methods ...Method) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.deviceFor(s.Class).register(s, methods)
}

// MarkManager tells the fabric that this port has a subnet manager, until Close. Receive then gives the requests for one,
// and for its administrator. It fails if the port has one already.
func (p *KernelPort) MarkManager() error {
	const trap, getTable, getTrace, getMulti, remove = 0x05, 0x12, 0x13, 0x14, 0x15
	p.mu.Lock()
	defer p.mu.Unlock()
	mark, err := p.machine.open("issm" + strings.TrimPrefix(p.smi.port.file, "umad"))
	if errors.Is(err, syscall.EAGAIN) {
		return fmt.Errorf("mad: %v has a subnet manager already", p)
	} else if err != nil {
		return fmt.Errorf("mad: %v cannot have a subnet manager: %w", p, err)
	}
	err = errors.Join(
		p.smi.register(Service{Class: DirectedRoute, Version: 1}, []Method{Get, Set}),
		p.smi.register(Service{Class: SubnetManagement, Version: 1}, []Method{Get, Set, trap}),
		p.gsi.register(Service{Class: administration, Version: 2}, []Method{Get, Set, getTable, getTrace, getMulti, remove}),
	)
	if err != nil { // or other managers would wait for one that never answers
		return errors.Join(err, mark.Close())
	}
	p.mark = mark
	return nil
}

// Send implements Port. The kernel drops a reply that comes after the timeout, and until then refuses another request of the
// same class and transaction.
func (p *KernelPort) Send(d Datagram, timeout time.Duration) error {
	e, err := envelopeOf(d, p)
	if err != nil {
		return err
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.deviceFor(e.class).write(e, timeout)
}

// Receive implements Port.
func (p *KernelPort) Receive(pool *Pool) (Datagram, error) {
	a := p.nextArrival()
	if a.err != nil {
		return Datagram{}, a.err
	}
	return received(pool, p, a.from, a.bytes, a.status)
}

func (p *KernelPort) nextArrival() arrival {
	if p.smi == p.gsi {
		return p.gsi.read(&p.in)
	}
	select {
	case a := <-p.arrivals:
		return a
	case <-p.closed:
		return arrival{err: p.gsi.failure(net.ErrClosed)}
	}
}

// forward hands what a device reads to Receive. Two buffers are enough: when Receive takes one, it has finished with the other.
func (p *KernelPort) forward(u *umad) {
	var buffers [2][]byte
	for i := 0; ; i ^= 1 {
		select {
		case p.arrivals <- u.read(&buffers[i]):
		case <-p.closed:
			return
		}
	}
}

// Close implements Port.
func (p *KernelPort) Close() error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.mark != nil {
		_ = p.mark.Close() // nothing was written to it
	}
	p.closing.Do(func() { close(p.closed) })
	err := errors.Join(p.smi.close(), p.gsi.close())
	p.readers.Wait()
	return err
}
