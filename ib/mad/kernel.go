package mad

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/netip"
	"os"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"
)

// A KernelPort is a port of this machine, through /dev/infiniband/umadN. The kernel cuts a long datagram into packets, and
// joins those that come, if its class has a header for that. It needs Linux, and as a rule root.
type KernelPort struct {
	local   localPort
	skipped []string
	device  *os.File
	in      []byte

	mu     sync.Mutex
	agents map[Service]uint32
	out    []byte
	mark   *os.File // which is open for as long as the port has a subnet manager
}

// A Service is what an agent at a port speaks.
type Service struct {
	_ struct{}

	Class   Class
	Version uint8
	OUI     uint32 // of the vendor, for the classes from 0x30 to 0x4f
}

// Each read and write has struct ib_user_mad_hdr before the datagram. QP, Q_Key and LID are big-endian, and the rest is in
// the host's order.
const (
	umadAgent, umadStatus, umadTimeout, umadLength = 0, 4, 8, 16
	umadQP, umadQKey, umadLID, umadServiceLevel    = 20, 24, 28, 30
	umadGlobal, umadGIDIndex, umadHopLimit         = 32, 33, 34
	umadGID, umadPKeyIndex                         = 36, 56
	umadHeader                                     = 64
)

// OpenKernel opens a port of this machine. Its methods are safe from any goroutine, but Receive only from one at a time.
func OpenKernel(cfg *KernelConfig) (*KernelPort, error) {
	local, skipped, err := cmp.Or(cfg, &KernelConfig{}).choose(listLocalPorts(os.DirFS("/sys/class")))
	if err != nil {
		return nil, fmt.Errorf("mad: %w", err)
	}
	device, err := os.OpenFile("/dev/infiniband/"+local.file, os.O_RDWR, 0)
	switch {
	case errors.Is(err, fs.ErrPermission):
		return nil, fmt.Errorf("mad: %v needs root, or the right to read and write its device: %w", local, err)
	case err != nil:
		return nil, fmt.Errorf("mad: %v: %w; a container needs /dev/infiniband", local, err)
	}
	return &KernelPort{local: local, skipped: skipped, device: device, in: make([]byte, umadHeader+Size), agents: map[Service]uint32{}}, nil
}

// String returns "port 1 of mlx5_0" or the like.
func (p *KernelPort) String() string { return p.local.String() }

// Skipped says which ports were passed over, and why, as in "port 1 of mlx5_2 is down".
func (p *KernelPort) Skipped() []string { return slices.Clone(p.skipped) }

// Serve has Receive give the requests of a service that have one of these methods. Without it, only replies come.
func (p *KernelPort) Serve(s Service, methods ...Method) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.register(s, methods)
}

// MarkManager tells the fabric that this port has a subnet manager, until Close. Receive then gives the requests for one,
// and for its administrator. It fails if the port has one already.
func (p *KernelPort) MarkManager() error {
	const trap, getTable, getTrace, getMulti, remove = 0x05, 0x12, 0x13, 0x14, 0x15
	p.mu.Lock()
	defer p.mu.Unlock()
	mark, err := os.OpenFile("/dev/infiniband/issm"+strings.TrimPrefix(p.local.file, "umad"), os.O_RDWR|syscall.O_NONBLOCK, 0)
	if errors.Is(err, syscall.EAGAIN) {
		return fmt.Errorf("mad: %v has a subnet manager already", p)
	} else if err != nil {
		return fmt.Errorf("mad: %v cannot have a subnet manager: %w", p, err)
	}
	err = errors.Join(
		p.register(Service{Class: DirectedRoute, Version: 1}, []Method{Get, Set}),
		p.register(Service{Class: SubnetManagement, Version: 1}, []Method{Get, Set, trap}),
		p.register(Service{Class: administration, Version: 2}, []Method{Get, Set, getTable, getTrace, getMulti, remove}),
	)
	if err != nil { // or other managers would wait for one that never answers
		return errors.Join(err, mark.Close())
	}
	p.mark = mark
	return nil
}

// register makes a struct ib_user_mad_reg_req2.
func (p *KernelPort) register(s Service, methods []Method) error {
	request := make([]byte, 40)
	if request[8], request[9] = byte(s.Class), s.Version; !s.Class.isSubnetManagement() {
		native.PutUint32(request[4:], 1) // the queue pair
	}
	for _, m := range methods {
		mask := request[16+m&0x7f/64*8:]
		native.PutUint64(mask, native.Uint64(mask)|1<<(m%64))
	}
	if native.PutUint32(request[32:], s.OUI); s.Class == administration || s.Class.hasOUI() {
		request[36] = 1 // the version of the protocol for several packets
	}
	switch err := registerAgent(p.device, request); {
	case errors.Is(err, syscall.EPROTONOSUPPORT):
		return fmt.Errorf("mad: %v has no subnet management, as with Ethernet or a virtual function: %w", p, errors.ErrUnsupported)
	case err != nil:
		return fmt.Errorf("mad: %v refuses an agent of class %#02x: %w", p, uint8(s.Class), err)
	}
	p.agents[s] = native.Uint32(request)
	return nil
}

func (p *KernelPort) agentFor(e envelope) (uint32, error) {
	s := Service{Class: e.class, Version: e.bytes[2]}
	if e.class.hasOUI() && len(e.bytes) >= ouiAt+4 {
		s.OUI = be.Uint32(e.bytes[ouiAt:]) & (1<<24 - 1)
	}
	if _, ok := p.agents[s]; !ok {
		if err := p.register(s, nil); err != nil {
			return 0, err
		}
	}
	return p.agents[s], nil
}

// Send implements Port.
func (p *KernelPort) Send(d Datagram, timeout time.Duration) error {
	e, err := envelopeOf(d, p)
	if err != nil {
		return err
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	agent, err := p.agentFor(e)
	if err != nil {
		return err
	}
	var b [umadHeader]byte
	native.PutUint32(b[umadAgent:], agent)
	native.PutUint32(b[umadTimeout:], uint32(min((timeout+time.Millisecond-1).Milliseconds(), 1<<30)))
	be.PutUint32(b[umadQP:], e.QP)
	be.PutUint32(b[umadQKey:], e.QKey)
	be.PutUint16(b[umadLID:], e.LID)
	native.PutUint16(b[umadPKeyIndex:], e.PKeyIndex)
	if b[umadServiceLevel] = e.ServiceLevel; e.GID.IsValid() {
		b[umadGlobal], b[umadGIDIndex], b[umadHopLimit], *(*[16]byte)(b[umadGID:]) = 1, e.GIDIndex, 64, e.GID.As16()
	}
	p.out = append(append(p.out[:0], b[:]...), e.bytes...)
	if _, err := p.device.Write(p.out); err != nil {
		return p.failure(err)
	}
	return nil
}

// Receive implements Port.
func (p *KernelPort) Receive(pool *Pool) (Datagram, error) {
	n, err := p.device.Read(p.in)
	for errors.Is(err, syscall.ENOSPC) { // the header has come, with the whole length
		p.in = make([]byte, max(int(native.Uint32(p.in[umadLength:])), len(p.in))+umadHeader)
		n, err = p.device.Read(p.in)
	}
	if err != nil {
		return Datagram{}, p.failure(err)
	}
	b := p.in[:max(n, umadHeader)]
	from := Address{
		LID: be.Uint16(b[umadLID:]), QP: be.Uint32(b[umadQP:]), ServiceLevel: b[umadServiceLevel], PKeyIndex: native.Uint16(b[umadPKeyIndex:]),
	}
	if b[umadGlobal] != 0 {
		from.GID, from.GIDIndex = netip.AddrFrom16([16]byte(b[umadGID:])), b[umadGIDIndex]
	}
	return received(pool, p, from, b[umadHeader:min(len(b), umadHeader+MaxSize)], native.Uint32(b[umadStatus:]))
}

func (p *KernelPort) failure(err error) error {
	if errors.Is(err, os.ErrClosed) {
		err = net.ErrClosed
	}
	return fmt.Errorf("mad: %v: %w", p, err)
}

// Close implements Port.
func (p *KernelPort) Close() error {
	p.mu.Lock()
	_ = p.mark.Close() // nothing was written to it, if there is one
	p.mu.Unlock()
	if err := p.device.Close(); !errors.Is(err, os.ErrClosed) {
		return err
	}
	return nil
}
