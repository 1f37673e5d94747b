package perf

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"runtime"
	"time"

	"github.com/weft/weft"
)

const (
	// tagSignal is for the messages with which the halves of a check keep in step. It is above every caller's tag.
	tagSignal = tagFirstCaller + MaxCallers
	// maxPatterns bounds the byte patterns of one half, and the operations that it has posted.
	maxPatterns = 256
	// margin is how many bytes around a transfer must stay untouched. It is odd, so that the transfer is misaligned.
	margin = 13
)

var errStuck = errors.New("a call into Weft has not returned, although its context has ended")

// A half is what one end does in a check. As in a Go test, the first failure ends its goroutine.
type half func(*end)

// An end is the state of one half.
type end struct {
	weftPath
	ctx    context.Context
	domain *weft.Domain
	cfg    *weft.Config
	addr   string // of the server
	seed   int    // differs between checks, so that bytes left over from an earlier one never pass
	err    error  // the first failure
}

// run returns the first failure of h. If h ignores the time limit, run abandons it and returns errStuck.
func (e *end) run(ctx context.Context, limit time.Duration, h half) error {
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	done := make(chan struct{})
	go func() {
		defer close(done)
		cq, err := e.domain.NewCQ(maxPatterns)
		e.must("NewCQ", err)
		defer e.close("the CQ", cq) // this ends whatever a failure leaves posted
		e.ctx, e.cq = ctx, cq
		h(e)
	}()
	select {
	case <-done:
	case <-ctx.Done():
	case <-e.peer.Done(): // a wait for a notice or on a stream would not learn of this
		cancel()
	}
	select {
	case <-done:
	case <-time.After(limit / 3): // cancelling and closing may wait for the device
		return errStuck
	}
	switch {
	case e.err != nil && errors.Is(ctx.Err(), context.DeadlineExceeded):
		return fmt.Errorf("not finished within %v: %w", limit, e.err)
	case errors.Is(e.err, context.Canceled) && e.peer.Err() != nil:
		return fmt.Errorf("%w, as the connection ended: %w", e.err, e.peer.Err())
	}
	return e.err
}

func (e *end) failf(format string, args ...any) {
	if e.err == nil {
		e.err = fmt.Errorf(format, args...)
	}
	runtime.Goexit()
}

func (e *end) must(what string, err error) {
	if err != nil {
		e.failf("%s: %w", what, err)
	}
}

// mustFail requires that err wraps want.
func (e *end) mustFail(what string, err, want error) {
	switch {
	case err == nil:
		e.failf("%s succeeded, but should fail with %q", what, want)
	case !errors.Is(err, want):
		e.failf("%s should fail with %q: %w", what, want, err)
	}
}

func (e *end) close(what string, c io.Closer) { e.must("closing "+what, c.Close()) }

func equal[T comparable](e *end, what string, got, want T) {
	if got != want {
		e.failf("%s is %v, not %v", what, got, want)
	}
}

func (e *end) sameBytes(what string, got, want []byte) {
	equal(e, "the length of "+what, len(got), len(want))
	if bytes.Equal(got, want) {
		return
	}
	first, wrong := 0, 0
	for at := len(got) - 1; at >= 0; at-- {
		if got[at] != want[at] {
			first, wrong = at, wrong+1
		}
	}
	e.failf("byte %d of %s is %#02x, not %#02x (%d of %d bytes differ)", first, what, got[first], want[first], wrong, len(got))
}

// fill writes pattern i to buf. Both ends have the same patterns.
func (e *end) fill(buf []byte, i int) []byte { return fill(buf, e.seed+i) }

func (e *end) pattern(i, size int) []byte { return e.fill(make([]byte, size), i) }

// inside returns size bytes of mem, after the margin.
func inside(mem []byte, size int) []byte { return mem[margin : margin+size] }

// verifyInside requires that mem has pattern i after the margin, and zeros everywhere else.
func (e *end) verifyInside(what string, mem []byte, i, size int) {
	e.sameBytes(what, inside(mem, size), e.pattern(i, size))
	e.sameBytes("the memory before "+what, mem[:margin], make([]byte, margin))
	e.sameBytes("the memory after "+what, mem[margin+size:], make([]byte, len(mem)-margin-size))
}

// signal lets the other half go on from its wait, and gives it a few bytes.
func (e *end) signal(note ...byte) {
	e.must("signalling the other end", e.peer.Send(e.ctx, tagSignal, note))
}

func (e *end) wait() []byte {
	note := make([]byte, weft.MaxKeySize)
	m, err := e.endpoint.Recv(e.ctx, weft.Match{From: e.peer, Tag: tagSignal}, note)
	e.must("waiting for the other end", err)
	return note[:m.Len]
}

func (e *end) notify(id int) weft.Notify { return weft.Notify{CQ: e.cq, ID: uint64(id)} }

// completion waits for the next completion, which may be a failure.
func (e *end) completion(what string) weft.Completion {
	var out [1]weft.Completion
	_, err := e.cq.Wait(e.ctx, out[:])
	e.must("waiting for "+what, err)
	return out[0]
}

// complete waits until the operations with the IDs below n have succeeded, and returns their completions by ID.
func (e *end) complete(what string, n int) []weft.Completion {
	byID, seen := make([]weft.Completion, n), make([]bool, n)
	for range n {
		c := e.completion(what)
		e.must(what, c.Err)
		if c.ID >= uint64(n) || seen[c.ID] {
			e.failf("%s: an unexpected completion has the ID %d", what, c.ID)
		}
		byID[c.ID], seen[c.ID] = c, true
	}
	return byID
}

// A memoryKind says where a buffer lies.
type memoryKind string

const (
	heap       memoryKind = "heap"
	allocated  memoryKind = "allocated"
	registered memoryKind = "registered"

	readWrite = weft.RemoteRead | weft.RemoteWrite
)

// region returns a region of zeros, which is allocated or registered.
func (e *end) region(kind memoryKind, size int, access weft.Access) (r *weft.Region) {
	var err error
	if kind == allocated {
		r, err = e.domain.Alloc(size, access)
	} else {
		r, err = e.domain.Register(make([]byte, size), access)
	}
	e.must("making a region", err)
	return r
}

// memory returns zeros with room for size bytes and both margins, and a function that frees them.
func (e *end) memory(kind memoryKind, size int) (mem []byte, free func()) {
	if kind == heap {
		return make([]byte, size+2*margin), func() {}
	}
	r := e.region(kind, size+2*margin, readWrite)
	return r.Bytes(), func() { e.close("the region", r) }
}
