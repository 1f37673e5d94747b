//go:build !linux || portable

package tcp

import (
	"errors"
	"net"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weft/weft/internal/transport"
	"github.com/weft/weft/internal/transport/framing"
	"github.com/weft/weft/internal/wire"
)

// A relay is a pipe made of a net.Conn, whose calls block, and two goroutines.
type relay struct {
	conn *net.TCPConn
	id   int
	done chan struct{} // closed after writeLoop has closed conn

	mu                sync.Mutex
	changed           sync.Cond
	in, out           []byte // read and not yet taken; taken and not yet written
	outBuf            []byte
	outSince          time.Time // when Write filled out
	readErr, writeErr error
	ring              func()
	closed            bool
}

const (
	// lastWrite is how long a closed relay goes on trying to write.
	lastWrite = time.Second
	// promptWrite is how long a write may take before it counts as held up by the peer.
	promptWrite = 100 * time.Millisecond
)

// relays numbers the relays. Their descriptors are negative, so as to be no real one's.
var relays atomic.Int64

// A handover has nothing to hold, as a relay keeps the connection's own descriptor.
type handover struct{}

func (handover) prepare(*net.TCPConn) error { return nil }
func (handover) release()                   {}

// takeOver returns a pipe in the place of conn.
func (handover) takeOver(conn *net.TCPConn, _ time.Duration) (framing.Pipe, error) {
	if err := conn.SetDeadline(time.Time{}); err != nil {
		return nil, err
	}
	p := &relay{conn: conn, id: -1 - int(relays.Add(1)), done: make(chan struct{}), ring: func() {}}
	p.changed.L = &p.mu
	go p.readLoop()
	go p.writeLoop()
	return p, nil
}

func (p *relay) readLoop() {
	in := inlet{conn: p.conn}
	p.mu.Lock()
	defer p.mu.Unlock()
	for p.readErr == nil {
		p.mu.Unlock()
		bytes, err := in.read()
		p.mu.Lock()
		p.in, p.readErr = bytes, err
		p.ring()
		for len(p.in) > 0 && !p.closed {
			p.changed.Wait()
		}
	}
}

// An inlet reads from a connection. A read that blocks holds its buffer, so that is a short one unless much is coming.
type inlet struct {
	conn  *net.TCPConn
	short [512]byte
	long  []byte
}

// keepLong is how long an inlet waits with its long buffer.
const keepLong = time.Second

// read returns bytes that are valid until its next call.
func (in *inlet) read() ([]byte, error) {
	if in.long != nil {
		_ = in.conn.SetReadDeadline(time.Now().Add(keepLong)) // a failure shows in Read
		if n, err := in.conn.Read(in.long); !errors.Is(err, os.ErrDeadlineExceeded) {
			return in.long[:n], err
		}
		framing.Free(&in.long)
		_ = in.conn.SetReadDeadline(time.Time{})
	}
	n, err := in.conn.Read(in.short[:])
	if n == len(in.short) {
		framing.Grow(&in.long, wire.MaxPayload)
		in.long = in.long[:wire.MaxPayload]
	}
	return in.short[:n], err
}

func (p *relay) writeLoop() {
	defer close(p.done)
	defer func() { _ = p.conn.Close() }()
	p.mu.Lock()
	defer p.mu.Unlock()
	for len(p.out) > 0 || !p.closed {
		if len(p.out) == 0 {
			p.changed.Wait()
			continue
		}
		p.mu.Unlock()
		_, err := p.conn.Write(p.out)
		p.mu.Lock()
		p.out, p.writeErr = nil, err
		p.ring()
	}
}

func (p *relay) Read(first, second []byte) (n int, more bool, err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(p.in) == 0 {
		return 0, false, p.readErr
	}
	n = copy(first, p.in)
	n += copy(second, p.in[n:])
	if p.in = p.in[n:]; len(p.in) == 0 {
		p.in = nil
		p.changed.Broadcast()
	}
	return n, len(p.in) > 0 || p.readErr != nil, nil
}

func (p *relay) Write(first, second []byte) (n int, full bool, err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.writeErr != nil || len(p.out) > 0 || len(first)+len(second) == 0 {
		return 0, len(p.out) > 0, p.writeErr
	}
	framing.Grow(&p.outBuf, len(first)+len(second))
	p.out, p.outSince = append(append(p.outBuf, first...), second...), time.Now()
	p.changed.Broadcast()
	return len(p.out), true, nil
}

func (p *relay) Trim() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(p.out) == 0 {
		framing.Free(&p.outBuf)
	}
}

// The kernel does not tell here what it has delivered.
func (p *relay) Settle(confirmed bool) bool {
	_ = p.conn.CloseWrite()
	return confirmed
}

func (p *relay) Writable() bool  { return true }
func (p *relay) PieceSize() int  { return framing.MaxPiece }
func (p *relay) Descriptor() int { return p.id }

func (p *relay) Configure(o transport.Options) {
	if bytes := max(o.Buffer, minBuffer); o.Buffer != 0 {
		_, _ = p.conn.SetReadBuffer(bytes), p.conn.SetWriteBuffer(bytes)
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if o.OnReady != nil {
		p.ring = o.OnReady
	}
}

// Close returns once the last bytes are with the kernel and the descriptor is closed, unless the peer holds them up.
func (p *relay) Close() error {
	err := p.conn.SetWriteDeadline(time.Now().Add(lastWrite))
	p.mu.Lock()
	p.closed, p.ring = true, func() {}
	p.changed.Broadcast()
	timeout := promptWrite
	if len(p.out) > 0 {
		timeout -= time.Since(p.outSince)
	}
	p.mu.Unlock()
	select {
	case <-p.done:
	case <-time.After(timeout):
	}
	return err
}
