package rpc_test

import (
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"io"
	"slices"
	"testing"
	"time"

	"github.com/weft/weft"
	. "github.com/weft/weft/internal/testenv"
)

// The numbers of the protocol are repeated here, so that a change to them fails the tests.
const (
	rawCall = iota
	rawCancel
	rawHello
	rawStop
	rawToCallee
	rawToCaller
)

const (
	rawStream = 1 << iota
	rawLast
	rawEnd
	rawHeaderApart
	rawBodyApart
	rawPieces
)

const (
	rawMark = 1 + iota
	rawFinished
	rawDraining
	rawDrained
)

func rawTag(kind, id uint64) uint64 { return id<<3 | kind }

func rawMessage(kind, id uint64, buf []byte) weft.Outgoing {
	return weft.Outgoing{Tag: rawTag(kind, id), Buf: buf}
}

// rawHead returns a head without a deadline, whose lengths need not agree with rest.
func rawHead(flags byte, method string, header, body uint64, rest ...byte) []byte {
	buf := binary.AppendUvarint([]byte{flags, 0}, uint64(len(method)))
	buf = binary.AppendUvarint(binary.AppendUvarint(buf, header), body)
	return append(append(buf, method...), rest...)
}

// rawGreeting returns a hello that allows messages of 64 MiB.
func rawGreeting(version uint32, calls uint64) weft.Outgoing {
	le := binary.LittleEndian
	return rawMessage(rawHello, 0, slices.Concat([]byte("weft-rpc"),
		le.AppendUint32(nil, version), le.AppendUint64(nil, 64<<20), le.AppendUint64(nil, calls)))
}

// A rawPeer is one end of a connection on which the test itself writes the protocol.
type rawPeer struct {
	*weft.Peer
	tb       testing.TB
	ctx      context.Context
	domain   *weft.Domain
	endpoint *weft.Endpoint
}

// openAbruptDomain returns a domain whose Close does not wait for its peers, so that to them it is like a crash.
func openAbruptDomain(tb testing.TB) *weft.Domain {
	cfg := *cmp.Or(domainConfig, new(weft.Config))
	cfg.Linger = time.Millisecond
	d := Must(weft.Open(&cfg))
	tb.Cleanup(func() { _ = d.Close() })
	return d
}

// dialRaw sends no hello.
func dialRaw(tb testing.TB, addr string, cfg *weft.EndpointConfig) *rawPeer {
	p := &rawPeer{tb: tb, ctx: Context(tb), domain: openAbruptDomain(tb)}
	p.endpoint = Must(p.domain.NewEndpoint(cfg))
	p.Peer = Must(p.endpoint.Dial(p.ctx, addr))
	return p
}

// listenRaw returns its address, and a function that waits for the next client.
func listenRaw(tb testing.TB, way way) (addr string, accept func() *rawPeer) {
	d, arrived := openDomain(tb), make(chan *weft.Peer, 16)
	e := Must(d.NewEndpoint(&weft.EndpointConfig{Accept: func(p *weft.Peer) error {
		arrived <- p
		return nil
	}}))
	return Must(e.Listen(way.address)).Addr().String(), func() *rawPeer {
		tb.Helper()
		return &rawPeer{Await(tb, arrived), tb, Context(tb), d, e}
	}
}

// post does not wait. Once the other end has closed the connection it does nothing.
func (p *rawPeer) post(messages ...weft.Outgoing) {
	for _, m := range messages {
		if err := p.PostSendMessage(m, weft.Notify{Counter: p.domain.NewCounter()}); !errors.Is(err, weft.ErrPeerLost) {
			NoError(p.tb, err)
		}
	}
}

func (p *rawPeer) greet() *rawPeer {
	p.tb.Helper()
	p.post(rawGreeting(1, 4096))
	p.receive(rawTag(rawHello, 0))
	return p
}

func (p *rawPeer) receive(tag uint64) (data uint64, buf []byte) {
	p.tb.Helper()
	claim, err := p.endpoint.Claim(p.ctx, weft.Match{From: p.Peer, Tag: tag})
	NoError(p.tb, err)
	data, buf = claim.Data, make([]byte, claim.Len)
	NoError(p.tb, claim.Recv(p.ctx, buf))
	return data, buf
}

// awaitHandled returns when the other end's loop has passed all that was sent before, or has closed the connection. It cancels a call
// that was never made, which the loop answers itself.
func (p *rawPeer) awaitHandled() {
	p.tb.Helper()
	const unused = 1 << 60
	p.post(rawMessage(rawCancel, unused, nil))
	_, err := p.endpoint.Recv(p.ctx, weft.Match{From: p.Peer, Tag: rawTag(rawToCaller, unused)}, nil)
	if !errors.Is(err, io.EOF) {
		NoError(p.tb, err)
	}
}

func (p *rawPeer) vanish() { _ = p.domain.Close() }
