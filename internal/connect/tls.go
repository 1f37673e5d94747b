package connect

import (
	"bytes"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"

	"github.com/weft/weft/internal/errs"
	"github.com/weft/weft/internal/wire"
)

var (
	errHTTP     = errs.Protocolf("the other end is not Weft, but an HTTP client")
	errNeedsTLS = errs.Deniedf("the listener uses TLS, and the dialler does not")
	errHasNoTLS = errs.Deniedf("the dialler uses TLS, and the listener does not")

	httpOpenings = []string{"GET ", "HEAD", "POST", "PUT ", "DELE", "OPTI", "PATC", "CONN", "PRI "}
)

const httpRefusal = "HTTP/1.1 400 Bad Request\r\nContent-Type: text/plain\r\nConnection: close\r\n\r\n" +
	"This port speaks Weft, not HTTP.\n"

// tlsHandshake is the first byte of every TLS connection.
const tlsHandshake = 0x16

// closeNotify is the TLS record that ends a connection. A listener that has no descriptor for a TLS handshake sends it,
// and then its refusal in the clear. A dialler that does not look for the refusal sees the listener hang up, where the
// refusal alone would look like a listener without TLS.
const closeNotify = "\x15\x03\x03\x00\x02\x01\x00"

func (g *greeting) dialTLS() error {
	cfg := g.cfg.TLS
	if cfg == nil {
		return nil
	}
	if cfg.ServerName == "" {
		cfg = cfg.Clone()
		cfg.ServerName = g.Addr.host()
	}
	heard := &recorder{recording: true}
	err := g.secure(func(socket net.Conn, cfg *tls.Config) *tls.Conn {
		heard.Conn = socket
		return tls.Client(heard, cfg)
	}, cfg)
	if rest, closed := bytes.CutPrefix(heard.stop(), []byte(closeNotify)); closed {
		if h, unreadable := wire.ReadHello(io.MultiReader(bytes.NewReader(rest), heard)); unreadable == nil {
			return refused(wire.Hello{Verdict: wire.Failed, Reason: h.Reason}) // nothing vouches for its verdict
		}
	}
	return err
}

// A recorder keeps what is read from a connection, until stop.
type recorder struct {
	net.Conn
	recording bool
	kept      []byte
}

func (r *recorder) Read(p []byte) (int, error) {
	n, err := r.Conn.Read(p)
	if r.recording {
		r.kept = append(r.kept, p[:n]...)
	}
	return n, err
}

func (r *recorder) stop() (kept []byte) {
	kept, r.kept, r.recording = r.kept, nil, false
	return kept
}

// acceptTLS looks what the dialler speaks, so that each mismatch gets an error of its own.
func (g *greeting) acceptTLS() error {
	opening, err := g.socket.Peek(len(wire.Magic))
	switch {
	case err != nil:
		return err
	case slices.Contains(httpOpenings, string(opening)):
		return errHTTP
	case g.cfg.TLS == nil && opening[0] == tlsHandshake:
		return errHasNoTLS
	case g.cfg.TLS == nil:
		return nil
	case string(opening) == wire.Magic:
		return errNeedsTLS
	}
	return g.secure(tls.Server, g.cfg.TLS)
}

func (g *greeting) secure(start func(net.Conn, *tls.Config) *tls.Conn, cfg *tls.Config) (err error) {
	if g.TLS, err = g.socket.Secure(start, cfg); err != nil {
		return tlsFailure{err}
	}
	return g.talk.bind(g.TLS)
}

// A tlsFailure is an error of the TLS handshake.
type tlsFailure struct{ error }

func (f tlsFailure) Unwrap() error { return f.error }

// explainTLS gives an error of TLS its sentinel. In TLS 1.3 a dialler hears only at its first read that its
// certificate was refused.
func explainTLS(err error) error {
	header, notTLS := errors.AsType[tls.RecordHeaderError](err)
	op, ofSocket := errors.AsType[*net.OpError](err)
	_, ofHandshake := errors.AsType[tlsFailure](err)
	switch {
	case notTLS && string(header.RecordHeader[:len(wire.Magic)]) == wire.Magic:
		return errHasNoTLS
	case notTLS:
		return errs.Protocolf("the other end is not Weft: it began with %q", header.RecordHeader)
	case ofSocket && op.Op == "remote error":
		return fmt.Errorf("%w by the other end's TLS: %w", errs.ErrDenied, op.Err)
	case ofHandshake && !ofSocket && !hungUp(err):
		return fmt.Errorf("%w: %w", errs.ErrDenied, quoted{err})
	}
	return err
}

// quoted is an error whose text may hold a peer's, as that of a certificate's names does.
type quoted struct{ error }

func (q quoted) Error() string { return fmt.Sprintf("%q", q.error.Error()) }
func (q quoted) Unwrap() error { return q.error }
