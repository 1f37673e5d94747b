//go:build linux && (amd64 || arm64)

package ibv

import (
	"fmt"
	"math"
	"math/bits"
	"time"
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

// A QueuePair is one end of a reliable connection. The caller serialises its methods.
type QueuePair struct {
	Number uint32
	Inline int // the most bytes that a send or write can carry in its work request
	// Receives is its own receive queue, or nil if it has a shared one. It must not be used once Close has begun.
	Receives *RecvQueue

	device *Device
	port   uint8
	qp     uintptr
	poster[cSendWR]
	held []*byte // the queued sends' data, which need not be registered if it is inline
}

// A QueuePairConfig says how to make a queue pair.
type QueuePairConfig struct {
	Port                 int
	Partition            int // an index of the port's P_Key table
	Completions          *CompletionQueue
	SendDepth, RecvDepth int
	Shared               *RecvQueue // unless nil, it takes the place of a receive queue of RecvDepth
}

// NewQueuePair returns a queue pair that can take receives and is yet to be connected.
func (d *Domain) NewQueuePair(c QueuePairConfig) (*QueuePair, error) {
	dev := d.device
	if min(c.SendDepth, c.RecvDepth) < 1 || max(c.SendDepth, c.RecvDepth) > dev.MaxWR {
		return nil, fmt.Errorf("queues of %d and %d on %s: each must be from 1 to %d", c.SendDepth, c.RecvDepth, dev.Name, dev.MaxWR)
	}
	if c.Port < 1 || c.Port > dev.ports {
		return nil, fmt.Errorf("%s has no port %d", dev.Name, c.Port)
	}
	q := &QueuePair{device: dev, port: uint8(c.Port), held: make([]*byte, c.SendDepth)}
	if err := dev.adopt(q); err != nil {
		return nil, err
	}
	q.init(c.SendDepth)
	if err := q.create(d.pd, c); err != nil {
		q.Close()
		return nil, fmt.Errorf("%s: %w", dev.Name, err)
	}
	if c.Shared == nil {
		q.Receives = &RecvQueue{post: dev.verbs.postRecv, queue: q.qp}
		q.Receives.init(c.RecvDepth)
	}
	return q, nil
}

func (q *QueuePair) create(pd uintptr, c QueuePairConfig) error {
	wanted := cQPInitAttr{sendCQ: c.Completions.cq, recvCQ: c.Completions.cq, kind: typeRC, sendDepth: uint32(c.SendDepth), sendSGEs: 1}
	if c.Shared != nil {
		wanted.srq = c.Shared.queue
	} else {
		wanted.recvDepth, wanted.recvSGEs = uint32(c.RecvDepth), 1
	}
	var errno unix.Errno
	// No call tells how much a device can take inline.
	for _, inline := range []uint32{wantedInline, 192, 128, 96, 64, 32, 0} {
		attr := wanted
		attr.inline = inline
		q.qp, errno = callErrno(lib.createQP, pd, uintptr(unsafe.Pointer(&attr)))
		if q.qp != 0 {
			q.Number, q.Inline = at[cQP](q.qp).number, int(attr.inline)
			return q.modify("initialise the queue pair", setAccess|setPartition|setPort,
				&cQPAttr{state: stateInit, port: q.port, partition: uint16(c.Partition), access: RemoteRead | RemoteWrite})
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

// Connect makes the queue pair ready to receive and to send. On Ethernet the kernel waits up to a second for the other end's MAC
// address. The error is then ETIMEDOUT, and Connect may be called again.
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

// maxHalt is how long Halt waits for an event that some devices never give.
const maxHalt = 20 * time.Millisecond

// Halt puts the queue pair in the error state, in which its work completes as Flushed. It waits for the completion of any buffer
// that the queue pair has taken from a shared queue, since Close would lose that buffer.
func (q *QueuePair) Halt() {
	if q.Receives != nil {
		_ = q.modify("halt the queue pair", 0, &cQPAttr{state: stateError})
		return
	}
	halted := q.device.watch.beginHalt(q.qp)
	defer q.device.watch.endHalt(q.qp)
	if q.modify("halt the queue pair", 0, &cQPAttr{state: stateError}) == nil {
		select {
		case <-halted:
		case <-time.After(maxHalt):
		}
	}
}

// Close destroys the queue pair, to which no memory window may be bound. Afterwards it touches no memory, and some devices drop
// its completions. A second call does nothing.
func (q *QueuePair) Close() {
	if q.qp != 0 {
		call(lib.destroyQP, q.qp) // fails only if the device is gone
		q.qp = 0
	}
	if q.Receives != nil {
		q.Receives.Close()
	}
	q.pins.Unpin()
	q.device.forget(q)
}
