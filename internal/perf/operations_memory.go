package perf

import (
	"fmt"

	"github.com/weft/weft"
)

// This file has the checks of remote memory. In each pair of halves, the owner of the region comes second.

// attach attaches the region whose key the other half signals.
func (e *end) attach() *weft.Remote { return e.attachKey(e.wait()) }

func (e *end) attachKey(key []byte) *weft.Remote {
	remote, err := e.peer.Attach(e.ctx, key)
	e.must("Attach", err)
	return remote
}

// expose makes a writable region with room for size bytes and both margins, and signals its key.
func (e *end) expose(kind memoryKind, size int) *weft.Region {
	region := e.region(kind, size+2*margin, readWrite)
	err := e.peer.Send(e.ctx, tagSignal, region.Key())
	if err != nil {
		_ = region.Close()
	}
	e.must("sending the key", err)
	return region
}

// longTransfer is longer than the ring through which RDMA copies heap memory.
const longTransfer = 600<<10 + 1

// transferSizes repeats itself, because RDMA registers a local region in the background after its first use.
var transferSizes = []int{64 << 10, 1, 8, 4<<10 + 1, 64 << 10, longTransfer}

// transfers is a check of Get and Put. The owner writes what is got and verifies what is put, so that a fault in one
// cannot hide the same fault in the other.
type transfers struct {
	local, remote memoryKind
	posted        bool
}

func (t transfers) check() check {
	mode := "blocking"
	if t.posted {
		mode = "posted"
	}
	return bothWays(fmt.Sprintf("%s Get and Put, %s to %s", mode, t.local, t.remote), t.getAndPut, t.own)
}

func (t transfers) getAndPut(e *end) {
	mem, free := e.memory(t.local, longTransfer)
	defer free()
	remote := e.attach()
	defer e.close("the Remote", remote)
	for i, size := range transferSizes {
		buf, get, put := inside(mem, size), fmt.Sprintf("the Get of %v", Size(size)), fmt.Sprintf("the Put of %v", Size(size))
		clear(mem)
		e.wait()
		if t.posted {
			e.must(get, remote.PostGet(margin, buf, e.notify(0)))
			e.complete(get, 1)
		} else {
			e.must(get, remote.Get(e.ctx, margin, buf))
		}
		e.verifyInside(get, mem, 2*i, size)
		e.fill(buf, 2*i+1)
		if t.posted {
			e.must(put, remote.PostPut(margin, buf, e.notify(0)))
			e.complete(put, 1)
		} else {
			e.must(put, remote.Put(e.ctx, margin, buf))
		}
		e.signal()
	}
}

func (t transfers) own(e *end) {
	region := e.expose(t.remote, longTransfer)
	defer e.close("the region", region)
	mem := region.Bytes()
	for i, size := range transferSizes {
		clear(mem)
		e.fill(inside(mem, size), 2*i)
		e.signal()
		e.wait()
		e.verifyInside(fmt.Sprintf("the Put of %v", Size(size)), mem, 2*i+1, size)
	}
}

// Each of orderedSizes is shorter than the one before, so any two Puts in the wrong order leave wrong bytes.
var orderedSizes = []int{longTransfer, largeSize, 64 << 10, 16 << 10, 4<<10 + 1, 1000, 64, 8, 1}

func putInOrder(e *end) {
	remote := e.attach()
	defer e.close("the Remote", remote)
	var bufs [][]byte
	for i, size := range orderedSizes {
		bufs = append(bufs, e.pattern(i, size))
	}
	for i, buf := range bufs {
		e.must("PostPut", remote.PostPut(margin, buf, e.notify(i)))
	}
	e.signal()
	e.complete("a posted Put", len(bufs))
	e.must("Flush", e.peer.Flush(e.ctx))
	e.signal()
}

func ownOrderedPuts(e *end) {
	want := make([]byte, longTransfer+2*margin)
	for i, size := range orderedSizes {
		e.fill(inside(want, size), i)
	}
	region := e.expose(registered, longTransfer)
	defer e.close("the region", region)
	e.wait()
	e.sameBytes("the region", region.Bytes(), want)
	e.wait()
}

// Each of noticeSizes is longer than the one before, so each Put covers the last.
var noticeSizes = []int{0, 8, longTransfer}

func putWithNotices(e *end) {
	remote := e.attach()
	defer e.close("the Remote", remote)
	for i, size := range noticeSizes {
		e.must("PutWithNotice", remote.PutWithNotice(e.ctx, margin, e.pattern(i, size), word(e.seed, i)))
		e.wait()
	}
	e.signal()
}

func receiveNotices(e *end) {
	region := e.expose(allocated, longTransfer)
	defer e.close("the region", region)
	for i, size := range noticeSizes {
		notice, err := e.endpoint.RecvNotice(e.ctx)
		e.must("RecvNotice", err)
		equal(e, "the value of the notice", notice.Value, word(e.seed, i))
		e.verifyInside(fmt.Sprintf("the Put of %v", Size(size)), region.Bytes(), i, size)
		e.signal()
	}
	e.wait()
}

// refusedSize is the size of the regions that refuse operations.
const refusedSize = 64 << 10

var regionKinds = []memoryKind{allocated, registered}

func (e *end) verifyGet(remote *weft.Remote) {
	buf := make([]byte, refusedSize)
	e.must("Get", remote.Get(e.ctx, 0, buf))
	e.sameBytes("the Get", buf, e.pattern(0, refusedSize))
}

func (e *end) writesMustFail(remote *weft.Remote, want error) {
	e.mustFail("Put", remote.Put(e.ctx, 0, e.pattern(1, refusedSize)), want)
	_, err := weft.FetchAdd[uint64](e.ctx, remote, 0, 1)
	e.mustFail("FetchAdd", err, want)
}

func writeReadOnly(e *end) {
	for range regionKinds {
		remote := e.attach()
		defer e.close("the Remote", remote)
		e.writesMustFail(remote, weft.ErrDenied)
		e.verifyGet(remote)
		e.signal()
	}
}

func ownReadOnly(e *end) {
	for _, kind := range regionKinds {
		region := e.region(kind, refusedSize, weft.RemoteRead)
		defer e.close("the region", region)
		e.fill(region.Bytes(), 0)
		e.signal(region.Key()...)
		e.wait()
	}
}

func useClosed(e *end) {
	for range regionKinds {
		key := e.wait()
		remote := e.attachKey(key)
		defer e.close("the Remote", remote)
		e.verifyGet(remote)
		e.signal()
		e.wait()
		e.writesMustFail(remote, weft.ErrNoRegion)
		e.mustFail("Get", remote.Get(e.ctx, 0, make([]byte, refusedSize)), weft.ErrNoRegion)
		_, err := e.peer.Attach(e.ctx, key)
		e.mustFail("Attach", err, weft.ErrNoRegion)
		e.signal()
	}
}

func ownClosed(e *end) {
	for _, kind := range regionKinds {
		region := e.region(kind, refusedSize, readWrite)
		defer e.close("the region", region)
		mem, release := region.Retain()
		defer release()
		e.fill(mem, 0)
		e.signal(region.Key()...)
		e.wait()
		e.close("the region", region)
		e.signal()
		e.wait()
		e.sameBytes("the closed region", mem, e.pattern(0, refusedSize))
	}
}
