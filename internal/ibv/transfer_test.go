//go:build linux && (amd64 || arm64)

package ibv

import (
	"bytes"
	"os/exec"
	"runtime"
	"runtime/debug"
	"testing"

	"golang.org/x/sys/unix"

	. "github.com/weft/weft/internal/testenv"
)

func same(t *testing.T, got, want []byte) {
	t.Helper()
	Equal(t, "the bytes are the same", bytes.Equal(got, want), true)
}

func testSendAndReceive(t *testing.T) {
	a, b := pair(t)
	for _, size := range []int{0, 1, a.Inline, a.Inline + 1, 70000} {
		for op, immediate := range map[Opcode]uint32{Send: 0, SendImmediate: 0x01020304} {
			data, buf := Pattern(uint64(size), size), b.expect(1, size)
			a.do(Work{ID: 2, Op: op, Local: data, LocalKey: a.register(data, 0).LocalKey, Immediate: 0x01020304, Signal: true})
			Equal(t, "the receive", b.next(), Completion{ID: 1, QueuePair: b.Number, Length: uint32(size), Immediate: immediate})
			a.completes(2, 0)
			same(t, buf, data)
		}
	}
}

func testChains(t *testing.T) {
	a, b := pair(t)
	a.device.watch.stop() // its first look at the events is a call too, and may come at any time
	b.device.watch.stop()
	data, buf := Pattern(1, depth), make([]byte, depth)
	key := b.register(buf, LocalWrite).LocalKey
	for _, n := range []int{depth, 3} { // the second must not run on into the rest of the first
		clear(buf)
		before := Calls()
		for i := range n {
			b.Receives.Queue(uint64(i), buf[i:i+1], key)
			a.Queue(&Work{ID: uint64(i), Local: data[i : i+1], Signal: i == n-1})
		}
		for range 2 { // the second time there is nothing to post
			NoError(t, b.Receives.Post())
			NoError(t, a.Post())
		}
		Equal(t, "calls", Calls()-before, 2)
		for i := range n {
			b.completes(uint64(i), 0)
		}
		a.completes(uint64(n-1), 0)
		same(t, buf[:n], data[:n])
	}
	before := Calls()
	a.Queue(&Work{Op: Write})
	a.Queue(&Work{Op: Write})
	NoError(t, a.Post())
	Equal(t, "calls for two requests without data", Calls()-before, 2)
	b.expect(1000, 1)
	b.Halt()
	b.completes(1000, Flushed)
}

func testInline(t *testing.T) {
	a, b := pair(t)
	Equal(t, "the inline size", a.Inline, wantedInline)
	data := Pattern(1, a.Inline)
	a.do(Work{Local: data}) // not registered, and sent again until there is a buffer
	clear(data)
	buf := b.expect(1, len(data))
	b.completes(1, 0)
	same(t, buf, Pattern(1, a.Inline))
}

func testReadAndWrite(t *testing.T) {
	a, b := pair(t)
	remote := Must(unix.Mmap(-1, 0, 1<<17, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS))
	t.Cleanup(func() { NoError(t, unix.Munmap(remote)) })
	key := b.register(remote, RemoteRead|RemoteWrite).RemoteKey
	for _, size := range []int{0, 8, 100001} {
		out, in, target := Pattern(uint64(size), size), make([]byte, size), remote[3:3+size]
		a.Queue(&Work{Op: Write, Local: out, LocalKey: a.register(out, 0).LocalKey, RemoteAddr: Address(target), RemoteKey: key})
		a.do(Work{
			ID: 1, Op: Read, Local: in, LocalKey: a.register(in, LocalWrite).LocalKey,
			RemoteAddr: Address(target), RemoteKey: key, Signal: true,
		})
		a.completes(1, 0)
		same(t, target, out)
		same(t, in, out)
	}
}

func testAccessError(t *testing.T) {
	for name, keyFor := range map[string]func(b *end, mem []byte) uint32{
		"no right": func(b *end, mem []byte) uint32 { return b.register(mem, RemoteRead).RemoteKey },
		"deregistered": func(b *end, mem []byte) uint32 {
			m := b.register(mem, RemoteWrite)
			defer b.Deregister(m)
			return m.RemoteKey
		},
		"another domain's": func(b *end, mem []byte) uint32 {
			other, m := Must(b.device.NewDomain()), new(Memory)
			b.t.Cleanup(other.Close)
			NoError(b.t, other.Register(m, mem, RemoteWrite))
			return m.RemoteKey
		},
	} {
		t.Run(name, func(t *testing.T) {
			a, b := pair(t)
			mem := make([]byte, 1)
			a.Queue(&Work{ID: 1, Op: Write, Local: []byte{1}, RemoteAddr: Address(mem), RemoteKey: keyFor(b, mem)})
			a.do(Work{ID: 2, Signal: true})
			a.completes(1, RemoteAccess)
			a.completes(2, Flushed)
			Equal(t, "the memory", mem[0], 0)
		})
	}
	ErrorSays(t, RemoteAccess, "refused access")
}

// read has e read the start of mem with a key, and checks how that ends.
func (e *end) read(mem []byte, key uint32, want Status) {
	e.t.Helper()
	in := make([]byte, len(mem))
	e.do(Work{ID: 9, Op: Read, Local: in, LocalKey: e.register(in, LocalWrite).LocalKey, RemoteAddr: Address(mem), RemoteKey: key, Signal: true})
	e.completes(9, want)
	Equal(e.t, "the bytes were read", bytes.Equal(in, mem), want == 0)
}

func testWindows(t *testing.T) {
	a, b := pair(t)
	mem, w := Pattern(1, 1000), Must(b.NewWindow())
	within := b.register(mem, Bindable|Relaxed)
	var key uint32
	for i := range 300 { // a window has 256 keys
		part := mem[i:][:100]
		key = w.NextKey()
		b.do(Work{ID: 1, Op: Bind, Window: w, Within: within, Local: part, RemoteKey: key, Signal: true})
		b.completes(1, 0)
		if i%100 == 0 {
			a.read(part, key, 0)
			a.read(mem, key, 0) // Soft-RoCE checks only the bounds of the registration, which package verbs allows for
		}
		b.do(Work{ID: 2, Op: Invalidate, Window: w, Signal: true})
		b.completes(2, 0)
	}
	a.read(mem[299:][:100], key, RemoteAccess)
}

func testSharedReceives(t *testing.T) {
	for _, sameDomain := range []bool{true, false} {
		a, b := newEnd(t, RDMAHost()), newEnd(t, RDMAHost())
		domain := b.Domain
		if !sameDomain {
			domain = Must(b.device.NewDomain())
		}
		config := b.config()
		config.Shared = Must(domain.NewSharedRecvQueue(4))
		b.QueuePair.Close()
		b.QueuePair = Must(b.NewQueuePair(config))
		a.join(b)
		buf, m := make([]byte, 1), new(Memory)
		NoError(t, domain.Register(m, buf, LocalWrite))
		config.Shared.Queue(1, buf, m.LocalKey)
		NoError(t, config.Shared.Post())
		a.do(Work{Local: []byte{7}})
		c := b.next()
		Equal(t, "the queue pair", c.QueuePair, b.Number)
		Equal(t, "Soft-RoCE has taken the packet", c.Status == 0 && buf[0] == 7, sameDomain)
		b.Halt()
		b.QueuePair.Close()
		config.Shared.Close()
		domain.Close()
	}
}

func testEvents(t *testing.T) {
	a, b := pair(t)
	Equal(t, "close on exec", Must(unix.FcntlInt(uintptr(b.Descriptor()), unix.F_GETFD, 0)), unix.FD_CLOEXEC)
	for range ackBatch + 2 { // Close would hang on an event that is not acknowledged
		b.expect(1, 0)
		NoError(t, b.Arm())
		events, sent := 0, false
		b.wait(func() bool {
			if events = b.TakeEvents(); !sent {
				Equal(t, "events before the send", events, 0)
				a.do(Work{ID: 2, Signal: true})
				sent = true
			}
			return events > 0
		})
		Equal(t, "events", events, 1)
		Equal(t, "completions", len(Must(b.Poll())), 1)
		a.completes(2, 0)
	}
}

func testHaltAndDestroy(t *testing.T) {
	a, b := pair(t)
	mem := make([]byte, 1)
	m := b.register(mem, RemoteWrite)
	b.QueuePair.Close()
	a.do(Work{ID: 1, Op: Write, Local: []byte{1}, RemoteAddr: Address(mem), RemoteKey: m.RemoteKey})
	a.Halt() // Soft-RoCE would try for ever
	a.completes(1, Flushed)
	Equal(t, "the memory", mem[0], 0)
	ErrorSays(t, b.device.Close(), "still has 2 queues and protection domains")

	b.close()
	b.Halt()
	b.Queue(new(Work))
	b.Receives.Queue(0, nil, 0)
	_, err := b.Poll()
	for _, err := range []error{err, b.Post(), b.Receives.Post(), b.Arm(), b.Register(new(Memory), mem, 0)} {
		ErrorIs(t, err, errDestroyed)
	}
}

func testNoAllocation(t *testing.T) {
	a, b := pair(t)
	data, buf := Pattern(1, 1000), make([]byte, 1000)
	finish := func(e *end) {
		for fds := [1]unix.PollFd{{Fd: int32(e.Descriptor()), Events: unix.POLLIN}}; e.TakeEvents() == 0; {
			_, _ = unix.Poll(fds[:], -1)
		}
		Equal(t, "the status", Must(e.Poll())[0].Status, 0)
	}
	allocations := Allocations(50, func() {
		var from, to Memory
		NoError(t, a.Register(&from, data, 0))
		NoError(t, b.Register(&to, buf, LocalWrite))
		NoError(t, a.Arm())
		NoError(t, b.Arm())
		b.Receives.Queue(1, buf, to.LocalKey)
		NoError(t, b.Receives.Post())
		a.Queue(&Work{Local: data, LocalKey: from.LocalKey, Signal: true})
		NoError(t, a.Post())
		finish(a)
		finish(b)
		a.Deregister(&from)
		b.Deregister(&to)
	})
	Equal(t, "allocations", allocations, 0)
	same(t, buf, data)
}

func testCollectorAndExec(t *testing.T) {
	const size = 256 << 10
	a, b := pair(t)
	disturbed := Go(func() error {
		for range 8 {
			var m Memory
			if err := a.Register(&m, make([]byte, size), LocalWrite); err != nil {
				return err
			}
			debug.FreeOSMemory()
			a.Deregister(&m)
			if err := exec.CommandContext(t.Context(), "true").Run(); err != nil {
				return err
			}
		}
		return nil
	})
	for round := uint64(0); round == 0 || len(disturbed) == 0; round++ {
		var from, to Memory
		source, in := Pattern(round, size), make([]byte, size)
		NoError(t, b.Register(&from, source, RemoteRead))
		NoError(t, a.Register(&to, in, LocalWrite))
		w := Work{ID: round, Op: Read, Local: in, LocalKey: to.LocalKey, Signal: true}
		w.RemoteAddr, w.RemoteKey = Address(source), from.RemoteKey
		runtime.GC() // only its registration keeps the source from being used again, by the next line
		want := bytes.Repeat([]byte{0xff}, size)
		a.do(w)
		copy(want, Pattern(round, size))
		a.completes(round, 0)
		same(t, in, want)
		a.Deregister(&to)
		b.Deregister(&from)
	}
	NoError(t, <-disturbed)
}

func testLoss(t *testing.T) {
	ipA, ipB, dropped := LossyCable(t, 2)
	a, b := joined(t, ipA, ipB)
	for round := uint64(0); round < 2 || dropped() == 0; round++ {
		data, buf := Pattern(round, 64<<10), b.expect(round, 64<<10)
		a.do(Work{ID: round, Local: data, LocalKey: a.register(data, 0).LocalKey, Signal: true})
		a.completes(round, 0)
		b.completes(round, 0)
		same(t, buf, data)
		if round == 50 {
			t.Fatal("the cable loses nothing")
		}
	}
}
