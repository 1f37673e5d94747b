//go:build linux && (amd64 || arm64)

package ibv

import (
	"fmt"
	"math"
	"math/bits"
	"runtime"
	"unsafe"

	"golang.org/x/sys/unix"
)

const (
	wantedInline = 256
	retries      = 6 // the most would be 7, which Soft-RoCE takes to mean for ever
	rnrRetries   = 7 // for ever
	hopLimit     = 64
	rnrTimer     = 12 // 0.64 ms
)

// A QueuePair is one end of a reliable connection, with a protection domain, a completion queue and a completion
// channel of its own. Register and Deregister may be called at any time; the caller serialises the other methods.
type QueuePair struct {
	Number uint32
	Inline int // the most bytes that a send or write can carry in its work request

	device          *Device
	verbs           cContext // a copy, for the provider's functions
	port            uint8
	channel, cq, qp uintptr
	descriptor      int
	unacked         int // completion events

	caller caller
	pins   runtime.Pinner
	sends  chain[cSendWR]
	recvs  chain[cRecvWR]
	held   []*byte // the queued sends' data, which need not be registered if it is inline
	out    *results

	domain domain
}

// NewQueuePair returns a queue pair that can take receives and is yet to be connected.
func (d *Device) NewQueuePair(port, sendDepth, recvDepth int) (*QueuePair, error) {
	if min(sendDepth, recvDepth) < 1 || max(sendDepth, recvDepth) > d.MaxWR || sendDepth+recvDepth > d.MaxCQE {
		return nil, fmt.Errorf("queues of %d and %d on %s: each must be from 1 to %d, and both at most %d",
			sendDepth, recvDepth, d.Name, d.MaxWR, d.MaxCQE)
	}
	if port < 1 || port > d.ports {
		return nil, fmt.Errorf("%s has no port %d", d.Name, port)
	}
	q := &QueuePair{device: d, port: uint8(port), descriptor: -1, caller: newCaller(), out: new(results)}
	if err := d.adopt(q); err != nil {
		return nil, err
	}
	q.verbs = *at[cContext](d.context)
	q.sends, q.recvs = newChain[cSendWR](&q.pins, sendDepth), newChain[cRecvWR](&q.pins, recvDepth)
	q.held = make([]*byte, sendDepth)
	q.pins.Pin(q.out)
	if err := q.create(sendDepth, recvDepth); err != nil {
		q.Close()
		return nil, fmt.Errorf("%s: %w", d.Name, err)
	}
	return q, nil
}

func (q *QueuePair) create(sendDepth, recvDepth int) error {
	var errno unix.Errno
	context := q.device.context
	if q.domain.pd, errno = callErrno(lib.allocPD, context); q.domain.pd == 0 {
		return explain("create a protection domain", errno)
	}
	if q.channel, errno = callErrno(lib.createChannel, context); q.channel == 0 {
		return explain("create a completion channel", errno)
	}
	q.descriptor = int(at[cChannel](q.channel).fd) // the kernel has made it close on exec
	if err := unix.SetNonblock(q.descriptor, true); err != nil {
		return err
	}
	if q.cq, errno = callErrno(lib.createCQ, context, uintptr(sendDepth+recvDepth), 0, q.channel, 0); q.cq == 0 {
		return explain("create a completion queue", errno)
	}
	// No call tells how much a device can take inline.
	for _, inline := range []uint32{wantedInline, 192, 128, 96, 64, 32, 0} {
		attr := cQPInitAttr{
			sendCQ: q.cq, recvCQ: q.cq, kind: typeRC, inline: inline,
			sendDepth: uint32(sendDepth), recvDepth: uint32(recvDepth), sendSGEs: 1, recvSGEs: 1,
		}
		if q.qp, errno = callErrno(lib.createQP, q.domain.pd, uintptr(unsafe.Pointer(&attr))); q.qp != 0 {
			q.Number, q.Inline = at[cQP](q.qp).number, int(attr.inline)
			return q.modify("initialise the queue pair", setAccess|setPartition|setPort,
				&cQPAttr{state: stateInit, port: q.port, access: RemoteRead | RemoteWrite})
		}
	}
	return explain("create a queue pair", errno)
}

func (q *QueuePair) modify(what string, mask uintptr, attr *cQPAttr) error {
	if q.qp == 0 {
		return errDestroyed
	}
	if err := failure(call(lib.modifyQP, q.qp, uintptr(unsafe.Pointer(attr)), setState|mask)); err != nil {
		return fmt.Errorf("%s: %w", what, err)
	}
	return nil
}

// A Path says how to reach the other end.
type Path struct {
	RemoteQP, RemotePSN, LocalPSN uint32
	RemoteLID                     uint16
	RemoteGID                     [16]byte
	GIDIndex                      int  // of this end's GID
	Global                        bool // route by GIDs, as Ethernet must
	MTU                           int  // in bytes
	Reads, ServedReads            int
	Timeout                       uint8 // an acknowledgement is awaited for 4.096 µs << Timeout; 0 is for ever
	ServiceLevel, TrafficClass    uint8
}

// Connect makes the queue pair ready to receive and to send.
func (q *QueuePair) Connect(p Path) error {
	if p.MTU < 256 || p.MTU > 4096 || p.MTU&(p.MTU-1) != 0 {
		return fmt.Errorf("an RDMA MTU of %d: it must be 256, 512, 1024, 2048 or 4096", p.MTU)
	}
	if p.GIDIndex < 0 || p.GIDIndex > math.MaxUint8 {
		return fmt.Errorf("a GID index of %d: it must be from 0 to 255", p.GIDIndex)
	}
	const psnMask = 1<<24 - 1
	attr := &cQPAttr{
		state: stateRTR, mtu: mtu256 + uint32(bits.TrailingZeros(uint(p.MTU/256))),
		remoteQP: p.RemoteQP, remotePSN: p.RemotePSN & psnMask, localPSN: p.LocalPSN & psnMask,
		remoteLID: p.RemoteLID, serviceLevel: p.ServiceLevel, pathPort: q.port,
		reads: uint8(min(p.Reads, math.MaxUint8)), servedReads: uint8(min(p.ServedReads, math.MaxUint8)),
		rnrTimer: rnrTimer, timeout: p.Timeout, retries: retries, rnrRetries: rnrRetries,
	}
	if p.Global {
		attr.global, attr.remoteGID, attr.gidIndex = true, p.RemoteGID, uint8(p.GIDIndex)
		attr.hopLimit, attr.trafficClass = hopLimit, p.TrafficClass
	}
	const toReceive = setPath | setMTU | setRemoteQP | setRemotePSN | setServedReads | setRNRTimer
	if err := q.modify("set the queue pair's path to its peer", toReceive, attr); err != nil {
		return err
	}
	attr.state = stateRTS
	return q.modify("make the queue pair ready to send", setTimeout|setRetries|setRNRRetries|setLocalPSN|setReads, attr)
}

// Halt puts the queue pair in the error state, in which its work completes as Flushed.
func (q *QueuePair) Halt() { _ = q.modify("halt the queue pair", 0, &cQPAttr{state: stateError}) }

// Destroy destroys only the queue pair itself. Afterwards nothing touches its registered memory.
func (q *QueuePair) Destroy() {
	if q.qp != 0 {
		call(lib.destroyQP, q.qp) // fails only if the device is gone
		q.qp = 0
	}
}

// Close frees all that the queue pair has, its Descriptor and any memory still registered included.
// A second call does nothing.
func (q *QueuePair) Close() {
	q.Destroy()
	if q.cq != 0 {
		q.ackEvents()
		call(lib.destroyCQ, q.cq)
	}
	// If the device is gone the library cannot destroy the completion queue, and then keeps its channel.
	if q.channel != 0 && failure(call(lib.destroyChannel, q.channel)) != nil {
		_ = unix.Close(q.descriptor)
	}
	q.cq, q.channel, q.descriptor = 0, 0, -1
	q.domain.close()
	q.pins.Unpin()
	q.device.forget(q)
}
