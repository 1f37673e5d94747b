//go:build linux && (amd64 || arm64)

package ibv

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strconv"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	. "github.com/weft/weft/internal/testenv"
)

func testPorts(t *testing.T) {
	p, gid := locate(RDMAHost())
	NoError(t, p.Unusable)
	Equal(t, "the port", fmt.Sprintln(p.Device, p.Number, p.State, p.Active, p.Ethernet, p.MTU), "rxe0 1 active true true 4096\n")
	Equal(t, "it has a rate and a message size", p.RateMbps > 0 && p.MaxMessage >= 1<<20, true)
	Equal(t, "the GID", gid, GID{Index: 1, Addr: gid.Addr, V2: true, Interface: "dummy0"})
	d := newEnd(t, RDMAHost()).device
	Equal(t, "the device has limits", min(d.MaxWR, d.MaxCQE, d.MaxReads, d.MaxServedReads) > 0 && d.MaxRegion > 0, true)
	Equal(t, "it is Soft-RoCE, with windows and shared queues", d.SoftRoCE && d.HasWindows && d.MaxSharedWR > 0, true)
}

func testBadArguments(t *testing.T) {
	e := newEnd(t, RDMAHost())
	_, err := e.NewQueuePair(QueuePairConfig{Port: 2, SendDepth: 1, RecvDepth: 1})
	ErrorSays(t, err, "no port 2")
	_, err = e.NewQueuePair(QueuePairConfig{Port: 1, SendDepth: e.device.MaxWR + 1, RecvDepth: 1})
	ErrorSays(t, err, "from 1 to "+strconv.Itoa(e.device.MaxWR))
	ErrorSays(t, e.Connect(Path{MTU: 1500}), "MTU of 1500")
	ErrorSays(t, e.Connect(Path{MTU: 1024, GIDIndex: 256}), "GID index of 256")
	ErrorSays(t, e.Connect(Path{MTU: 1024}), "path to its peer") // Ethernet needs GIDs
	readOnly := Must(unix.Mmap(-1, 0, 4096, unix.PROT_READ, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS))
	ErrorSays(t, e.Register(new(Memory), readOnly, LocalWrite), "read-only")
	NoError(t, unix.Munmap(readOnly))
}

func asNobody(t *testing.T, role string, args ...string) error {
	cmd := Command(t, role, args...)
	cmd.Dir, cmd.SysProcAttr = "/", &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: 65534, Gid: 65534}}
	return errors.New(string(Must(cmd.Output())))
}

func sayUnusable([]string) {
	port, _ := locate(RDMAHost())
	Say(fmt.Sprint(port.State, ": ", port.Unusable))
}

func testNoPermission(t *testing.T) {
	file := Must(findDeviceFile("rxe0"))
	NoError(t, os.Chmod(file, 0o600))
	defer func() { NoError(t, os.Chmod(file, 0o666)) }()
	ErrorSays(t, asNobody(t, "unusable"), "active", file, "permission denied", "user 65534", "chmod")
}

func testNoProvider(t *testing.T) {
	fakeMachine(t, map[string]string{"infiniband/fake0/node_type": "1: CA", "infiniband_verbs/uverbs7/ibdev": "fake0", "dev/uverbs7": ""})
	_, err := Ports()
	ErrorIs(t, err, errors.ErrUnsupported)
	ErrorSays(t, err, "no provider library for fake0", "ibverbs-providers")
}

func registerUnderLimit(args []string) {
	domain := Must(Must(Open("rxe0", func(int, string) {})).NewDomain())
	limit := Must(strconv.ParseUint(args[0], 10, 64)) << 10
	Must(0, unix.Setrlimit(unix.RLIMIT_MEMLOCK, &unix.Rlimit{Cur: limit, Max: limit}))
	Say(fmt.Sprint(domain.Register(new(Memory), make([]byte, 1<<20), LocalWrite)))
}

func testLockedMemory(t *testing.T) {
	for _, kib := range []string{"0", "64"} {
		ErrorSays(t, asNobody(t, "register", kib), "1048576 bytes", "only "+kib+" KiB", "RLIMIT_MEMLOCK", "ulimit -l")
	}
}

func testDescriptors(t *testing.T) {
	count := func() int { return len(Must(os.ReadDir("/proc/self/fd"))) }
	before := count()
	e := newEnd(t, RDMAHost())
	e.close()
	Equal(t, "descriptors", count(), before)
	select {
	case <-e.device.Failed():
		t.Fatal("closing the device counts as a failure")
	default:
	}
	_, err := e.device.NewDomain()
	ErrorSays(t, err, "closed")
}

func testPortEvents(t *testing.T) {
	ip, _ := SpareDevice(t)
	e := newEnd(t, ip)
	port, _ := locate(ip)
	Equal(t, "the port has its GID", port.HasGID(e.gid), true)
	NoError(t, exec.CommandContext(t.Context(), "ip", "address", "flush", "dev", e.gid.Interface).Run())
	Equal(t, "the news", Await(t, e.changes), "1 had its addresses changed")
	Eventually(t, "the GID is gone", func() bool { return !port.HasGID(e.gid) })
	NoError(t, exec.CommandContext(t.Context(), "ip", "link", "set", e.gid.Interface, "down").Run())
	for Await(t, e.changes) != "1 went down" {
		continue
	}
}

func testDeviceDeleted(t *testing.T) {
	ip, remove := SpareDevice(t)
	outliveDevice(t, ip, func(string) { remove() })
}

func testInterfaceDeleted(t *testing.T) {
	const ip = "198.19.0.1"
	script := "ip link add doomed up type dummy; ip address add " + ip + "/24 dev doomed; rdma link add rxe_doomed type rxe netdev doomed"
	NoError(t, exec.CommandContext(t.Context(), "sh", "-ec", script).Run())
	var deleted <-chan error
	outliveDevice(t, ip, func(netdev string) {
		deleted = Go(exec.CommandContext(t.Context(), "ip", "link", "delete", netdev).Run)
	})
	NoError(t, Await(t, deleted))
}

func outliveDevice(t *testing.T, ip string, remove func(netdev string)) {
	a, b := joined(t, ip, ip)
	bystander := newEnd(t, RDMAHost())
	b.expect(1, 8)
	remove(a.gid.Interface)
	Await(t, a.device.Failed())
	Await(t, b.device.Failed())
	_, err := Open(a.device.Name, nil)
	ErrorSays(t, err, "being deleted")

	// What these return depends on the driver; none may crash or hang.
	a.Queue(&Work{Signal: true})
	_, _, _, _ = a.Post(), a.Arm(), a.TakeEvents(), a.Register(new(Memory), make([]byte, 8), 0)
	_, _ = a.Poll()
	Must(Ports())
	a.Halt()
	a.close()
	b.close()
	Eventually(t, "the device is gone", func() bool { return deviceNode(a.device.Name).names() == nil })
	select {
	case <-bystander.device.Failed():
		t.Fatal("another device has failed too")
	default:
	}
}
