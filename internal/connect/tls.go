package connect

import (
	"crypto/tls"
	"errors"
	"fmt"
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

func (g *greeting) dialTLS() error {
	cfg := g.cfg.TLS
	if cfg == nil {
		return nil
	}
	if cfg.ServerName == "" {
		cfg = cfg.Clone()
		cfg.ServerName = g.Addr.host()
	}
	return g.secure(tls.Client, cfg)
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
