package weft_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math"
	"os"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/weft/weft"
	"github.com/weft/weft/internal/sys"
	. "github.com/weft/weft/internal/testenv"
)

// The tests here are about what Weft takes of its process's addresses and mappings, and for how long.

// selfPeer returns a domain, and a connection from it to itself over shared memory.
func selfPeer() (*weft.Domain, *weft.Peer) {
	d := Must(weft.Open(nil))
	e := Must(d.NewEndpoint(nil))
	return d, Must(e.Dial(forever, Must(e.Listen("shm://")).Addr().String()))
}

// procValue returns a figure in kB from a file of /proc, in bytes.
func procValue(file, name string) (bytes int) {
	_, rest, _ := strings.Cut(string(Must(os.ReadFile(file))), name+":")
	Must(fmt.Sscan(rest, &bytes))
	return bytes << 10
}

// mappingFlags returns the VmFlags of the mapping in which mem starts, or nil.
func mappingFlags(mem []byte) []string {
	_, rest, found := strings.Cut("\n"+string(Must(os.ReadFile("/proc/self/smaps"))), fmt.Sprintf("\n%x-", sys.Address(mem)))
	if !found {
		return nil
	}
	_, rest, _ = strings.Cut(rest, "VmFlags:")
	line, _, _ := strings.Cut(rest, "\n")
	return strings.Fields(line)
}

// collectGarbage returns once the cleanups of all that is unreachable have been started.
func collectGarbage() {
	for range 3 {
		done := make(chan struct{})
		runtime.AddCleanup(new([64]byte), func(done chan struct{}) { close(done) }, done)
		runtime.GC()
		<-done
	}
}

// cycle allocates, attaches and closes a region. It returns the closed handles.
func cycle(d *weft.Domain, p *weft.Peer, size int) (*weft.Region, *weft.Remote) {
	region := Must(d.Alloc(size, readWrite))
	r := Must(p.Attach(forever, region.Key()))
	r.Bytes()[size-1] = 1
	Must(0, errors.Join(r.Close(), region.Close()))
	return region, r
}

// keepOnlyBytes drops every handle of a region and a Remote, and has more regions closed than keep their addresses.
func keepOnlyBytes([]string) {
	own, mapped := func() (own, mapped []byte) {
		owner, p := selfPeer()
		r := Must(p.Attach(forever, Must(owner.Alloc(4096, readWrite)).Key()))
		return Must(Must(weft.Open(nil)).Alloc(4096, readWrite)).Bytes(), r.Bytes()
	}()
	own[0], mapped[0] = 1, 2
	collectGarbage()
	d, p := selfPeer()
	for range 100 {
		cycle(d, p, 4096)
	}
	collectGarbage()
	Say(fmt.Sprint(own[0], mapped[0]))
}

func TestBytesStayValidWhenNothingElseIsReachable(t *testing.T) {
	Start(t, "keep only bytes").Expect("1 2")
}

func TestRetainedBytesOutliveClose(t *testing.T) {
	d, p := selfPeer()
	region := Must(d.Alloc(8192, readWrite))
	copy(region.Bytes(), Pattern(1, 8192))
	own, releaseOwn := region.Retain()
	window, releaseWindow := Must(region.Window(4096, 8, 0)).Retain()
	mapped, releaseMapped := Must(p.Attach(Context(t), region.Key())).Retain()
	NoError(t, d.Close())
	ErrorIs(t, d.Context().Err(), context.Canceled)
	Equal(t, "the bytes are as they were", bytes.Equal(own, Pattern(1, 8192)) && bytes.Equal(mapped, own), true)

	releaseOwn()
	releaseOwn()
	releaseMapped()
	Equal(t, "the Remote is still mapped", InMapping(mapped, "weft-region"), false)
	Equal(t, "the window has its bytes", bytes.Equal(window, Pattern(1, 8192)[4096:][:8]), true)
	releaseWindow()
	Equal(t, "the region is still mapped", InMapping(own, "weft-region"), false)
	late, release := region.Retain()
	release()
	Equal(t, "a closed region has bytes", late != nil, false)
}

// cycleAtLimit has room for one region and one Remote, and little more.
func cycleAtLimit([]string) {
	const size = min(1<<30, math.MaxInt/4)
	debug.SetGCPercent(-1)
	d, p := selfPeer()
	limit := uint64(procValue("/proc/self/status", "VmSize")) + 2*size + size/2
	Must(0, unix.Setrlimit(unix.RLIMIT_AS, &unix.Rlimit{Cur: limit, Max: limit}))
	var regions []*weft.Region
	var remotes []*weft.Remote
	for i := range 300 {
		region, r := cycle(d, p, size>>(i%12))
		regions, remotes = append(regions, region), append(remotes, r)
		Must(0, unix.Munmap(Must(unix.Mmap(-1, 0, 2*size, unix.PROT_NONE, unix.MAP_PRIVATE|unix.MAP_ANON)))) // for the program itself
	}
	Say(fmt.Sprint(len(regions), len(remotes)))
}

func TestClosedRegionsAndRemotesGiveBackTheirAddresses(t *testing.T) {
	if sys.Race {
		t.Skip("the race detector takes addresses of its own")
	}
	Start(t, "cycle at limit").Expect("300 300")
}

func TestClosedMemoryIsNotCommitted(t *testing.T) {
	if !Guest(t, time.Minute) {
		return
	}
	const setting = "/proc/sys/vm/overcommit_memory"
	NoError(t, os.WriteFile(setting, []byte("2"), 0))
	defer func() { NoError(t, os.WriteFile(setting, []byte("0"), 0)) }()
	d, p := selfPeer()
	defer func() { NoError(t, d.Close()) }()
	committed := func() int { return procValue("/proc/meminfo", "Committed_AS") }
	before := committed()
	cycle(d, p, 256<<20)
	Equal(t, "closed memory counts", committed()-before > 64<<20, false)

	region := Must(d.Alloc(procValue("/proc/meminfo", "CommitLimit"), readWrite))
	mem := region.Bytes()
	NoError(t, region.Close())
	Equal(t, "a region that is larger than the limit leaves no hole", InMapping(mem, "memfd:closed"), true)
}

func TestSharedMemoryIsLeftOutOfCoreDumps(t *testing.T) {
	d, p := selfPeer()
	region := Must(d.Alloc(4096, readWrite))
	own, mapped := region.Bytes(), Must(p.Attach(Context(t), region.Key())).Bytes()
	check := func(state string) {
		for _, mem := range [][]byte{own, mapped} {
			flags := mappingFlags(mem)
			Equal(t, state+" memory is marked dd, and not ac", slices.Contains(flags, "dd") && !slices.Contains(flags, "ac"), true)
		}
	}
	check("open")
	smaps := string(Must(os.ReadFile("/proc/self/smaps")))
	_, link, _ := strings.Cut(smaps, "/memfd:weft (")
	_, link, _ = strings.Cut(link, "VmFlags:")
	flags, _, _ := strings.Cut(link, "\n")
	Equal(t, "a link is marked dd", slices.Contains(strings.Fields(flags), "dd"), true)
	NoError(t, d.Close())
	check("closed")
}

// mapUntilLimit takes most mappings for itself, and then has Weft take what it will.
func mapUntilLimit([]string) {
	d, p := selfPeer()
	key, limit, page := Must(d.Alloc(4096, readWrite)).Key(), int(sys.MaxMappings()), os.Getpagesize()
	take := func(mappings int) {
		mem := Must(unix.Mmap(-1, 0, mappings*page, unix.PROT_NONE, unix.MAP_PRIVATE|unix.MAP_ANON|unix.MAP_NORESERVE))
		for at := 0; at < len(mem); at += 2 * page {
			Must(0, unix.Mprotect(mem[at:at+page], unix.PROT_READ))
		}
	}
	free := func() int { return limit - bytes.Count(Must(os.ReadFile("/proc/self/maps")), []byte("\n")) }
	take(free() - limit/4 - 500)
	var last *weft.Remote
	for range 1000 {
		last = Must(p.Attach(forever, key))
	}
	Say(fmt.Sprint("mapped: ", last.Bytes() != nil, ", a fifth is free: ", free() > limit/5, ", error: ", last.Put(forever, 0, []byte{1})))

	take(free() - limit/16 - 500)
	var err error
	for err == nil {
		_, err = d.Alloc(1, 0)
	}
	Say(fmt.Sprint("named: ", strings.Contains(err.Error(), "vm.max_map_count"), ", a twentieth is free: ", free() > limit/20))
}

func TestWeftLeavesTheProgramSomeMappings(t *testing.T) {
	Need(t, sys.MaxMappings() <= 1<<21, "a vm.max_map_count that can be reached")
	p := Start(t, "map until limit")
	p.Expect("mapped: false, a fifth is free: true, error: <nil>")
	p.Expect("named: true, a twentieth is free: true")
}
