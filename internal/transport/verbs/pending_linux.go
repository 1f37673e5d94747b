//go:build amd64 || arm64

package verbs

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"math/bits"
	"math/rand/v2"
	"net"
	"net/netip"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/weft/weft/internal/errs"
	"github.com/weft/weft/internal/ibv"
	"github.com/weft/weft/internal/sys"
	"github.com/weft/weft/internal/transport"
	"github.com/weft/weft/internal/wire"
)

// layout is the version of connectInfo, and of the number and size of the buffers.
const layout = 1

const minMTU, maxMTU = 256, 4096

// A connectInfo is what each end tells the other, little-endian. Every version starts with Layout. A reader passes over what
// follows the fields that it knows, so a new one needs no new version. Between ends that choose ports, a u8 follows: how many of
// its dataSlots this end gives credit for only later.
type connectInfo struct {
	Layout             uint16
	LID                uint16
	QP, PSN            uint32
	MTU, MaxMessage    uint32
	Reads, ServedReads uint8
	Ethernet           bool
	GID                [16]byte
}

const connectInfoSize = 39

// A pendingLink is a pair during the handshake.
type pendingLink struct {
	*pair
	own    connectInfo
	global bool // one of the ends wants a global route header even on InfiniBand
	mtu    int  // once it is connected

	ends, why string // for Route
}

// openPending returns one whose packets fit the route to an address.
func (d *Driver) openPending(o pairOptions, remote netip.Addr, mtu int) (*pendingLink, error) {
	p, err := d.open(o)
	if err != nil {
		return nil, err
	}
	if err := sys.CheckRoom(2); err != nil { // the device has taken descriptors, and the link takes more for its doorbell
		p.free()
		return nil, err
	}
	at := o.at
	return &pendingLink{pair: p, own: connectInfo{
		Layout: layout, LID: at.LID, QP: p.qp.Number, PSN: rand.Uint32N(1 << 24),
		MTU: uint32(min(mtu, at.MTU, cmp.Or(d.settings.MTU, maxMTU), routeMTU(at, remote))), MaxMessage: uint32(min(at.MaxMessage, maxMove)),
		Reads: uint8(min(p.device.MaxReads, math.MaxUint8)), ServedReads: uint8(min(p.device.MaxServedReads, math.MaxUint8)),
		Ethernet: at.Ethernet, GID: at.gid.Addr.As16(),
	}}, nil
}

// routeMTU returns the largest RDMA MTU that the kernel's IP route allows, which a device knows nothing of. It sends nothing.
func routeMTU(from place, to netip.Addr) int {
	const roceV2Port = 4791
	level, option, headers := unix.IPPROTO_IP, unix.IP_MTU, 64 // IP, UDP, and the most that RoCE adds to a full packet
	if to.Is6() {
		level, option, headers = unix.IPPROTO_IPV6, unix.IPV6_MTU, 84
	}
	if !from.gid.V2 {
		return maxMTU
	}
	mtu := 0
	dialer := net.Dialer{LocalAddr: net.UDPAddrFromAddrPort(netip.AddrPortFrom(from.gid.Addr, 0))}
	dialer.Control = func(_, _ string, raw syscall.RawConn) (err error) {
		_ = raw.Control(func(fd uintptr) { err = unix.BindToDevice(int(fd), from.gid.Interface) }) // the socket is open
		return err
	}
	socket, err := dialer.Dial("udp", netip.AddrPortFrom(to, roceV2Port).String())
	if err == nil {
		err = sys.WithFD(socket.(*net.UDPConn), func(fd int) (err error) {
			mtu, err = unix.GetsockoptInt(fd, level, option)
			return err
		})
		_ = socket.Close()
	}
	if err != nil { // the probe will tell
		return maxMTU
	}
	return 1 << (bits.Len(uint(max(mtu-headers, minMTU))) - 1)
}

func (p *pendingLink) connectInfo() string {
	if !p.choosesPorts {
		return encode(p.own)
	}
	return encode(p.own) + encode(uint8(dataSlots-p.in.limit()))
}

func (p *pendingLink) read(text string) (c connectInfo, err error) {
	switch {
	case decode(text, &c.Layout) && c.Layout != layout:
		return c, wire.Mismatch("RDMA link", uint64(c.Layout), layout)
	case !decode(text, &c) || c.MTU < minMTU || bits.OnesCount32(c.MTU) != 1 || c.MaxMessage < packetSize || c.ServedReads == 0:
		return c, errMalformedInfo
	case c.Ethernet != p.own.Ethernet:
		return c, errors.New("one end is on InfiniBand, and the other on Ethernet")
	}
	return c, nil
}

var errMalformedInfo = errs.Protocolf("what the other end says of its RDMA device is malformed")

// maxConnectTries is for a peer whose MAC address is slow to come. The kernel waits for it each time, for neighbourWait.
const maxConnectTries, neighbourWait = 3, time.Second

func (p *pendingLink) connect(ctx context.Context, text string) error {
	peer, err := p.read(text)
	if err != nil {
		return err
	}
	var withheld uint8
	if p.choosesPorts && (!decode(text[connectInfoSize:], &withheld) || withheld >= dataSlots) {
		return errMalformedInfo
	}
	p.mu.Lock() // the driver may be failing the pair, which destroys it
	defer p.mu.Unlock()
	if p.cause != nil {
		return p.cause
	}
	p.mtu, p.moves.longest = int(min(p.own.MTU, peer.MTU)), int(min(p.own.MaxMessage, peer.MaxMessage))
	p.out.credited -= uint32(withheld)
	err = p.qp.Connect(p.pathTo(peer))
	for try := 1; try < maxConnectTries && errors.Is(err, unix.ETIMEDOUT) && ctx.Err() == nil; try++ {
		err = p.qp.Connect(p.pathTo(peer))
	}
	if err != nil {
		return fmt.Errorf("connect %v to the GID %v: %w", p.at, netip.AddrFrom16(peer.GID).Unmap(), err)
	}
	return nil
}

func (p *pendingLink) pathTo(peer connectInfo) ibv.Path {
	own, s := p.own, p.driver.settings
	otherSubnet := [8]byte(own.GID[:]) != [8]byte(peer.GID[:])
	return ibv.Path{
		RemoteQP: peer.QP, RemotePSN: peer.PSN, LocalPSN: own.PSN, RemoteLID: peer.LID, RemoteGID: peer.GID,
		GIDIndex: p.at.gid.Index, Global: own.Ethernet || otherSubnet || p.global, MTU: p.mtu,
		Reads: int(min(own.Reads, peer.ServedReads)), ServedReads: int(min(own.ServedReads, max(peer.Reads, 1))),
		Timeout: ackTimeout(p.timeout), ServiceLevel: s.ServiceLevel, TrafficClass: p.trafficClass(),
	}
}

func (p *pair) trafficClass() uint8 { return cmp.Or(p.driver.settings.TrafficClass, p.at.TrafficClass) }

const ackUnit = 4096 * time.Nanosecond

// ackTimeout returns the exponent with which a device's seven tries take at most so long, but about two seconds at least.
func ackTimeout(total time.Duration) uint8 {
	const tries = 7
	return uint8(min(max(bits.Len64(uint64(total/(ackUnit*tries)))-1, 16), 24))
}

// Route implements transport.PendingLink.
func (p *pendingLink) Route() string {
	return fmt.Sprintf("%s, MTU %d%s: %s", p.ends, p.mtu, p.details(), p.why)
}

// details lists what else is worth knowing of this end, each after a comma.
func (p *pair) details() (text string) {
	if class := p.trafficClass(); class != 0 {
		text += fmt.Sprint(", traffic class ", class)
	}
	if p.inbox.receiver.shared {
		text += ", shared receive buffers"
	}
	if !p.device.HasWindows {
		text += ", no memory windows"
	}
	if p.at.foreign {
		text += ", with a GID that is no address of this network namespace, which has none on an RDMA port"
	}
	return text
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

func (p *pendingLink) closeIfFailed(err *error) {
	if *err != nil {
		p.Close()
	}
}
