package connect

import (
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"crypto/tls"
	"fmt"
	"hash"
	"io"

	"github.com/weft/weft/internal/errs"
	"github.com/weft/weft/internal/wire"
)

// A transcript is the hellos of a handshake. A proof is an HMAC, keyed by the secret, of all of them so far and of
// who speaks. It covers a fresh nonce of each end's, so it is good neither twice nor in the other direction.
type transcript struct {
	conn    io.ReadWriter
	secret  []byte
	dialler bool
	sum     hash.Hash
}

func newTranscript(conn io.ReadWriter, secret []byte, dialler bool) transcript {
	return transcript{conn, secret, dialler, sha256.New()}
}

// bind ties the proofs to a TLS session, so that whoever stands between two cannot pass them on.
func (t *transcript) bind(state *tls.ConnectionState) error {
	if len(t.secret) == 0 {
		return nil
	}
	session, err := state.ExportKeyingMaterial("EXPORTER-weft", nil, sha256.Size)
	_, _ = t.sum.Write(session)
	return err
}

func (t *transcript) say(h wire.Hello) error {
	_, err := io.MultiWriter(t.sum, t.conn).Write(h.Encode())
	return err
}

func (t *transcript) hear() (wire.Hello, error) {
	h, err := wire.ReadHello(io.TeeReader(t.conn, t.sum))
	if err == nil && t.dialler {
		err = refused(h)
	}
	return h, err
}

func (t *transcript) opening() (h wire.Hello) {
	_, _ = rand.Read(h.Nonce[:]) // it never fails
	if len(t.secret) > 0 {
		h.Flags = wire.HasSecret
	}
	return h
}

func (t *transcript) hearOpening() error {
	h, err := t.hear()
	if ours := len(t.secret) > 0; err == nil && ours != (h.Flags&wire.HasSecret != 0) {
		return errs.Deniedf("the %s has a secret, and the %s has none", role(ours == t.dialler), role(ours != t.dialler))
	}
	return err
}

func role(dialler bool) string {
	if dialler {
		return "dialler"
	}
	return "listener"
}

func (t *transcript) proof(ofDialler bool) []byte {
	if len(t.secret) == 0 {
		return nil
	}
	mac := hmac.New(sha256.New, t.secret)
	_, _ = mac.Write(t.sum.Sum([]byte("weft " + role(ofDialler))))
	return mac.Sum(nil)
}

func (t *transcript) sayProven(h wire.Hello) error {
	text := h.Encode()
	_, _ = t.sum.Write(text)
	_, err := t.conn.Write(append(text, t.proof(t.dialler)...))
	return err
}

func (t *transcript) hearProven() (wire.Hello, error) {
	h, err := t.hear()
	if err != nil {
		return wire.Hello{}, err
	}
	want := t.proof(!t.dialler)
	got := make([]byte, len(want))
	if _, err := io.ReadFull(t.conn, got); err != nil {
		return wire.Hello{}, err
	}
	if !hmac.Equal(got, want) {
		return wire.Hello{}, errs.Deniedf("the %s has the wrong secret", role(!t.dialler))
	}
	return h, nil
}

// An Identity is equal for two connections that lead to the same endpoint, with the same credentials. It includes
// how that endpoint sees this one, so that both ends take the same connections for equal.
type Identity struct {
	id                  [16]byte
	uid                 int // if they met on this host
	certificate, seenAs [sha256.Size]byte
}

// certificateName returns who the peer's certificate says that it is, or zeros. One that was verified can be renewed,
// or be another for dialling than for listening. One that was not stands only for itself.
func certificateName(state *tls.ConnectionState) (name [sha256.Size]byte) {
	if state == nil || len(state.PeerCertificates) == 0 {
		return name
	}
	c := state.PeerCertificates[0]
	if len(state.VerifiedChains) == 0 {
		return sha256.Sum256(c.Raw)
	}
	return sha256.Sum256(fmt.Appendf(nil, "%q %q %q %q %q %q", c.RawIssuer, c.RawSubject, c.DNSNames, c.IPAddresses, c.URIs, c.EmailAddresses))
}
