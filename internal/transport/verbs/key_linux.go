//go:build amd64 || arm64

package verbs

import (
	"github.com/weft/weft/internal/ibv"
	"github.com/weft/weft/internal/list"
	"github.com/weft/weft/internal/transport"
	"github.com/weft/weft/internal/wire"
)

// readKeys is those of a pair. Memory that is registered already gets its key by a memory window, which takes a work request
// at the start and one at the end. Any other is registered for the purpose, by a goroutine.
type readKeys struct {
	all, spare []*readKey
	ended      bool
	news       list.Queue[wire.Header] // for Poll
	ending     list.Queue[*readKey]    // those whose end is among the news
}

type readKey struct {
	pair  *pair
	state keyState
	ends  bool // End was called
	bound bool // to its memory window
	echo  wire.Header
	bytes []byte
	key   uint32
	err   error

	within       *window     // nil if it has a registration of its own
	memory       ibv.Memory  // that registration
	memoryWindow *ibv.Window // which it keeps for its later uses
	prepareNow   func()      // prepare and finish, as values that a go statement need not allocate for
	finishNow    func()
}

type keyState uint8

const (
	unused keyState = iota
	preparing
	open
	closing
	over // its end has yet to be told
)

// MaxCopy implements transport.NIC.
func (l *Link) MaxCopy() int { return l.pair.driver.settings.MaxCopy }

// NewKey implements transport.NIC.
func (l *Link) NewKey(mem []byte, in transport.Windows, echo wire.Header) transport.ReadKey {
	p := l.pair
	within := p.bindable(mem, in)
	if within == nil && len(mem) <= l.MaxCopy() {
		return nil
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.cause != nil || p.readKeys.ended {
		return nil
	}
	o := p.newReadKey()
	o.echo, o.bytes, o.within, o.err, o.ends, o.bound = echo, mem, within, nil, false, false
	if within != nil {
		within.users.Add(1)
	}
	if within != nil && o.memoryWindow != nil {
		o.bind()
		return o
	}
	o.state = preparing
	p.background.Add(1)
	go o.prepareNow()
	return o
}

// bindable returns the window in which a key to mem alone can be made, or nil. Soft-RoCE lets the key of a memory window read all
// of the registration below it.
func (p *pair) bindable(mem []byte, in transport.Windows) *window {
	if !p.device.HasWindows {
		return nil
	}
	within, _ := in.WindowOf(mem).(*window)
	if within != nil && (within.readOnly || p.device.SoftRoCE && len(mem) < within.length) {
		return nil
	}
	return within
}

func (p *pair) newReadKey() (o *readKey) {
	all := &p.readKeys
	if last := len(all.spare) - 1; last >= 0 {
		o, all.spare = all.spare[last], all.spare[:last]
		return o
	}
	o = &readKey{pair: p}
	o.prepareNow, o.finishNow = o.prepare, o.finish
	all.all = append(all.all, o)
	return o
}

func (o *readKey) bind() {
	o.state, o.bound, o.key = open, true, o.memoryWindow.NextKey()
	o.pair.work.add(ibv.Work{Op: ibv.Bind, Window: o.memoryWindow, Within: &o.within.Memory, Local: o.bytes, RemoteKey: o.key}, task{purpose: forBind})
}

// prepare does what takes long before there is a key.
func (o *readKey) prepare() {
	p, memoryWindow := o.pair, o.memoryWindow
	defer p.background.Done()
	var err error
	if o.within != nil {
		memoryWindow, err = p.domain.NewWindow()
	} else {
		err = p.domain.Register(&o.memory, o.bytes, ibv.RemoteRead|ibv.Relaxed)
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	o.state, o.memoryWindow, o.key, o.err = open, memoryWindow, o.memory.RemoteKey, err
	if o.ends {
		o.close()
		return
	}
	if o.within != nil && err == nil {
		o.bind()
	}
	o.tell(transport.KeyPrepared)
	p.inbox.ringIfArmed()
}

func (o *readKey) tell(news uint64) {
	*o.pair.readKeys.news.Push() = wire.Header{Kind: o.echo.Kind, A: o.echo.A, B: news}
}

// Pending implements transport.ReadKey.
func (o *readKey) Pending() bool {
	o.pair.mu.Lock()
	defer o.pair.mu.Unlock()
	return o.state == preparing
}

// Key implements transport.ReadKey.
func (o *readKey) Key() (wire.MemoryKey, error) {
	return wire.MemoryKey{Address: ibv.Address(o.bytes), Key: o.key}, o.err
}

// End implements transport.ReadKey.
func (o *readKey) End() {
	o.pair.mu.Lock()
	defer o.pair.mu.Unlock()
	o.end()
}

func (o *readKey) end() {
	o.ends = true
	if o.state == open {
		o.close()
	}
}

// close leaves the read key of a pair that has failed to abandon.
func (o *readKey) close() {
	p := o.pair
	o.state = closing
	switch {
	case p.cause != nil:
	case o.bound:
		p.work.add(ibv.Work{Op: ibv.Invalidate, Window: o.memoryWindow}, task{purpose: forInvalidation, readKey: o})
		p.work.await()
	default:
		o.finishLater()
	}
}

func (o *readKey) onInvalidated() {
	switch {
	case o.within.dropUnlessLast():
		o.onOver()
	case o.pair.cause == nil:
		o.finishLater()
	}
}

func (o *readKey) finishLater() {
	o.pair.background.Add(1)
	go o.finishNow()
}

// finish does what takes long at the end.
func (o *readKey) finish() {
	p := o.pair
	defer p.background.Done()
	o.release()
	p.mu.Lock()
	defer p.mu.Unlock()
	o.onOver()
	p.inbox.ringIfArmed()
}

func (o *readKey) release() {
	if o.within != nil {
		o.within.Close()
	} else {
		o.pair.domain.Deregister(&o.memory)
	}
}

func (o *readKey) onOver() {
	o.state = over
	*o.pair.readKeys.ending.Push() = o
	o.tell(transport.KeyEnded)
}

// releaseNews follows the telling of the oldest.
func (s *readKeys) releaseNews() {
	if s.news.At(0).B == transport.KeyEnded {
		o := *s.ending.At(0)
		o.state, o.bytes, o.within = unused, nil, nil
		s.spare = append(s.spare, o)
		s.ending.Pop()
	}
	s.news.Pop()
}

// EndKeys implements transport.NIC.
func (l *Link) EndKeys() (done bool) {
	p := l.pair
	p.mu.Lock()
	defer p.mu.Unlock()
	p.readKeys.ended = true
	for _, o := range p.readKeys.all {
		o.end()
	}
	if p.err != nil || !p.moving() && len(p.readKeys.spare) == len(p.readKeys.all) {
		return true
	}
	p.pauseMoves()
	return false
}

// abandon frees what the read keys of a destroyed pair still have, once its goroutines have ended.
func (s *readKeys) abandon() {
	for _, o := range s.all {
		if o.state == open || o.state == closing {
			o.release()
		}
	}
}
