package tcp

import (
	"crypto/tls"
	"errors"
	"net"

	"github.com/weft/weft/internal/errs"
	"github.com/weft/weft/internal/transport/framing"
)

// A wireConn is what TLS takes for the connection. During the handshake that is the socket, and then a pipe: reads
// that would block fail in a way that crypto/tls survives, and writes are collected.
type wireConn struct {
	net.Conn
	socket *net.TCPConn
	peeked []byte

	pipe    framing.Pipe
	drained bool   // the pipe had no more at the last read
	out     []byte // records, of which the first sent bytes are written
	sent    int
}

// wouldBlock is temporary, and so the one kind of error after which a tls.Conn can be read again.
type wouldBlock struct{}

func (wouldBlock) Error() string   { return "nothing to read" }
func (wouldBlock) Timeout() bool   { return true }
func (wouldBlock) Temporary() bool { return true }

func (c *wireConn) Read(p []byte) (int, error) {
	switch {
	case len(c.peeked) > 0:
		n := copy(p, c.peeked)
		c.peeked = c.peeked[n:]
		return n, nil
	case c.pipe == nil:
		return c.socket.Read(p)
	case c.drained:
		return 0, wouldBlock{}
	}
	n, more, err := c.pipe.Read(p, nil)
	if c.drained = !more; n == 0 && err == nil {
		return 0, wouldBlock{}
	}
	return n, err
}

// maxRecords is more than frames ever make. Only a peer that asks for key updates and never reads gets there.
const maxRecords = 2 * framing.MaxPiece

func (c *wireConn) Write(p []byte) (int, error) {
	switch {
	case c.pipe == nil:
		return c.socket.Write(p)
	case len(c.out) > maxRecords:
		return 0, errs.Protocolf("the peer asks for TLS records that it does not read")
	}
	framing.Grow(&c.out, len(p))
	c.out = append(c.out, p...)
	return len(p), nil
}

// flush hands the collected records to the pipe.
func (c *wireConn) flush() (full bool, err error) {
	n, full, err := c.pipe.Write(c.out[c.sent:], nil)
	if c.sent += n; c.sent == len(c.out) {
		c.out, c.sent = c.out[:0], 0
	}
	return full, err
}

// A tlsPipe encrypts a pipe. It sends no close_notify: the link's own end mark tells a close from a cut.
type tlsPipe struct {
	framing.Pipe
	tls  *tls.Conn
	wire *wireConn
	err  error // of encrypting, which ends reading too
}

func (p *tlsPipe) Read(first, second []byte) (n int, more bool, err error) {
	if p.wire.drained = false; p.err != nil {
		return 0, false, p.err
	}
	for _, buf := range [...][]byte{first, second} {
		for len(buf) > 0 {
			got, err := p.tls.Read(buf)
			n, buf = n+got, buf[got:]
			switch {
			case errors.Is(err, wouldBlock{}):
				return n, false, nil
			case err != nil && n > 0:
				return n, true, nil // the error comes again
			case err != nil:
				return 0, false, err
			}
		}
	}
	return n, true, nil
}

func (p *tlsPipe) Write(first, second []byte) (n int, full bool, err error) {
	if len(p.wire.out) > 0 {
		if full, err = p.wire.flush(); full || err != nil {
			return 0, full, err
		}
	}
	for _, buf := range [...][]byte{first, second} {
		if _, p.err = p.tls.Write(buf); p.err != nil {
			return 0, false, p.err
		}
	}
	full, err = p.wire.flush()
	return len(first) + len(second), full, err
}

// A piece is encrypted before any of it leaves, so shorter ones let the two ends work at the same time.
func (p *tlsPipe) PieceSize() int { return framing.MaxPiece / 4 }

func (p *tlsPipe) Trim() {
	if len(p.wire.out) == 0 {
		framing.Free(&p.wire.out)
	}
	p.Pipe.Trim()
}
