//go:build linux && (amd64 || arm64)

package ibv

import (
	"net/netip"
	"os"
	"os/exec"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	. "github.com/weft/weft/internal/testenv"
)

func TestMain(m *testing.M) {
	Main(m, map[string]Role{"unusable": sayUnusable, "register": registerUnderLimit})
}

func TestOnSoftRoCE(t *testing.T) {
	if !Guest(t, 3*time.Minute) {
		return
	}
	before := resources(t)
	for _, test := range []struct {
		name string
		run  func(*testing.T)
	}{
		{"Ports", testPorts}, {"BadArguments", testBadArguments}, {"SendAndReceive", testSendAndReceive}, {"Chains", testChains},
		{"Inline", testInline}, {"ReadAndWrite", testReadAndWrite}, {"AccessError", testAccessError}, {"Events", testEvents},
		{"HaltAndDestroy", testHaltAndDestroy}, {"NoAllocation", testNoAllocation}, {"CollectorAndExec", testCollectorAndExec},
		{"PingpongClient", testPingpongClient}, {"PingpongServer", testPingpongServer}, {"Loss", testLoss},
		{"NoPermission", testNoPermission}, {"NoProvider", testNoProvider}, {"LockedMemory", testLockedMemory},
		{"Descriptors", testDescriptors}, {"DeviceDeleted", testDeviceDeleted}, {"InterfaceDeleted", testInterfaceDeleted},
	} {
		t.Run(test.name, test.run)
	}
	Eventually(t, "the kernel's resources are as they were", func() bool { return resources(t) == before })
}

func resources(t *testing.T) string {
	return string(Must(exec.CommandContext(t.Context(), "rdma", "resource").Output()))
}

// locate returns the port and the GID that have an IP address.
func locate(ip string) (Port, GID) {
	for _, port := range Must(Ports()) {
		for _, gid := range port.GIDs {
			if gid.Addr == netip.MustParseAddr(ip) {
				return port, gid
			}
		}
	}
	panic("no port has " + ip)
}

const depth = 128

// An end is a queue pair on a Device of its own, which waits for completions in Go's poller.
type end struct {
	*QueuePair
	t      *testing.T
	gid    GID
	events *os.File
	polled []Completion
}

func newEnd(t *testing.T, ip string) *end {
	port, gid := locate(ip)
	d := Must(Open(port.Device))
	q := Must(d.NewQueuePair(port.Number, depth, depth))
	events := os.NewFile(uintptr(Must(unix.FcntlInt(uintptr(q.Descriptor()), unix.F_DUPFD_CLOEXEC, 0))), "events")
	e := &end{QueuePair: q, t: t, gid: gid, events: events}
	t.Cleanup(e.close)
	return e
}

func (e *end) close() {
	_ = e.events.Close()
	e.Close()
	NoError(e.t, e.device.Close())
}

func (e *end) path(number uint32, gid [16]byte) Path {
	return Path{
		RemoteQP: number, RemoteGID: gid, GIDIndex: e.gid.Index, Global: true, LocalPSN: 0xfffff0, RemotePSN: 0xfffff0,
		MTU: 1024, Reads: 4, ServedReads: 4, Timeout: 16,
	}
}

func joined(t *testing.T, ipA, ipB string) (a, b *end) {
	a, b = newEnd(t, ipA), newEnd(t, ipB)
	NoError(t, a.Connect(a.path(b.Number, b.gid.Addr.As16())))
	NoError(t, b.Connect(b.path(a.Number, a.gid.Addr.As16())))
	return a, b
}

func pair(t *testing.T) (a, b *end) { return joined(t, RDMAHost(), RDMAHost()) }

func (e *end) register(mem []byte, a Access) *Memory {
	m := new(Memory)
	NoError(e.t, e.Register(m, mem, a))
	e.t.Cleanup(func() { e.Deregister(m) })
	return m
}

// expect posts a new buffer to receive into.
func (e *end) expect(id uint64, size int) []byte {
	buf := make([]byte, size)
	e.QueueRecv(id, buf, e.register(buf, LocalWrite).LocalKey)
	NoError(e.t, e.PostRecvs())
	return buf
}

func (e *end) do(w Work) {
	e.Queue(&w)
	NoError(e.t, e.Post())
}

// wait waits until ready is true, asking it once and then after each event.
func (e *end) wait(ready func() bool) {
	e.t.Helper()
	NoError(e.t, e.events.SetReadDeadline(time.Now().Add(Patience)))
	NoError(e.t, Must(e.events.SyscallConn()).Read(func(uintptr) bool { return ready() }))
}

func (e *end) next() (c Completion) {
	e.t.Helper()
	if len(e.polled) == 0 {
		e.wait(func() bool {
			e.TakeEvents()
			NoError(e.t, e.Arm())
			e.polled = Must(e.Poll())
			return len(e.polled) > 0
		})
	}
	c, e.polled = e.polled[0], e.polled[1:]
	return c
}

func (e *end) completes(id uint64, status Status) {
	e.t.Helper()
	c := e.next()
	Equal(e.t, "the status", c.Status, status)
	Equal(e.t, "the work completed", c.ID, id)
}
