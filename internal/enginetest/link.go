//go:build linux && !portable

package enginetest

import (
	"io"
	"math"
	"slices"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/weft/weft/internal/errs"
	"github.com/weft/weft/internal/sys"
	"github.com/weft/weft/internal/testenv"
	"github.com/weft/weft/internal/transport"
	"github.com/weft/weft/internal/wire"
)

const (
	// PieceSize is the length of the pieces of large messages, Gets and Puts.
	PieceSize = 8 << 10
	// All is more frames than any link holds.
	All = math.MaxInt
)

// A Frame is what one end has sent. Shutdown and Close travel behind the other frames, as frames of Kind 0.
type Frame struct {
	wire.Header
	Payload         []byte
	Goodbye, Hangup bool
}

// A pipe is one direction of a link. It keeps every frame, and taken <= delivered <= flushed <= len(frames).
type pipe struct {
	frames                    []Frame
	flushed, delivered, taken int
	hungUp                    bool // the reader can see that the writer is gone
	repeating                 bool
	flushes                   int // that have had a new frame
}

// A Link is one end of an in-memory transport.Link. Its methods are safe from any goroutine.
type Link struct {
	mu       *sync.Mutex // shared by the two ends
	other    *Link
	in, out  *pipe
	capacity int
	reserved Frame
	armed    transport.Events
	onFlush  func() (room bool)
	doorbell int // an eventfd, or -1 after Close
}

// NewLinks returns the two ends of a link. Each can have capacity frames that the other has not released.
func NewLinks(capacity int) (a, b *Link) {
	mu, ab, ba := new(sync.Mutex), new(pipe), new(pipe)
	a = &Link{mu: mu, in: ba, out: ab, capacity: capacity, doorbell: newDoorbell()}
	b = &Link{mu: mu, in: ab, out: ba, capacity: capacity, doorbell: newDoorbell()}
	a.other, b.other = b, a
	return a, b
}

func newDoorbell() int { return testenv.Must(unix.Eventfd(0, unix.EFD_CLOEXEC|unix.EFD_NONBLOCK)) }

// lock takes the link's lock, and returns the function that releases it.
func (l *Link) lock() (unlock func()) {
	l.mu.Lock()
	return l.mu.Unlock
}

// Reserve implements transport.Link.
func (l *Link) Reserve(h wire.Header, n int) (payload []byte, ok bool) {
	defer l.lock()()
	if l.in.hungUp || !l.hasRoom() {
		return nil, false
	}
	l.reserved = Frame{Header: h, Payload: make([]byte, n)}
	return l.reserved.Payload, true
}

func (l *Link) hasRoom() bool { return len(l.out.frames)-l.out.taken < l.capacity }

// Commit implements transport.Link.
func (l *Link) Commit() (position uint64) {
	defer l.lock()()
	l.out.frames = append(l.out.frames, l.reserved)
	return uint64(len(l.out.frames))
}

// Flush implements transport.Link. Only frames that were flushed can be delivered.
func (l *Link) Flush() (sent bool, err error) {
	unlock := l.lock()
	onFlush := l.onFlush
	unlock()
	if onFlush != nil && !onFlush() {
		return false, nil
	}
	defer l.lock()()
	if l.out.flushed < len(l.out.frames) {
		l.out.flushed = len(l.out.frames)
		l.out.flushes++
	}
	return !l.in.hungUp, l.err()
}

func (l *Link) err() error {
	if l.in.hungUp {
		return errs.ErrHangup
	}
	return nil
}

// Write implements transport.Link.
func (l *Link) Write(h wire.Header, payload []byte) (position uint64, sent bool) {
	place, ok := l.Reserve(h, len(payload))
	if !ok {
		return 0, false
	}
	copy(place, payload)
	return l.Commit(), false
}

// Read implements transport.Link. It leaves a goodbye, which Poll returns only once.
func (l *Link) Read(kind wire.Kind, a, ignore uint64, buf []byte) (gotA, b uint64, n int) {
	if l.Unread() == 0 || l.goodbyeIsNext() {
		return 0, 0, -1
	}
	h, payload, _ := l.Poll()
	if h.Kind != kind || (h.A^a)&^ignore != 0 || len(payload) > len(buf) {
		return 0, 0, -1
	}
	n = copy(buf, payload)
	l.Release()
	return h.A, h.B, n
}

func (l *Link) goodbyeIsNext() bool {
	defer l.lock()()
	return l.in.frames[l.in.taken].Goodbye
}

// Poll implements transport.Link.
func (l *Link) Poll() (h wire.Header, payload []byte, err error) {
	defer l.lock()()
	switch in := l.in; {
	case in.taken < in.delivered && in.frames[in.taken].Goodbye:
		in.taken++
		return h, nil, io.EOF
	case in.taken < in.delivered:
		return in.frames[in.taken].Header, in.frames[in.taken].Payload, nil
	case in.hungUp:
		return h, nil, errs.ErrHangup
	}
	return h, nil, nil
}

// Release implements transport.Link.
func (l *Link) Release() {
	defer l.lock()()
	if !l.in.repeating {
		l.in.taken++
		l.other.ringIfReady()
	}
}

// Ready implements transport.Link.
func (l *Link) Ready(want transport.Events) bool {
	defer l.lock()()
	return l.ready(want)
}

func (l *Link) ready(want transport.Events) bool {
	return l.in.hungUp ||
		want&transport.Readable != 0 && l.in.taken < l.in.delivered ||
		want&transport.Writable != 0 && l.hasRoom()
}

// Arm implements transport.Link.
func (l *Link) Arm(want transport.Events) bool {
	defer l.lock()()
	if want != 0 && l.ready(want) {
		return false
	}
	l.armed = want
	return true
}

func (l *Link) ringIfReady() {
	if l.armed != 0 && l.ready(l.armed) {
		l.armed = 0
		sys.SignalEventfd(l.doorbell)
	}
}

// State implements transport.Link. Nothing needs to read the descriptor: edge-triggered epoll reports every write to an eventfd.
func (l *Link) State() transport.State {
	defer l.lock()()
	return transport.State{Descriptor: l.doorbell, Written: uint64(len(l.out.frames)), Taken: uint64(l.out.taken), Err: l.err()}
}

// Shutdown implements transport.Link.
func (l *Link) Shutdown(transport.Shutdown) { l.Inject(Frame{Goodbye: true}) }

// PieceSize implements transport.Link.
func (*Link) PieceSize(int) int { return PieceSize }

// Trim implements transport.Link.
func (*Link) Trim(bool) (done bool) { return true }

// Notice implements transport.Link.
func (*Link) Notice(transport.Events) {}

// Configure implements transport.Link.
func (*Link) Configure(transport.Options) {}

// Close implements transport.Link.
func (l *Link) Close() error {
	l.Inject(Frame{Hangup: true})
	defer l.lock()()
	fd := l.doorbell
	l.doorbell, l.armed = -1, 0
	return unix.Close(fd)
}

// The remaining methods are for tests.

// Inject sends any frame from this end, whether or not there is room. It still has to be delivered.
func (l *Link) Inject(f Frame) {
	defer l.lock()()
	l.out.frames = append(l.out.frames, f)
	l.out.flushed = len(l.out.frames)
}

// Deliver lets up to n frames of this end reach the other, rings that if it is armed, and returns the frames.
func (l *Link) Deliver(n int) []Frame {
	frames := l.DeliverSilently(n)
	defer l.lock()()
	l.other.ringIfReady()
	return frames
}

// DeliverSilently is Deliver with a doorbell that is late: it rings at the next Deliver or Settle. So the frames are likely
// to be still in the link for the receiver's next call.
func (l *Link) DeliverSilently(n int) (frames []Frame) {
	defer l.lock()()
	for out := l.out; len(frames) < n && out.delivered < out.flushed && !out.hungUp; {
		f := out.frames[out.delivered]
		frames = append(frames, f)
		if out.hungUp = f.Hangup; !f.Hangup {
			out.delivered++
		}
	}
	return frames
}

// Crash has each end see the other die. The frames that were not delivered are lost.
func (l *Link) Crash() {
	defer l.lock()()
	for _, end := range []*Link{l, l.other} {
		end.in.hungUp, end.in.repeating = true, false
		end.ringIfReady()
	}
}

// Repeat has the other end find this end's oldest unreleased frame again and again, as if a fast sender never paused.
// Settle must not be called while it is on.
func (l *Link) Repeat(on bool) {
	defer l.lock()()
	l.out.repeating = on
}

// Sent returns every frame that this end has flushed.
func (l *Link) Sent() []Frame {
	defer l.lock()()
	return slices.Clip(l.out.frames[:l.out.flushed])
}

// OnFlush has each Flush call f first, and send nothing if that reports a full socket. f may be nil.
func (l *Link) OnFlush(f func() (room bool)) {
	defer l.lock()()
	l.onFlush = f
}

// Flushes returns how many system calls a socket would have made to send them.
func (l *Link) Flushes() int {
	defer l.lock()()
	return l.out.flushes
}

// Undelivered returns the frames that Deliver would deliver.
func (l *Link) Undelivered() []Frame {
	defer l.lock()()
	if l.out.hungUp {
		return nil
	}
	return slices.Clip(l.out.frames[l.out.delivered:l.out.flushed])
}

// Unread returns how many frames have reached this end and are not yet released.
func (l *Link) Unread() int {
	defer l.lock()()
	return l.in.delivered - l.in.taken
}

// Armed reports whether this end waits for its doorbell.
func (l *Link) Armed() bool {
	defer l.lock()()
	return l.armed != 0
}

// activity returns a number that grows with everything that this end does to the link.
func (l *Link) activity() int {
	defer l.lock()()
	return len(l.out.frames) + l.out.flushed + l.in.taken
}
