//go:build linux && (amd64 || arm64)

package ibv

import (
	"fmt"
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
		{"Windows", testWindows}, {"SharedReceives", testSharedReceives}, {"PortEvents", testPortEvents},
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
	*CompletionQueue
	*Domain
	device  *Device
	t       *testing.T
	gid     GID
	events  *os.File
	polled  []Completion
	changes chan string
}

func newEnd(t *testing.T, ip string) *end {
	port, gid := locate(ip)
	e := &end{t: t, gid: gid, changes: make(chan string, 64)}
	e.device = Must(Open(port.Device, func(port int, news string) { e.changes <- fmt.Sprint(port, " ", news) }))
	e.Domain, e.CompletionQueue = Must(e.device.NewDomain()), Must(e.device.NewCompletionQueue(2*depth))
	e.QueuePair = Must(e.NewQueuePair(e.config()))
	e.events = os.NewFile(uintptr(Must(unix.FcntlInt(uintptr(e.Descriptor()), unix.F_DUPFD_CLOEXEC, 0))), "events")
	t.Cleanup(e.close)
	return e
}

func (e *end) config() QueuePairConfig {
	return QueuePairConfig{Port: 1, Completions: e.CompletionQueue, SendDepth: depth, RecvDepth: depth}
}

func (e *end) close() {
	_ = e.events.Close()
	e.FreeWindows()
	e.QueuePair.Close()
	e.CompletionQueue.Close()
	e.Domain.Close()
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
	a.join(b)
	return a, b
}

func (e *end) join(other *end) {
	NoError(e.t, e.Connect(e.path(other.Number, other.gid.Addr.As16())))
	NoError(e.t, other.Connect(other.path(e.Number, e.gid.Addr.As16())))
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
	e.Receives.Queue(id, buf, e.register(buf, LocalWrite).LocalKey)
	NoError(e.t, e.Receives.Post())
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
