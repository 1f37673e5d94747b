package mad

import (
	"bytes"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing/fstest"
	"time"
)

// A mockKernel has the files of /sys/class and /dev/infiniband. They behave as user_mad.c, mad.c and mad_rmpp.c of Linux 6.1 do,
// and the test plays the fabric. It has its own copy of the kernel's offsets, so that it can disagree with the package.
type mockKernel struct {
	class fstest.MapFS
	ports []mockPort // by the number of their umad device
	// wire is given each packet that leaves a port, on a goroutine of its own.
	wire func(mockPacket)

	mu      sync.Mutex
	changed *sync.Cond
	files   map[*mockFile]bool // those that are open
	lastTID uint32
}

type mockPort struct {
	ca       string
	number   int
	state    string
	guid     int
	kind     portKind
	pci, vpd string
	denied   bool // to open its device
}

type portKind int

const (
	plainPort    portKind = iota
	ethernetPort          // which has no QP0
	gsiOnlyPort           // a virtual function, or the aggregate of a multi-plane adapter
	planePort             // of an SMI device, which has no QP1
)

// A mockPacket is a datagram on the wire. One that takes several packets is handled whole, and acknowledged whole.
type mockPacket struct {
	device string // such as umad0
	lid    uint16 // of the other end
	bytes  []byte
}

type mockFile struct {
	*mockKernel
	name   string
	port   mockPort
	agents []mockAgent
	sends  []*mockSend
	queue  [][]byte
}

type mockAgent struct {
	class, version byte
	methods        [2]uint64
	rmpp           bool
	highTID        uint32
}

type mockSend struct {
	header         []byte // struct ib_user_mad_hdr
	packet         mockPacket
	timeout        time.Duration
	retries        uint32
	rmpp, wholeAck bool
	timer          *time.Timer
}

func newMockKernel(ports ...mockPort) *mockKernel {
	k := &mockKernel{class: fstest.MapFS{}, ports: ports, files: map[*mockFile]bool{}, wire: func(mockPacket) {}}
	k.changed = sync.NewCond(&k.mu)
	for i, p := range ports {
		umad, device := fmt.Sprint("infiniband_mad/umad", i), "infiniband/"+p.ca+"/device"
		dir := fmt.Sprint("infiniband/", p.ca, "/ports/", p.number)
		files := map[string]string{
			umad + "/ibdev": p.ca, umad + "/port": fmt.Sprint(p.number), dir + "/state": p.state, dir + "/link_layer": "InfiniBand",
			dir + "/cap_mask": "0xa751e848", dir + "/gids/0": fmt.Sprintf("fe80:0000:0000:0000:0000:0000:0000:%04x", p.guid),
		}
		switch p.kind {
		case ethernetPort:
			files[dir+"/link_layer"], files[dir+"/cap_mask"] = "Ethernet", "0x00010000"
		case gsiOnlyPort:
			files[dir+"/cap_mask"] = "0xa751ec48"
		}
		if p.pci != "" {
			k.class[device] = &fstest.MapFile{Mode: fs.ModeSymlink, Data: []byte("../../pci/" + p.pci)}
			files["pci/"+p.pci+"/vpd"] = p.vpd
		}
		for name, text := range files {
			k.class[name] = &fstest.MapFile{Data: []byte(text + "\n")}
		}
	}
	return k
}

func (k *mockKernel) openPort(cfg KernelConfig) (*KernelPort, error) {
	return machine{k.class, k.open}.openPort(&cfg)
}

func (k *mockKernel) open(name string) (deviceFile, error) {
	k.mu.Lock()
	defer k.mu.Unlock()
	for i, p := range k.ports {
		isMark := name == fmt.Sprint("issm", i) && p.hasQP(0)
		switch {
		case !isMark && name != fmt.Sprint("umad", i):
			continue
		case p.denied:
			return nil, fs.ErrPermission
		case isMark && slices.ContainsFunc(slices.Collect(maps.Keys(k.files)), func(f *mockFile) bool { return f.name == name }):
			return nil, syscall.EAGAIN
		}
		f := &mockFile{mockKernel: k, name: name, port: p}
		k.files[f] = true
		return f, nil
	}
	return nil, fs.ErrNotExist
}

func (p mockPort) hasQP(qp uint32) bool {
	return p.kind == plainPort || (p.kind == planePort) == (qp == 0)
}

// openFiles returns their names, in order.
func (k *mockKernel) openFiles() string {
	k.mu.Lock()
	defer k.mu.Unlock()
	var names []string
	for f := range k.files {
		names = append(names, f.name)
	}
	slices.Sort(names)
	return strings.Join(names, " ")
}

func (f *mockFile) registerAgent(request []byte) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	qp := native.Uint32(request[4:])
	a := mockAgent{class: request[8], version: request[9], rmpp: request[36] != 0}
	a.methods = [2]uint64{native.Uint64(request[16:]), native.Uint64(request[24:])}
	switch {
	case !f.files[f]:
		return os.ErrClosed
	case !f.port.hasQP(qp):
		return syscall.EPROTONOSUPPORT
	case (qp == 0) != (a.class&0x7f == 1), a.rmpp && a.class != 3 && (a.class < 0x30 || a.class > 0x4f):
		return syscall.EINVAL
	}
	if taken, _ := f.server(f.name, a); taken != nil {
		return syscall.EINVAL
	}
	f.lastTID++
	a.highTID = f.lastTID
	native.PutUint32(request, uint32(len(f.agents)))
	f.agents = append(f.agents, a)
	return nil
}

// server finds the agent that has registered for one of the methods of want.
func (k *mockKernel) server(device string, want mockAgent) (*mockFile, int) {
	for f := range k.files {
		for i, a := range f.agents {
			if f.name == device && a.class == want.class && a.version == want.version && a.methods[0]&want.methods[0]|a.methods[1]&want.methods[1] != 0 {
				return f, i
			}
		}
	}
	return nil, 0
}

func (p mockPacket) isResponse() bool { return p.bytes[3]&0x80 != 0 }

func (p mockPacket) sameTransaction(q mockPacket) bool {
	return p.bytes[1] == q.bytes[1] && bytes.Equal(p.bytes[8:16], q.bytes[8:16])
}

func (f *mockFile) Write(b []byte) (int, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	switch {
	case !f.files[f]:
		return 0, os.ErrClosed
	case len(b) < 64+36:
		return 0, syscall.EINVAL
	case native.Uint32(b) >= uint32(len(f.agents)):
		return 0, syscall.EIO
	}
	agent, p := f.agents[native.Uint32(b)], mockPacket{f.name, be.Uint16(b[28:]), bytes.Clone(b[64:])}
	if !p.isResponse() {
		be.PutUint32(p.bytes[8:], agent.highTID)
	}
	s := &mockSend{
		header: bytes.Clone(b[:64]), packet: p, rmpp: agent.rmpp && p.bytes[26]&1 != 0,
		timeout: time.Duration(native.Uint32(b[8:])) * time.Millisecond, retries: native.Uint32(b[12:]),
	}
	if len(p.bytes) > 256 && !s.rmpp || slices.ContainsFunc(f.sends, s.duplicates) {
		return 0, syscall.EINVAL
	}
	f.sends = append(f.sends, s)
	f.transmit(s)
	return len(b), nil
}

func (s *mockSend) duplicates(other *mockSend) bool {
	p, q := s.packet, other.packet
	return p.sameTransaction(q) && p.isResponse() == q.isResponse() && (!p.isResponse() || p.lid == q.lid)
}

func (f *mockFile) transmit(s *mockSend) {
	go f.wire(s.packet)
	wait := s.timeout
	if s.rmpp && (wait == 0 || wait > 2*time.Second) {
		wait = 2 * time.Second // for the acknowledgement
	}
	f.await(s, wait)
}

// await has s complete at once if there is nothing to wait for.
func (f *mockFile) await(s *mockSend, wait time.Duration) {
	if s.timer != nil {
		s.timer.Stop()
	}
	if wait == 0 {
		f.sends = slices.DeleteFunc(f.sends, func(other *mockSend) bool { return other == s })
	} else {
		s.timer = time.AfterFunc(wait, func() { f.expire(s) })
	}
}

// expire repeats a send, or gives its header back as a read.
func (f *mockFile) expire(s *mockSend) {
	f.mu.Lock()
	defer f.mu.Unlock()
	switch {
	case !slices.Contains(f.sends, s):
	case s.retries > 0 && !s.wholeAck:
		s.retries--
		f.transmit(s)
	default:
		f.await(s, 0)
		native.PutUint32(s.header[4:], 110) // ETIMEDOUT
		f.enqueue(append(s.header, s.packet.bytes[:24]...))
	}
}

func (f *mockFile) enqueue(read []byte) {
	f.queue = append(f.queue, read)
	f.changed.Broadcast()
}

func (k *mockKernel) findSend(p mockPacket) (*mockFile, *mockSend) {
	for f := range k.files {
		for _, s := range f.sends {
			if f.name == p.device && s.packet.sameTransaction(p) {
				return f, s
			}
		}
	}
	return nil, nil
}

// acknowledge is the fabric's acknowledgement of all packets of p.
func (k *mockKernel) acknowledge(p mockPacket) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if f, s := k.findSend(p); s != nil {
		s.wholeAck = true
		f.await(s, s.timeout)
	}
}

// deliver brings a packet from the fabric. It drops a response for which no send waits, and a request that no agent serves.
func (k *mockKernel) deliver(p mockPacket) {
	k.mu.Lock()
	defer k.mu.Unlock()
	read := append(make([]byte, 64), p.bytes...)
	native.PutUint32(read[16:], uint32(len(read)))
	be.PutUint16(read[28:], p.lid)
	if p.isResponse() {
		if f, s := k.findSend(p); s != nil {
			f.await(s, 0)
			copy(read, s.header[:4])
			f.enqueue(read)
		}
		return
	}
	want := mockAgent{class: p.bytes[1], version: p.bytes[2]}
	want.methods[p.bytes[3]/64] = 1 << (p.bytes[3] % 64)
	if f, agent := k.server(p.device, want); f != nil {
		native.PutUint32(read, uint32(agent))
		f.enqueue(read)
	}
}

func (f *mockFile) Read(b []byte) (int, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for f.files[f] && len(f.queue) == 0 {
		f.changed.Wait()
	}
	if !f.files[f] {
		return 0, os.ErrClosed
	}
	read := f.queue[0]
	if len(b) < len(read) { // it stays in the queue
		copy(b, read[:64+256])
		return 0, syscall.ENOSPC
	}
	f.queue = f.queue[1:]
	return copy(b, read), nil
}

func (f *mockFile) Close() error {
	f.mu.Lock()
	defer f.mu.Unlock()
	if !f.files[f] {
		return os.ErrClosed
	}
	for len(f.sends) > 0 {
		f.await(f.sends[0], 0)
	}
	delete(f.files, f)
	f.changed.Broadcast()
	return nil
}
