// Package framing is the link over a pipe of bytes: a TCP connection, with or without TLS, or an RDMA queue pair.
//
// A frame is a header and then its payload, little-endian:
//
//	| payload length u24 | kind u8 | taken u32 | A u64 | B u64 | payload ... |
//
// Taken is the low half of how many frames the writer has released, by which the reader learns what has arrived.
package framing

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"sync/atomic"

	"github.com/weft/weft/internal/errs"
	"github.com/weft/weft/internal/transport"
	"github.com/weft/weft/internal/wire"
)

// Layout is the version of the framing.
const Layout = 1

const (
	headerSize = 24
	// MaxPiece is the longest payload of a piece. With a quarter of it, a bulk transfer loses a fifth to a third of
	// its speed; and a later frame waits behind more than this in the kernel anyway.
	MaxPiece = 1 << 20

	// The link's own kinds, which do not count as frames.
	endMark  wire.Kind = 0xff // only tookMarks follow
	tookMark wire.Kind = 0xfe // it has a later taken, or with an A of 1 is the last, of an end that closes on purpose
)

func putHeader(b []byte, h wire.Header, n int, taken uint64) {
	_ = b[headerSize-1]
	binary.LittleEndian.PutUint64(b, taken<<32|uint64(h.Kind)<<24|uint64(n))
	binary.LittleEndian.PutUint64(b[8:], h.A)
	binary.LittleEndian.PutUint64(b[16:], h.B)
}

func readHeader(b []byte) (h wire.Header, n int, taken uint32) {
	_ = b[headerSize-1]
	word := binary.LittleEndian.Uint64(b)
	h = wire.Header{Kind: wire.Kind(word >> 24), A: binary.LittleEndian.Uint64(b[8:]), B: binary.LittleEndian.Uint64(b[16:])}
	return h, int(word & (1<<24 - 1)), uint32(word >> 32)
}

// A Pipe is a stream of bytes on which no call blocks.
type Pipe interface {
	// Read fills first and then second with what has come. More says that there may be more already. The error at
	// the end of the stream is io.EOF.
	Read(first, second []byte) (n int, more bool, err error)
	// Write takes what it can of first and then second. Full says that it has taken less, or has not yet handed all
	// to the kernel; it then wants another write, if only of nothing, once it is writable.
	Write(first, second []byte) (n int, full bool, err error)
	// Writable reports false if a write would take little now.
	Writable() bool
	// Settle follows the last write, and ends the stream. It reports whether closing would now lose nothing, given whether
	// the peer has confirmed every frame.
	Settle(confirmed bool) (done bool)
	Configure(transport.Options)
	PieceSize() int
	// Trim gives back the buffers that are empty.
	Trim()
	Descriptor() int
	Close() error
}

// A Link is the frames on one end of a pipe.
type Link struct {
	pipe Pipe
	in   reader
	out  writer

	// These are atomic for Ready and Observe.
	readable, full atomic.Bool // what is known of the pipe
	pending        atomic.Bool // there are buffered bytes that Poll has not found too few

	used bool // since the last Trim
}

var _ transport.Socket = (*Link)(nil)

// NewLink returns a link that owns p.
func NewLink(p Pipe) *Link {
	l := &Link{pipe: p}
	l.readable.Store(true) // TLS may have read ahead during the handshake
	return l
}

// Ready implements transport.Link.
func (l *Link) Ready(want transport.Events) bool {
	return want&transport.Readable != 0 && (l.readable.Load() || l.pending.Load()) ||
		want&transport.Writable != 0 && !l.full.Load()
}

// Arm implements transport.Link. An idle link keeps no buffer.
func (l *Link) Arm(want transport.Events) bool {
	if l.Ready(want) {
		return false
	}
	if want != 0 {
		l.trimEmpty()
	}
	return true
}

// trimEmpty gives back the buffers that are empty.
func (l *Link) trimEmpty() {
	if l.in.buffered() == 0 {
		l.in.shrink()
	}
	l.trimWriter()
}

func (l *Link) trimWriter() {
	if len(l.out.buf) == 0 {
		Free(&l.out.buf)
	}
	l.pipe.Trim()
}

// Trim implements transport.Link. Bytes that wait for room in the pipe keep their buffer until a write has drained it.
func (l *Link) Trim(bool) bool {
	if l.used {
		l.used = false
		return false
	}
	l.in.shrink()
	l.trimWriter()
	return true
}

// Configure implements transport.Link.
func (l *Link) Configure(o transport.Options) {
	l.in.placer = o.Placer
	l.pipe.Configure(o)
}

// Gather has frames taken, up to flushAt bytes, even while the pipe is full.
func (l *Link) Gather() { l.out.gathers = true }

// Notice implements transport.Link.
func (l *Link) Notice(events transport.Events) { l.Observe(events) }

// Observe implements transport.Socket.
func (l *Link) Observe(events transport.Events) {
	if events&(transport.Readable|transport.Hangup) != 0 {
		l.readable.Store(true)
	}
	if events&(transport.Writable|transport.Hangup) != 0 {
		l.full.Store(false)
	}
}

// Buffered implements transport.Socket.
func (l *Link) Buffered(want transport.Events) bool {
	if want == transport.Readable {
		return l.in.buffered() > 0
	}
	return !l.out.owed && len(l.out.buf) < flushAt
}

// State implements transport.Link.
func (l *Link) State() transport.State {
	return transport.State{Descriptor: l.pipe.Descriptor(), Written: l.out.committed, Taken: l.out.taken, Left: l.in.leaving, Err: l.err()}
}

// Close implements transport.Link.
func (l *Link) Close() error {
	l.full.Store(false)
	l.flush()
	err := l.pipe.Close()
	l.in.start, l.out.buf = l.in.end, l.out.buf[:0]
	l.trimEmpty()
	return err
}

// lost returns the error of a link whose pipe has failed.
func lost(err error) error {
	switch {
	case errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF):
		return errs.ErrHangup
	case errors.Is(err, errs.ErrProtocol):
		return err
	}
	return fmt.Errorf("%w: %w", errs.ErrPeerLost, err)
}
