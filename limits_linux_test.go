package weft_test

import (
	"bytes"
	"errors"
	"os"
	"runtime"
	"runtime/debug"
	"slices"
	"sync"
	"testing"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/weft/weft"
	"github.com/weft/weft/internal/sys"
	. "github.com/weft/weft/internal/testenv"
)

// exhaustMappings cuts one reservation into as many mappings as the kernel allows.
func exhaustMappings() (relieve func()) {
	warmUpRuntime()
	page := os.Getpagesize()
	mem := Must(unix.Mmap(-1, 0, int(sys.MaxMappings()+2)*page, unix.PROT_NONE, unix.MAP_PRIVATE|unix.MAP_ANON|unix.MAP_NORESERVE))
	for at := 0; unix.Mprotect(mem[at:at+page], unix.PROT_READ) == nil; {
		at += 2 * page
	}
	// mmap allows a few more than mprotect does.
	for {
		if _, err := unix.MmapPtr(-1, 0, nil, uintptr(page), unix.PROT_READ, unix.MAP_SHARED|unix.MAP_ANON); err != nil {
			return func() { Must(0, unix.Munmap(mem)) }
		}
	}
}

// warmUpRuntime gets it the threads and the memory that it could not map later, when that would be fatal.
func warmUpRuntime() {
	var threads, arrived sync.WaitGroup
	arrived.Add(16)
	for range 16 {
		threads.Go(func() {
			runtime.LockOSThread()
			defer runtime.UnlockOSThread()
			arrived.Done()
			arrived.Wait()
			Pattern(0, 1<<20)
		})
	}
	threads.Wait()
	runtime.GC()
	debug.SetGCPercent(-1)
}

func serveAtLimit([]string) {
	e := Must(Must(weft.Open(nil)).NewEndpoint(nil))
	addr := Must(e.Listen("shm://")).Addr().String()
	go echo(e)
	relieve := exhaustMappings()
	Say(addr)
	Hear()
	relieve()
	Say("relieved")
	Hear()
}

func dialAtLimit(args []string) {
	e := Must(Must(weft.Open(nil)).NewEndpoint(nil))
	Must(0, exchange(forever, e, args[0]))
	relieve := exhaustMappings()
	_, err := e.Dial(forever, args[0])
	relieve()
	Say(outcome(err))
	Say(outcome(exchange(forever, e, args[0])))
}

func TestRunningOutOfMappingsNamesTheLimit(t *testing.T) {
	if sys.Race {
		t.Skip("the race detector itself dies without mappings")
	}
	Need(t, sys.MaxMappings() <= 1<<21, "a vm.max_map_count that can be reached")
	e := newEndpoint(t, nil)
	server := Start(t, "serve at limit")
	addr := server.Line()
	for range 3 {
		ErrorSays(t, exchange(Context(t), e, addr), "the listener failed", "vm.max_map_count")
	}
	server.Tell("relieve")
	server.Expect("relieved")
	NoError(t, exchange(Context(t), e, addr))

	client := Start(t, "dial at limit", echoServer(t, nil, "shm://"))
	ErrorSays(t, errors.New(client.Line()), "vm.max_map_count")
	client.Expect("ok")
}

// sharedBytes returns the memory that this process's links take, whether or not it is mapped in.
func sharedBytes(t *testing.T) (total int) {
	seen := map[string]bool{}
	for _, r := range rings() {
		if seen[r.inode] {
			continue
		}
		seen[r.inode] = true
		resident := make([]byte, int(r.end-r.start)/os.Getpagesize())
		_, _, errno := unix.Syscall(unix.SYS_MINCORE, r.start, r.end-r.start, uintptr(unsafe.Pointer(&resident[0])))
		Equal(t, "mincore's error", errno, 0)
		for _, page := range resident {
			total += int(page&1) * os.Getpagesize()
		}
	}
	return total
}

func TestIdlePeersGiveBackTheirMemory(t *testing.T) {
	const peers = 20
	addr, e := echoServer(t, nil, "shm://"), newEndpoint(t, nil)
	for range peers {
		Must(e.Dial(Context(t), addr))
	}
	buf := make([]byte, messageSize)
	for range 2 { // the pages come back, and go again
		most := 0
		for _, p := range e.Peers() {
			for _, size := range append(slices.Repeat([]int{500}, 80), messageSize) {
				NoError(t, p.Send(Context(t), 0, Pattern(2, size)))
				Must(e.Recv(Context(t), weft.AnyFrom(p), buf))
			}
			Equal(t, "the echo is right", bytes.Equal(buf, Pattern(2, messageSize)), true)
			most = max(most, sharedBytes(t))
		}
		Equal(t, "the bulk areas were used", most > 2<<20, true)
		Eventually(t, "only the rings are left", func() bool { return sharedBytes(t) <= peers*max(72<<10, 2*os.Getpagesize()) })
	}
}

// discard listens, and receives until it is told to stop.
func discard([]string) {
	e := Must(Must(weft.Open(nil)).NewEndpoint(nil))
	Say(Must(e.Listen("shm://")).Addr().String())
	go func() {
		for buf := make([]byte, messageSize); ; {
			if Must(e.Recv(forever, weft.Any(), buf)).Len == 0 {
				Say("all is read")
			}
		}
	}()
	Hear()
}

func TestMemoryThatIsReadLateIsGivenBackToo(t *testing.T) {
	const unread, rings = 96 << 10, 80 << 10
	Need(t, os.Getpagesize() == 4096, "pages of 4 KiB")
	reader := Start(t, "discard")
	p := Must(newEndpoint(t, &weft.Config{PeerTimeout: 2 * time.Second}).Dial(Context(t), reader.Line()))
	for range 64 {
		NoError(t, p.Send(Context(t), 0, make([]byte, 8<<10)))
	}
	NoError(t, p.Send(Context(t), 0, nil))
	reader.Expect("all is read")
	reader.Stop()
	for range unread / (8 << 10) {
		NoError(t, p.Send(Context(t), 0, make([]byte, 8<<10)))
	}
	Eventually(t, "only what is unread is left", func() bool { return sharedBytes(t) <= rings+unread })
	Equal(t, "that is kept", sharedBytes(t) >= unread, true)
	reader.Continue()
	Eventually(t, "only the rings are left", func() bool { return sharedBytes(t) <= rings })
}
