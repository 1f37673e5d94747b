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

// layout is the version of the card, and of the number and size of the buffers.
const layout = 1

// A card is what each end tells the other, little-endian. Every version starts with Layout. A reader passes over what
// follows the fields that it knows, so a new one needs no new version.
type card struct {
	Layout             uint16
	LID                uint16
	QP, PSN            uint32
	MTU, MaxMessage    uint32
	Reads, ServedReads uint8
	Ethernet           bool
	GID                [16]byte
}

// A half is a pair during the handshake.
type half struct {
	*pair
	at  place
	own card
}

func newHalf(p *pair, at place) *half {
	return &half{p, at, card{
		Layout: layout, LID: at.LID, QP: p.qp.Number, PSN: rand.Uint32N(1 << 24),
		MTU: uint32(min(at.MTU, cmp.Or(p.driver.settings.MTU, at.MTU))), MaxMessage: uint32(min(at.MaxMessage, maxMove)),
		Reads: uint8(min(p.device.MaxReads, math.MaxUint8)), ServedReads: uint8(min(p.device.MaxServedReads, math.MaxUint8)),
		Ethernet: at.Ethernet, GID: at.gid.Addr.As16(),
	}}
}

// Card implements transport.Half.
func (h *half) Card() string {
	text, _ := binary.Append(nil, binary.LittleEndian, h.own) // it has a fixed size
	return string(text)
}

func (h *half) read(text string) (c card, err error) {
	if _, err = binary.Decode([]byte(text), binary.LittleEndian, &c.Layout); err == nil && c.Layout != layout {
		return c, wire.Mismatch("RDMA link", uint64(c.Layout), layout)
	}
	switch _, err = binary.Decode([]byte(text), binary.LittleEndian, &c); {
	case err != nil || c.MTU < 256 || bits.OnesCount32(c.MTU) != 1 || c.MaxMessage < packetSize || c.ServedReads == 0:
		return c, errs.Protocolf("what the other end says of its RDMA device is malformed")
	case c.Ethernet != h.own.Ethernet:
		return c, errors.New("one end is on InfiniBand, and the other on Ethernet")
	}
	return c, nil
}

// Connect implements transport.Half.
func (h *half) Connect(text string) error {
	peer, err := h.read(text)
	if err != nil {
		return err
	}
	h.mu.Lock() // the driver may be failing the pair, which destroys it
	defer h.mu.Unlock()
	if h.err != nil {
		return h.err
	}
	own, s := h.own, h.driver.settings
	h.moves.longest = int(min(own.MaxMessage, peer.MaxMessage))
	otherSubnet := [8]byte(own.GID[:]) != [8]byte(peer.GID[:])
	return h.qp.Connect(ibv.Path{
		RemoteQP: peer.QP, RemotePSN: peer.PSN, LocalPSN: own.PSN, RemoteLID: peer.LID, RemoteGID: peer.GID,
		GIDIndex: h.at.gid.Index, Global: own.Ethernet || otherSubnet || s.GID.IsValid(), MTU: int(min(own.MTU, peer.MTU)),
		Reads: int(min(own.Reads, peer.ServedReads)), ServedReads: int(min(own.ServedReads, max(peer.Reads, 1))),
		Timeout: ackTimeout(h.timeout), ServiceLevel: s.ServiceLevel, TrafficClass: s.TrafficClass,
	})
}

// ackTimeout returns the exponent with which a device's seven tries take at most so long, but about two seconds at least.
func ackTimeout(total time.Duration) uint8 {
	const unit, tries = 4096 * time.Nanosecond, 7
	return uint8(min(max(bits.Len64(uint64(total/(unit*tries)))-1, 16), 24))
}

// Probe implements transport.Half.
func (h *half) Probe(ctx context.Context) error {
	switch err := h.awaitArrival(ctx); {
	case err == nil:
		return nil
	case ctx.Err() != nil:
		return fmt.Errorf("a probe from %s has had no answer", h.at.Device)
	default:
		return fmt.Errorf("a probe from %s has failed: %w", h.at.Device, err)
	}
}

// Link implements transport.Half.
func (h *half) Link(tether syscall.Conn) (transport.Link, error) {
	if err := h.tie(tether); err != nil {
		return nil, err
	}
	return newLink(h.pair), nil
}

// Close implements transport.Half.
func (h *half) Close() { h.free() }
