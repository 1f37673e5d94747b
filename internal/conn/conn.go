// Package conn is one connection between two endpoints: its lock, the features that both ends have, the dispatch of its
// frames, and its lifecycle. Two protocols run on it side by side, messages and remote memory.
package conn

import (
	"time"

	"github.com/weft/weft/internal/notify"
	"github.com/weft/weft/internal/progress"
	"github.com/weft/weft/internal/sys"
	"github.com/weft/weft/internal/transport"
	"github.com/weft/weft/internal/wire"
)

// A Protocol is what a connection needs of each protocol. Its methods are called with the connection's lock held.
type Protocol interface {
	// Receive handles one of its frames. An error ends the connection, unless it is ErrLeaveFrame.
	Receive(h wire.Header, payload []byte) error
	transport.Placer
	// WriteBulk writes what may wait for other frames, and copies about limit bytes. A negative limit says that something
	// more urgent has found no room. It does not flush.
	WriteBulk(limit int) progress.Status
	// Busy reports whether this end has an operation in progress.
	Busy() bool
	// Sweep is called about once a second while the connection is in use. It reports whether it needs no more calls.
	Sweep() (idle bool)
	// BeginClose lets no more operations start, and ends the blocking ones. It returns their number.
	BeginClose() (interrupted int)
	// End ends every operation with err. It returns their number, and the error of one that Close has waited for.
	End(err error) (dropped int, failed error)
}

// Messages is the protocol of messages, whose first Credit frame also admits the peer.
type Messages interface {
	Protocol
	// ReceiveEager is Receive for an Eager frame.
	ReceiveEager(tag, data uint64, payload []byte) error
	// ReadInOrder reads up to limit short messages from the link, for as long as each is for the oldest receive.
	ReadInOrder(limit int) (messages int)
	// Update does the work that the endpoint has queued for this connection.
	Update()
	// WriteUrgent writes control frames, and then messages in order. It reports false if the link ran out of room.
	WriteUrgent() (room bool)
	// Queued reports whether a message waits to be written.
	Queued() bool
	// Unflushed reports whether a send waits for the link to be flushed, and Flushed that this has happened.
	Unflushed() bool
	Flushed()
	// LastMessage returns the link's position behind the latest message that is complete once the peer has it.
	LastMessage() uint64
	// Ended is the last call.
	Ended()
}

// Memory is the protocol of remote memory.
type Memory interface {
	Protocol
	Order
	Mapped
	// Mute has later requests take effect without an answer.
	Mute()
	// Refuse fails later operations, and those that are using a mapping now.
	Refuse(err error)
	// EndBatch follows the calls of Place and Receive in one turn.
	EndBatch()
	// Owing reports whether there is a request to answer, and Maps whether the peer's memory is mapped. Goodbye waits for both
	// to be false.
	Owing() bool
	Maps() bool
	// Counts returns how many operations are in progress, and how many regions of the peer are attached.
	Counts() (operations, remotes int)
}

// Order is what messages need to know of remote memory.
type Order interface {
	// A message may leave once the Mark from the time of its send has Passed.
	Mark() uint64
	Passed(mark uint64) bool
	transport.Windows
}

// Config is what a connection needs to know.
type Config struct {
	Scope    *notify.Scope
	Link     transport.Link
	Messages Messages
	Memory   Memory
	Dialled  bool
	Features wire.Features // of the other end

	Linger, SweepPeriod time.Duration
}

// A Conn is the link to one peer. Its lock guards the link, and both protocols' state for it. Methods need that lock unless
// they say that they take it.
type Conn struct {
	progress.Handle
	// Owner is that of the operations which the lock guards.
	Owner notify.Owner

	guarded  transport.Guarded
	messages Messages
	memory   Memory
	features wire.Features
	linger   time.Duration
	sweeper  progress.Sweeper

	turn
	outbound
	lifecycle
	afterMoves []func()
}

// Start takes the lock and starts c on a link, which it owns unless there is an error. It calls join just before, for the
// endpoint to list the connection or refuse it. The peer can send no message until Admit.
func (c *Conn) Start(cfg Config, join func() error) error {
	c.Lock()
	defer c.Unlock()
	c.Owner = notify.Owner{Scope: cfg.Scope, Mutex: &c.Mutex, Locker: &c.Mutex}
	c.messages, c.memory, c.features, c.linger = cfg.Messages, cfg.Memory, cfg.Features&wire.AllFeatures, cfg.Linger
	c.sweeper = progress.Sweeper{Period: cfg.SweepPeriod, Lock: &c.Mutex, Sweep: c.sweep}
	c.guarded.Link = cfg.Link
	c.init(cfg.Dialled)
	if err := cfg.Scope.Engine.Add(&c.Handle, cfg.Link, c, c); err != nil {
		return err
	}
	if err := join(); err != nil {
		c.Remove()
		return err
	}
	c.Handle.Start()
	return nil
}

// LinkFor returns the link through which a program's buffer can be written or read.
func (c *Conn) LinkFor(buf []byte) transport.Link {
	if sys.OnHeap(buf) {
		return c.Link
	}
	return &c.guarded
}

// Buffered reports whether reading or writing a short message, as want says, would leave any socket untouched.
func (c *Conn) Buffered(want transport.Events) bool {
	return c.Socket == nil || c.Socket.Buffered(want)
}

// Has reports whether both ends have a feature. It needs no lock.
func (c *Conn) Has(f wire.Features) bool { return c.features&f == f }

// Order returns the connection's remote memory, as messages see it.
func (c *Conn) Order() Order { return c.memory }

// Messages returns those of the connection. It needs no lock.
func (c *Conn) Messages() Messages { return c.messages }

// MayFollow reports whether a message with this mark may be written now.
func (c *Conn) MayFollow(mark uint64) bool { return !c.memoryBusy || c.memory.Passed(mark) }

// PollUnlocked polls all links once, and unlocks the connection meanwhile.
func (c *Conn) PollUnlocked() {
	c.Unlock()
	defer c.Lock()
	c.Poller.Poll()
}

// Touch notes that the link is being used, so that it is polled and swept.
func (c *Conn) Touch() {
	if !c.Used() {
		c.touch()
	}
}

func (c *Conn) touch() {
	c.MarkUsed()
	c.sweeper.Start()
}

// sweep gives back memory, and reports whether there is none left to give.
func (c *Conn) sweep() (done bool) {
	messagesIdle, memoryIdle, linkIdle := c.messages.Sweep(), c.memory.Sweep(), c.Link.Trim(false)
	if done = messagesIdle && memoryIdle && linkIdle; done {
		c.MarkIdle() // so that the next Touch starts the sweeps again
	}
	return done
}

// Stats is the figures of the link.
type Stats struct{ Stalls, RingsSent, RingsReceived uint64 }

// Stats returns them, also after the end.
func (c *Conn) Stats() Stats {
	if c.Link != nil {
		c.stats.RingsSent, c.stats.RingsReceived = c.Link.State().Rings, c.Rung()
	}
	return c.stats
}

// MemoryCounts returns Memory.Counts.
func (c *Conn) MemoryCounts() (operations, remotes int) { return c.memory.Counts() }
