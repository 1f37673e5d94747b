//go:build amd64 || arm64

package verbs

import (
	"github.com/weft/weft/internal/ibv"
	"github.com/weft/weft/internal/list"
	"github.com/weft/weft/internal/transport"
	"github.com/weft/weft/internal/wire"
)

// loans is those of a pair. Memory that is registered already is lent by binding a memory window to it, which takes a work request
// at the start and one at the end. Any other is registered for the loan, by a goroutine.
type loans struct {
	all, spare []*loan
	recalled   bool
	news       list.Queue[wire.Header] // for Poll
	ending     list.Queue[*loan]       // those whose end is among the news
}

type loan struct {
	pair  *pair
	state loanState
	ends  bool // End was called
	echo  wire.Header
	bytes []byte
	key   uint32
	err   error

	within     *window     // nil if it has a registration of its own
	memory     ibv.Memory  // that registration
	view       *ibv.Window // which it keeps for its later uses
	prepareNow func()      // prepare and deregister, as values that a go statement need not allocate for
	finishNow  func()
}

type loanState uint8

const (
	unused loanState = iota
	preparing
	open
	closing
	over // its end has yet to be told
)

// MaxCopy implements transport.NIC.
func (l *Link) MaxCopy() int { return l.pair.driver.settings.MaxCopy }

// Lend implements transport.NIC.
func (l *Link) Lend(mem []byte, in transport.Windows, echo wire.Header) transport.Loan {
	p := l.pair
	within := p.bindable(mem, in)
	if within == nil && len(mem) <= l.MaxCopy() {
		return nil
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.cause != nil || p.loans.recalled {
		return nil
	}
	o := p.newLoan()
	o.echo, o.bytes, o.within, o.err, o.ends = echo, mem, within, nil, false
	if within != nil {
		within.users.Add(1)
	}
	if within != nil && o.view != nil {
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
	if within != nil && p.device.SoftRoCE && len(mem) < within.length {
		return nil
	}
	return within
}

func (p *pair) newLoan() (o *loan) {
	all := &p.loans
	if last := len(all.spare) - 1; last >= 0 {
		o, all.spare = all.spare[last], all.spare[:last]
		return o
	}
	o = &loan{pair: p}
	o.prepareNow, o.finishNow = o.prepare, o.finish
	all.all = append(all.all, o)
	return o
}

func (o *loan) bind() {
	o.state, o.key = open, o.view.NextKey()
	o.pair.work.add(ibv.Work{Op: ibv.Bind, Window: o.view, Within: &o.within.Memory, Local: o.bytes, RemoteKey: o.key}, task{purpose: forBind})
}

// prepare does what takes long before there is a key.
func (o *loan) prepare() {
	p, view := o.pair, o.view
	defer p.background.Done()
	var err error
	if o.within != nil {
		view, err = p.domain.NewWindow()
	} else {
		err = p.domain.Register(&o.memory, o.bytes, ibv.RemoteRead|ibv.Relaxed)
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	o.state, o.view, o.key, o.err = open, view, o.memory.RemoteKey, err
	if o.bound() {
		o.bind()
	}
	if o.ends {
		o.close()
	} else {
		o.tell(transport.LoanPrepared)
	}
	p.post()
	p.inbox.ringIfArmed()
}

func (o *loan) bound() bool { return o.within != nil && o.err == nil }

func (o *loan) tell(news uint64) {
	*o.pair.loans.news.Push() = wire.Header{Kind: o.echo.Kind, A: o.echo.A, B: news}
}

// Pending implements transport.Loan.
func (o *loan) Pending() bool {
	o.pair.mu.Lock()
	defer o.pair.mu.Unlock()
	return o.state == preparing
}

// Key implements transport.Loan.
func (o *loan) Key() (wire.MemoryKey, error) {
	return wire.MemoryKey{Address: ibv.Address(o.bytes), Key: o.key}, o.err
}

// End implements transport.Loan.
func (o *loan) End() {
	o.pair.mu.Lock()
	defer o.pair.mu.Unlock()
	o.end()
}

func (o *loan) end() {
	o.ends = true
	if o.state == open {
		o.close()
	}
}

// close leaves the loan of a pair that has failed to abandon.
func (o *loan) close() {
	p := o.pair
	o.state = closing
	switch {
	case p.cause != nil:
	case o.bound():
		p.work.add(ibv.Work{Op: ibv.Invalidate, Window: o.view}, task{purpose: forInvalidation, loan: o})
		p.work.awaited = true
	default:
		o.finishLater()
	}
}

func (o *loan) onInvalidated() {
	switch {
	case o.within.dropUnlessLast():
		o.onOver()
	case o.pair.cause == nil:
		o.finishLater()
	}
}

func (o *loan) finishLater() {
	o.pair.background.Add(1)
	go o.finishNow()
}

// finish does what takes long at the end.
func (o *loan) finish() {
	p := o.pair
	defer p.background.Done()
	o.release()
	p.mu.Lock()
	defer p.mu.Unlock()
	o.onOver()
	p.inbox.ringIfArmed()
}

func (o *loan) release() {
	if o.within != nil {
		o.within.Close()
	} else {
		o.pair.domain.Deregister(&o.memory)
	}
}

func (o *loan) onOver() {
	o.state = over
	*o.pair.loans.ending.Push() = o
	o.tell(transport.LoanEnded)
}

// releaseNews follows the telling of the oldest.
func (s *loans) releaseNews() {
	if s.news.At(0).B == transport.LoanEnded {
		o := *s.ending.At(0)
		o.state, o.bytes, o.within = unused, nil, nil
		s.spare = append(s.spare, o)
		s.ending.Pop()
	}
	s.news.Pop()
}

// Recall implements transport.NIC.
func (l *Link) Recall() (done bool) {
	p := l.pair
	p.mu.Lock()
	defer p.mu.Unlock()
	p.loans.recalled = true
	for _, o := range p.loans.all {
		o.end()
	}
	if p.err != nil || !p.moving() && len(p.loans.spare) == len(p.loans.all) {
		return true
	}
	p.drain()
	return false
}

// abandon frees what the loans of a destroyed pair still have, once its goroutines have ended.
func (s *loans) abandon() {
	for _, o := range s.all {
		if o.state == open || o.state == closing {
			o.release()
		}
	}
}
