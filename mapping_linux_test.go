package weft_test

import (
	"errors"
	"fmt"
	"os"
	"runtime/debug"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/weft/weft"
	"github.com/weft/weft/internal/connect"
	"github.com/weft/weft/internal/sys"
	. "github.com/weft/weft/internal/testenv"
	"github.com/weft/weft/internal/transport"
	"github.com/weft/weft/internal/wire"
)

const readWrite = weft.RemoteRead | weft.RemoteWrite

// owner returns a domain that listens, and its address.
func owner(t *testing.T, cfg *weft.EndpointConfig) (*weft.Domain, string) {
	d := Must(weft.Open(nil))
	t.Cleanup(func() { NoError(t, d.Close()) })
	return d, Must(Must(d.NewEndpoint(cfg)).Listen("shm://")).Addr().String()
}

func bareLink(t *testing.T, addr string) transport.Link {
	link := Must(connect.Dial(Context(t), &connect.Config{}, addr, wire.Hello{})).Link
	t.Cleanup(func() { NoError(t, link.Close()) })
	awaitFrame(t, link, wire.Credit)
	link.Write(wire.Header{Kind: wire.Credit}, nil)
	_, _ = link.Flush()
	return link
}

func awaitFrame(t *testing.T, link transport.Link, kind wire.Kind) {
	Eventually(t, "the frame has come", func() bool {
		h, _, _ := link.Poll()
		if h.Kind != 0 {
			link.Release()
		}
		return h.Kind == kind
	})
}

// fileFor attaches by hand, and returns the descriptor that comes with the answer, or -1.
func fileFor(t *testing.T, addr string, region *weft.Region) int {
	link := bareLink(t, addr)
	link.(transport.Ring).AwaitFile()
	secret, _ := link.Reserve(wire.Header{Kind: wire.Attach, B: 1}, len(wire.Secret{}))
	copy(secret, region.Key()[1:])
	link.Commit()
	_, _ = link.Flush()
	awaitFrame(t, link, wire.Attached)
	fd := link.(transport.Ring).TakeFile()
	t.Cleanup(func() { sys.CloseFD(fd) })
	return fd
}

func TestAReadOnlyPeerCannotWriteThroughItsDescriptor(t *testing.T) {
	const size = 1 << 16
	d, addr := owner(t, nil)
	region := Must(d.Alloc(size, weft.RemoteRead))
	given := fileFor(t, addr, region)
	reopened := Must(unix.Open(fmt.Sprint("/proc/self/fd/", given), unix.O_RDWR|unix.O_CLOEXEC, 0))
	defer sys.CloseFD(reopened)
	region.Bytes()[0] = 7
	for _, fd := range []int{given, reopened} {
		view := Must(unix.Mmap(fd, 0, size, unix.PROT_READ, unix.MAP_SHARED))
		_, mapErr := unix.Mmap(fd, 0, size, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
		_, writeErr := unix.Pwrite(fd, []byte{1}, 0)
		_, sealErr := unix.FcntlInt(uintptr(fd), unix.F_ADD_SEALS, unix.F_SEAL_WRITE)
		for way, err := range map[string]error{
			"mmap": mapErr, "pwrite": writeErr, "sealing": sealErr,
			"mprotect":  unix.Mprotect(view, unix.PROT_READ|unix.PROT_WRITE),
			"madvise":   unix.Madvise(view, unix.MADV_REMOVE),
			"fallocate": unix.Fallocate(fd, unix.FALLOC_FL_PUNCH_HOLE|unix.FALLOC_FL_KEEP_SIZE, 0, size),
			"ftruncate": unix.Ftruncate(fd, 0),
		} {
			Equal(t, way+" is refused", err != nil, true)
		}
		Equal(t, "what the peer reads", view[0], 7)
		NoError(t, unix.Munmap(view))
	}
}

func TestAPeerGetsNoFileThatGivesMoreThanItsRights(t *testing.T) {
	for _, c := range []struct {
		endpoint weft.EndpointConfig
		access   weft.Access
		file     bool
	}{
		{weft.EndpointConfig{}, readWrite, true},
		{weft.EndpointConfig{}, weft.RemoteWrite, false},
		{weft.EndpointConfig{}, 0, false},
		{weft.EndpointConfig{NoMapping: true}, readWrite, false},
		{weft.EndpointConfig{Caps: weft.CapAtomics}, readWrite, false},
		{weft.EndpointConfig{Caps: weft.CapRMA | weft.CapRemoteRead}, readWrite, false},
		{weft.EndpointConfig{Caps: weft.CapRMA | weft.CapRemoteRead}, weft.RemoteRead, true},
	} {
		d, addr := owner(t, &c.endpoint)
		Equal(t, fmt.Sprintf("a file for %+v", c), fileFor(t, addr, Must(d.Alloc(8, c.access))) >= 0, c.file)
	}
}

func openFiles() int { return len(Must(os.ReadDir("/proc/self/fd"))) }

func TestAFileThatCouldFaultIsNotMappedAndOthersAreNotKept(t *testing.T) {
	e := newEndpoint(t, nil)
	link := bareLink(t, Must(e.Listen("shm://")).Addr().String())
	unsealed := memfd(t, 0, 256, 0)
	before := openFiles()
	for range 20 {
		Equal(t, "the file is sent", link.(transport.Ring).SendFile(unsealed), true)
	}
	var r *weft.Remote
	attaching := Go(func() (err error) {
		r, err = e.Peers()[0].Attach(Context(t), wire.Secret{}.Key())
		return err
	})
	awaitFrame(t, link, wire.Attach)
	link.(transport.Ring).SendFile(unsealed)
	link.Reserve(wire.Header{Kind: wire.Attached, A: uint64(readWrite) | wire.WithFile, B: 128}, 0)
	link.Commit()
	_, _ = link.Flush()
	NoError(t, Await(t, attaching))
	Equal(t, "it is mapped", r.Bytes() != nil, false)
	Eventually(t, "no descriptor is left over", func() bool { return openFiles() <= before })
}

func TestClosedRegionsAndRemotesLeaveNothing(t *testing.T) {
	d, addr := owner(t, nil)
	p := Must(newEndpoint(t, nil).Dial(Context(t), addr))
	maps := func() string { return string(Must(os.ReadFile("/proc/self/maps"))) }
	addressSpace := func() (pages int) {
		Must(fmt.Sscan(string(Must(os.ReadFile("/proc/self/statm"))), &pages))
		return pages * os.Getpagesize()
	}
	const size, rounds = 1 << 30, 4000
	defer debug.SetGCPercent(debug.SetGCPercent(-1)) // as with a large heap
	files, before := openFiles(), addressSpace()
	for range rounds {
		region := Must(d.Alloc(size, readWrite))
		r := Must(p.Attach(Context(t), region.Key()))
		r.Bytes()[size-1] = 1
		Equal(t, "the byte written", region.Bytes()[size-1], 1)
		NoError(t, r.Close())
		NoError(t, region.Close())
	}
	Equal(t, "descriptors are left", openFiles() > files, false)
	Equal(t, "a region is still mapped", strings.Contains(maps(), "weft-region"), false)
	Equal(t, "addresses were given back", int64(addressSpace()-before) < rounds/2*size, true)

	e := newEndpoint(t, nil)
	region := Must(d.Alloc(8, readWrite))
	forgotten := Must(Must(e.Dial(Context(t), addr)).Attach(Context(t), region.Key()))
	NoError(t, errors.Join(e.Close(), region.Close()))
	Equal(t, "a Remote outlives its endpoint", strings.Contains(maps(), "weft-region") || forgotten.Bytes() != nil, false)
}

func TestAttachesAreLimitedAndSlotsReused(t *testing.T) {
	d, addr := owner(t, nil)
	p, key, ctx := Must(newEndpoint(t, nil).Dial(Context(t), addr)), Must(d.Register([]byte{1}, readWrite)).Key(), Context(t)
	var last *weft.Remote
	for range wire.MaxSlots {
		last = Must(p.Attach(ctx, key))
	}
	_, err := p.Attach(ctx, key)
	ErrorIs(t, err, weft.ErrOutOfRange)
	NoError(t, last.Close())
	got := []byte{0}
	NoError(t, Must(p.Attach(ctx, Must(d.Register([]byte{2}, readWrite)).Key())).Get(ctx, 0, got))
	Equal(t, "the byte of the new region", got[0], 2)
}
