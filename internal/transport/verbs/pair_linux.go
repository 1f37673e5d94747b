//go:build amd64 || arm64

package verbs

import (
	"cmp"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/weft/weft/internal/ibv"
	"github.com/weft/weft/internal/sys"
	"github.com/weft/weft/internal/transport"
)

const (
	packetSize = 8 << 10
	// dataSlots is how many packets an end may have sent that the other has not read. Packets without data need no credit,
	// and have the other receive buffers.
	dataSlots = 32
	recvSlots = dataSlots + 8
	// If the other end chooses ports, a pair starts with these, and gets the rest once it is busy.
	firstDataSlots = 8
	firstRecvSlots = firstDataSlots + 4
	// sendDepth has room for every packet and every move, the start and the end of every read key, and for empty packets whose
	// completion is not yet known.
	sendDepth  = dataSlots + maxMoves + 2*transport.MaxReadKeys + maxEmpties
	maxEmpties = 32
)

type pairOptions struct {
	at        place
	partition int // an index of the port's table
	timeout   time.Duration
	// choosesPorts says that the other end does. It then also knows of full probes, and of less credit at first.
	choosesPorts bool
}

// A pair is a queue pair with its buffers.
type pair struct {
	pairOptions
	driver *Driver
	device *device
	group  *group
	domain *ibv.Domain
	inbox  inbox

	closed           atomic.Bool
	destroyed, freed chan struct{}
	background       sync.WaitGroup // its goroutines, none of which starts once cause is set

	// The lock is for those goroutines, and for whoever polls or fails the pair. It guards all below.
	mu sync.Mutex
	qp *ibv.QueuePair
	// Once cause is set, nothing more is posted. It becomes err, and so known to the link's user, when the queue pair is destroyed.
	cause, err error

	tether   int
	doorbell int // an epoll set of that and the inbox's eventfd

	buffers  buffers
	work     sendQueue
	out      outgoing
	in       incoming
	moves    moves
	readKeys readKeys
	watchdog watchdog
	windows  windows
}

func newPair(d *Driver, dev *device, o pairOptions) *pair {
	p := &pair{pairOptions: o, driver: d, device: dev, tether: -1, doorbell: -1, destroyed: make(chan struct{}), freed: make(chan struct{})}
	p.inbox.eventfd, p.inbox.wake = -1, make(chan struct{}, 1)
	return p
}

func (p *pair) open() (err error) {
	dev := p.device
	if dev.MaxWR < sendDepth || p.at.MaxMessage < packetSize || dev.MaxReads < 1 {
		return fmt.Errorf("%w: %s takes %d work requests and messages of %d bytes, and Weft needs %d and %d, and RDMA reads",
			errors.ErrUnsupported, dev.Name, dev.MaxWR, p.at.MaxMessage, sendDepth, packetSize)
	}
	if p.group, err = dev.joinGroup(); err != nil {
		return err
	}
	if p.domain, err = dev.NewDomain(); err != nil {
		return err
	}
	config := ibv.QueuePairConfig{Port: p.at.Number, Partition: p.partition, Completions: p.group.queue, SendDepth: sendDepth, RecvDepth: recvSlots}
	if p.choosesPorts && p.driver.sharesReceives(dev) {
		config.Shared, _ = p.group.shared.reserve(dev.Device, firstRecvSlots) // if that fails, the pair gets a queue of its own
	}
	slots := p.chooseReceiver(config.Shared != nil)
	first, err := newBlock(p.domain, smallPackets+smallStaging+slots*packetSize)
	if err != nil {
		return err
	}
	p.buffers.first = newRings(first, smallPackets, smallStaging)
	p.buffers.current = p.buffers.first
	if p.qp, err = p.domain.NewQueuePair(config); err != nil {
		return err
	}
	p.group.add(p.qp.Number, &p.inbox)
	if slots == 0 {
		return nil
	}
	p.inbox.receiver.queue = p.qp.Receives
	return p.inbox.receiver.add(first.bytes[smallPackets+smallStaging:], first.LocalKey)
}

// chooseReceiver returns how many receive buffers of its own the pair starts with.
func (p *pair) chooseReceiver(shared bool) (own int) {
	in := &p.in
	in.slots = recvSlots
	if p.choosesPorts {
		in.slots, in.skip, p.inbox.onBusy = firstRecvSlots, true, p.growReceives
	}
	p.inbox.receiver, own = new(receiver), in.slots
	if shared {
		p.inbox.receiver, own = &p.group.shared.receiver, 0
	}
	in.read = in.limit() - dataSlots
	in.posted, in.told = in.read, in.read
	return own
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
	fd, err = unix.Eventfd(0, unix.EFD_CLOEXEC|unix.EFD_NONBLOCK)
	if fd, err = sys.OutsideReserve("eventfd", fd, err); err != nil {
		return err
	}
	p.inbox.setEventfd(fd)
	return cmp.Or(p.cause,
		sys.ControlEpoll(p.doorbell, unix.EPOLL_CTL_ADD, p.tether, unix.EPOLLRDHUP),
		sys.ControlEpoll(p.doorbell, unix.EPOLL_CTL_ADD, fd, unix.EPOLLIN))
}

// poll polls the device, and collects.
func (p *pair) poll() {
	if p.cause == nil {
		p.group.Poll()
	}
	p.collect()
}

// collect takes the news from the inbox.
func (p *pair) collect() {
	n, changed := p.inbox.takeNews()
	if !changed {
		return
	}
	p.retireUpTo(n.retired)
	if n.hasCredit {
		p.fail(p.out.takeCredit(n.credited))
	}
	if n.failure != nil && p.cause == nil {
		p.fail(p.explain(n.failure))
	}
	p.replenish()
}

func (p *pair) explain(err error) error {
	status, ok := errors.AsType[ibv.Status](err)
	switch {
	case !ok:
		return err
	case status == ibv.RetriesExceeded:
		return p.device.explain(errors.New("its RDMA device has stopped acknowledging"), p.at.Number)
	}
	return fmt.Errorf("RDMA: %w", status)
}

// arm has the doorbell ring at the next news, and collects what came before.
func (p *pair) arm() {
	p.inbox.setArmed(true)
	if p.cause == nil {
		p.group.arm()
	}
	p.collect()
}
