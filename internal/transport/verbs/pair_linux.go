//go:build amd64 || arm64

package verbs

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/weft/weft/internal/ibv"
	"github.com/weft/weft/internal/sys"
)

const (
	packetSize = 8 << 10
	// dataSlots is how many packets an end may have sent that the other has not read. Packets without data need no credit,
	// and have the other receive buffers.
	dataSlots = 32
	recvSlots = dataSlots + 8
	// sendDepth has room for every packet and every move, and for empty packets whose completion is not yet known.
	sendDepth = dataSlots + maxMoves + 32
)

// A pair is a queue pair with its buffers. Its lock is for Fail, which can come from anywhere; it guards all below.
type pair struct {
	driver  *Driver
	device  *device
	timeout time.Duration
	closed  atomic.Bool
	freed   chan struct{}

	mu     sync.Mutex
	qp     *ibv.QueuePair
	memory []byte // the send buffers, the receive buffers and the ring for moves
	region ibv.Memory
	err    error // once it is set, the queue pair is destroyed

	tether   int
	doorbell int // an epoll set of that and the completion channel
	armed    bool

	work    sendQueue
	out     outgoing
	in      incoming
	moves   moves
	windows windows
}

func (p *pair) open(at place) (err error) {
	if dev := p.device; dev.MaxWR < sendDepth || dev.MaxCQE < sendDepth+recvSlots || at.MaxMessage < packetSize || dev.MaxReads < 1 {
		return fmt.Errorf("%w: %s takes %d work requests and messages of %d bytes, and Weft needs %d and %d, and RDMA reads",
			errors.ErrUnsupported, dev.Name, dev.MaxWR, at.MaxMessage, sendDepth, packetSize)
	}
	if p.qp, err = p.device.NewQueuePair(at.Number, sendDepth, recvSlots); err != nil {
		return err
	}
	const sends, receives = dataSlots * packetSize, recvSlots * packetSize
	memory, err := unix.Mmap(-1, 0, sends+receives+ringSize, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS)
	if err != nil {
		return os.NewSyscallError("mmap", err)
	}
	if err := p.qp.Register(&p.region, memory, ibv.LocalWrite); err != nil {
		return errors.Join(err, unix.Munmap(memory))
	}
	p.memory, p.out.buffers, p.in.buffers, p.moves.ring = memory, memory[:sends], memory[sends:][:receives], memory[sends+receives:]
	for slot := range recvSlots {
		p.repost(slot)
	}
	return p.postReceives()
}

// tie gives the pair its tether, and the descriptor that rings for both.
func (p *pair) tie(tether syscall.Conn) (err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.tether, err = sys.Dup(tether); err != nil {
		p.tether = -1
		return err
	}
	fd, err := unix.EpollCreate1(unix.EPOLL_CLOEXEC)
	if p.doorbell, err = sys.OutsideReserve("epoll_create1", fd, err); err != nil {
		return err
	}
	return cmp.Or(p.err,
		sys.ControlEpoll(p.doorbell, unix.EPOLL_CTL_ADD, p.tether, unix.EPOLLRDHUP),
		sys.ControlEpoll(p.doorbell, unix.EPOLL_CTL_ADD, p.qp.Descriptor(), unix.EPOLLIN))
}

// harvest polls the device, and reports whether anything had completed.
func (p *pair) harvest() (some bool) {
	if p.err != nil {
		return false
	}
	n, err := p.takeCompletions()
	if err == nil {
		err = p.replenish()
	}
	p.fail(err)
	return n > 0
}

func (p *pair) takeCompletions() (total int, err error) {
	// The queues hold less than three batches, so this ends even if the peer never does.
	for range 3 {
		completions, err := p.qp.Poll()
		total += len(completions)
		for i := 0; i < len(completions) && err == nil; i++ {
			err = p.complete(&completions[i])
		}
		if err != nil || len(completions) < ibv.PollBatch {
			return total, err
		}
	}
	return total, nil
}

func (p *pair) complete(c *ibv.Completion) error {
	switch {
	case c.Status == ibv.RetriesExceeded:
		return errors.New("its RDMA device has stopped acknowledging")
	case c.Status != 0:
		return fmt.Errorf("RDMA: %w", c.Status)
	case c.ID&receiveBit != 0:
		return p.onPacket(int(c.ID&^receiveBit), int(c.Length), c.Immediate)
	}
	p.retireUpTo(c.ID)
	return nil
}

// arm has the doorbell ring at the next completion. The caller then harvests those before it.
func (p *pair) arm() {
	if !p.armed && p.err == nil {
		p.armed = true
		p.fail(p.qp.Arm())
	}
}

// hear answers the doorbell.
func (p *pair) hear() {
	if p.err == nil && p.armed && p.qp.TakeEvents() > 0 {
		p.armed = false
	}
	p.checkTether()
}

func (p *pair) checkTether() {
	if p.err == nil && p.tether >= 0 && sys.PollNow([]unix.PollFd{{Fd: int32(p.tether), Events: unix.POLLRDHUP}}) {
		p.fail(io.EOF)
	}
}

// Fail implements transport.NIC.
func (p *pair) Fail(cause error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.fail(cause)
}

// fail does nothing for a nil cause, or a second time. What has arrived can still be read.
func (p *pair) fail(cause error) {
	if cause == nil || p.err != nil {
		return
	}
	p.err = cause
	p.qp.Halt()
	_, _ = p.takeCompletions() // destroying would drop them; they end at the first that was flushed
	p.qp.Destroy()
	if p.tether >= 0 {
		sys.Hangup(p.tether) // it rings at both ends
	}
}

// awaitArrival waits until the other end's device has acknowledged all that was sent. It is for a pair that nobody else uses.
func (p *pair) awaitArrival(ctx context.Context) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.work.posted == 0 && p.tether < 0 {
		p.sendEmpty()
	}
	p.hear()
	for p.arm(); !p.arrived() && p.err == nil && ctx.Err() == nil; p.arm() {
		fds := []unix.PollFd{{Fd: int32(p.qp.Descriptor()), Events: unix.POLLIN}, {Fd: int32(p.tether), Events: unix.POLLRDHUP}}
		p.mu.Unlock()
		_, _ = unix.Poll(fds, 20) // in milliseconds; the loop sees the end of ctx
		p.mu.Lock()
		p.hear()
	}
	if p.work.retired == p.work.posted {
		return nil
	}
	return cmp.Or(p.err, ctx.Err())
}

// linger lets the last packets of a closed link arrive, which a kernel would do for a socket.
func (p *pair) linger() {
	ctx, cancel := context.WithTimeout(context.Background(), maxQuiesce)
	defer cancel()
	_ = p.awaitArrival(ctx) // the other end tells a goodbye that is missing
}

func (p *pair) free() {
	if p.qp != nil {
		p.Fail(net.ErrClosed)
		p.windows.awaitClosed()
		if p.memory != nil {
			p.qp.Deregister(&p.region)
			_ = unix.Munmap(p.memory) // it is mapped
		}
		p.qp.Close()
	}
	for _, fd := range []int{p.tether, p.doorbell} {
		if fd >= 0 {
			sys.CloseFD(fd)
		}
	}
	p.driver.release(p)
	close(p.freed)
}
