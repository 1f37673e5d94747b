//go:build amd64 || arm64

package verbs

import (
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"math/bits"
	"math/rand/v2"
	"syscall"
	"time"

	"github.com/weft/weft/internal/errs"
	"github.com/weft/weft/internal/ibv"
	"github.com/weft/weft/internal/transport"
	"github.com/weft/weft/internal/wire"
)

// layout is the version of connectInfo, and of the number and size of the buffers.
const layout = 1

// A connectInfo is what each end tells the other, little-endian. Every version starts with Layout. A reader passes over what
// follows the fields that it knows, so a new one needs no new version.
type connectInfo struct {
	Layout             uint16
	LID                uint16
	QP, PSN            uint32
	MTU, MaxMessage    uint32
	Reads, ServedReads uint8
	Ethernet           bool
	GID                [16]byte
}

// A pendingLink is a pair during the handshake.
type pendingLink struct {
	*pair
	at  place
	own connectInfo
}

func newPendingLink(p *pair, at place) *pendingLink {
	return &pendingLink{p, at, connectInfo{
		Layout: layout, LID: at.LID, QP: p.qp.Number, PSN: rand.Uint32N(1 << 24),
		MTU: uint32(min(at.MTU, cmp.Or(p.driver.settings.MTU, at.MTU))), MaxMessage: uint32(min(at.MaxMessage, maxMove)),
		Reads: uint8(min(p.device.MaxReads, math.MaxUint8)), ServedReads: uint8(min(p.device.MaxServedReads, math.MaxUint8)),
		Ethernet: at.Ethernet, GID: at.gid.Addr.As16(),
	}}
}

// ConnectInfo implements transport.PendingLink.
func (p *pendingLink) ConnectInfo() string {
	text, _ := binary.Append(nil, binary.LittleEndian, p.own) // it has a fixed size
	return string(text)
}

func (p *pendingLink) read(text string) (c connectInfo, err error) {
	if _, err = binary.Decode([]byte(text), binary.LittleEndian, &c.Layout); err == nil && c.Layout != layout {
		return c, wire.Mismatch("RDMA link", uint64(c.Layout), layout)
	}
	switch _, err = binary.Decode([]byte(text), binary.LittleEndian, &c); {
	case err != nil || c.MTU < 256 || bits.OnesCount32(c.MTU) != 1 || c.MaxMessage < packetSize || c.ServedReads == 0:
		return c, errs.Protocolf("what the other end says of its RDMA device is malformed")
	case c.Ethernet != p.own.Ethernet:
		return c, errors.New("one end is on InfiniBand, and the other on Ethernet")
	}
	return c, nil
}

// Connect implements transport.PendingLink.
func (p *pendingLink) Connect(text string) error {
	peer, err := p.read(text)
	if err != nil {
		return err
	}
	p.mu.Lock() // the driver may be failing the pair, which destroys it
	defer p.mu.Unlock()
	if p.err != nil {
		return p.err
	}
	own, s := p.own, p.driver.settings
	p.moves.longest = int(min(own.MaxMessage, peer.MaxMessage))
	otherSubnet := [8]byte(own.GID[:]) != [8]byte(peer.GID[:])
	return p.qp.Connect(ibv.Path{
		RemoteQP: peer.QP, RemotePSN: peer.PSN, LocalPSN: own.PSN, RemoteLID: peer.LID, RemoteGID: peer.GID,
		GIDIndex: p.at.gid.Index, Global: own.Ethernet || otherSubnet || s.GID.IsValid(), MTU: int(min(own.MTU, peer.MTU)),
		Reads: int(min(own.Reads, peer.ServedReads)), ServedReads: int(min(own.ServedReads, max(peer.Reads, 1))),
		Timeout: ackTimeout(p.timeout), ServiceLevel: s.ServiceLevel, TrafficClass: s.TrafficClass,
	})
}

// ackTimeout returns the exponent with which a device's seven tries take at most so long, but about two seconds at least.
func ackTimeout(total time.Duration) uint8 {
	const unit, tries = 4096 * time.Nanosecond, 7
	return uint8(min(max(bits.Len64(uint64(total/(unit*tries)))-1, 16), 24))
}

// Probe implements transport.PendingLink.
func (p *pendingLink) Probe(ctx context.Context) error {
	switch err := p.awaitArrival(ctx); {
	case err == nil:
		return nil
	case ctx.Err() != nil:
		return fmt.Errorf("a probe from %s has had no answer", p.at.Device)
	default:
		return fmt.Errorf("a probe from %s has failed: %w", p.at.Device, err)
	}
}

// Link implements transport.PendingLink.
func (p *pendingLink) Link(tether syscall.Conn) (transport.Link, error) {
	if err := p.tie(tether); err != nil {
		return nil, err
	}
	return newLink(p.pair), nil
}

// Close implements transport.PendingLink.
func (p *pendingLink) Close() { p.free() }
