//go:build amd64 || arm64

package verbs

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/weft/weft/internal/ibv"
	"github.com/weft/weft/internal/sys"
)

const (
	maxGroup = 128
	// completionsOfPair is the most that one pair can have waiting, unless its receives are shared.
	completionsOfPair = sendDepth + recvSlots

	// The group's goroutine looks whether callers are still polling after minCheck, and then ever less often.
	minCheck, maxCheck = 100 * time.Microsecond, time.Millisecond
)

// A group is the pairs that share a completion queue. Whoever polls it puts each completion in the inbox of its pair.
//
// While no caller polls, the queue is armed, and a goroutine answers its events. While callers do, events would only cost an
// interrupt each, so that goroutine waits for a timer instead.
type group struct {
	device  *device
	members int // the device's lock guards it

	armed  atomic.Bool
	polled atomic.Bool   // by a caller that may go on polling, since the goroutine last looked
	polls  atomic.Uint32 // counts them all

	mu      sync.Mutex // held for one call of the library, and while what that returns is handed out
	queue   *ibv.CompletionQueue
	inboxes map[uint32]*inbox // by the number of the queue pair
	timer   int
	check   time.Duration

	files   []*os.File
	running sync.WaitGroup
	shared  sharedReceives
}

// joinGroup returns a group that has room for one more pair, until leaveGroup.
func (dev *device) joinGroup() (*group, error) {
	dev.mu.Lock()
	defer dev.mu.Unlock()
	capacity := min(maxGroup, (dev.MaxCQE-maxSharedSlots)/completionsOfPair)
	if i := slices.IndexFunc(dev.groups, func(g *group) bool { return g.members < capacity }); i >= 0 {
		dev.groups[i].members++
		return dev.groups[i], nil
	}
	if capacity < 1 {
		return nil, fmt.Errorf("%w: %s has completion queues of only %d entries", errors.ErrUnsupported, dev.Name, dev.MaxCQE)
	}
	g := &group{device: dev, members: 1, inboxes: map[uint32]*inbox{}, check: minCheck}
	if err := g.open(capacity*completionsOfPair + maxSharedSlots); err != nil {
		g.close()
		return nil, err
	}
	dev.groups = append(dev.groups, g)
	return g, nil
}

func (dev *device) leaveGroup(g *group) {
	dev.mu.Lock()
	defer dev.mu.Unlock()
	g.members--
	if g.members == 0 {
		dev.groups = slices.DeleteFunc(dev.groups, func(other *group) bool { return other == g })
		g.close()
	}
}

func (g *group) open(depth int) (err error) {
	if g.queue, err = g.device.NewCompletionQueue(depth); err != nil {
		return err
	}
	fd, err := unix.TimerfdCreate(unix.CLOCK_MONOTONIC, unix.TFD_CLOEXEC|unix.TFD_NONBLOCK)
	if g.timer, err = sys.OutsideReserve("timerfd_create", fd, err); err != nil {
		return err
	}
	g.files = append(g.files, os.NewFile(uintptr(g.timer), "RDMA timer"))
	fd, err = unix.FcntlInt(uintptr(g.queue.Descriptor()), unix.F_DUPFD_CLOEXEC, 0)
	if fd, err = sys.OutsideReserve("dup", fd, err); err != nil {
		return err
	}
	g.files = append(g.files, os.NewFile(uintptr(fd), "RDMA completion events"))
	for _, file := range g.files {
		raw, _ := file.SyscallConn() // it fails only for a nil file
		g.running.Go(func() { _ = raw.Read(g.serve) })
	}
	return nil
}

func (g *group) close() {
	for _, file := range slices.Backward(g.files) { // the goroutine for events sets the timer
		_ = file.Close()
	}
	g.running.Wait()
	g.shared.close()
	if g.queue != nil {
		g.queue.Close()
	}
}

// serve follows an event or the timer. Setting the timer again also takes back that it has gone off.
func (g *group) serve(fd uintptr) (done bool) {
	g.mu.Lock()
	if int(fd) != g.timer && g.queue.TakeEvents() > 0 {
		g.armed.Store(false)
	}
	callersPoll := g.polled.Swap(false) && !g.armed.Load()
	if callersPoll {
		sys.SetTimerfd(g.timer, g.check)
		g.check = min(2*g.check, maxCheck)
	} else {
		g.check = minCheck
	}
	g.mu.Unlock()
	if callersPoll {
		g.drain()
	} else {
		g.armAndDrain()
	}
	return false
}

// Poll implements transport.CompletionQueue. If another goroutine is at it, it leaves the work to that.
func (g *group) Poll() {
	if !g.polled.Load() {
		g.polled.Store(true)
	}
	if g.mu.TryLock() {
		g.pollAndUnlock()
	}
}

// arm is for a caller that stops polling. Afterwards every completion reaches its inbox by itself.
func (g *group) arm() {
	g.polled.Store(false)
	if !g.armed.Load() {
		g.armAndDrain()
	}
}

func (g *group) armAndDrain() {
	g.mu.Lock()
	if !g.armed.Swap(true) {
		g.failAll(g.queue.Arm())
	}
	g.mu.Unlock()
	g.drain()
}

// drain hands out every completion so far. It ends even if the peers never do.
func (g *group) drain() {
	for range maxGroup * completionsOfPair / ibv.PollBatch {
		g.mu.Lock()
		if g.pollAndUnlock() < ibv.PollBatch {
			return
		}
	}
}

// pollAndUnlock returns how many completions there were.
func (g *group) pollAndUnlock() int {
	var room [8]*inbox
	toRing := room[:0]
	completions, err := g.queue.Poll()
	g.polls.Add(1)
	for i := range completions {
		c := &completions[i]
		if in := g.inboxes[c.QueuePair]; in == nil {
			g.shared.reclaim(c)
		} else if in.deliver(c) {
			toRing = append(toRing, in)
		}
	}
	g.failAll(err)
	g.mu.Unlock()
	for _, in := range toRing {
		in.ring()
	}
	return len(completions)
}

// failAll does nothing for a nil error.
func (g *group) failAll(err error) {
	if err != nil {
		for _, in := range g.inboxes {
			in.fail(err)
		}
	}
}

// add starts the deliveries to a new queue pair. An earlier one of the same number may have left completions.
func (g *group) add(number uint32, in *inbox) {
	g.drain()
	g.mu.Lock()
	defer g.mu.Unlock()
	g.inboxes[number] = in
}

func (g *group) remove(number uint32, in *inbox) {
	g.drain()
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.inboxes[number] == in {
		delete(g.inboxes, number)
	}
}
