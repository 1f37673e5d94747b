//go:build linux && !portable

package msg_test

import (
	"bytes"
	"context"
	"io"
	"math"
	"net"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/weft/weft/internal/enginetest"
	"github.com/weft/weft/internal/errs"
	. "github.com/weft/weft/internal/testenv"
	"github.com/weft/weft/internal/wire"
)

// The model test has up to three senders and one receiver do random things, and compares every outcome with the reference.
// The reference learns what has arrived from the frames that the test delivers, so it needs no copy of the credit policy.

const longest = 5 * enginetest.PieceSize

var (
	lengths = rapid.SampledFrom([]int{8, 0, 100, 5000, wire.EagerSize, wire.EagerSize, wire.EagerSize + 1, longest})
	sizes   = rapid.SampledFrom([]int{longest, longest, longest, wire.EagerSize, 100, 0})
	tags    = rapid.Uint64Range(0, 3)
	ignores = rapid.SampledFrom([]uint64{math.MaxUint64, 0, 1, 2})
	modes   = rapid.SampledFrom([]enginetest.Mode{enginetest.Posted, enginetest.Posted, enginetest.Blocking})
	counts  = rapid.IntRange(1, 6)
)

// A sender is one connection to the receiver.
type sender struct {
	outbound, inbound *enginetest.Peer // at the sender, and at the receiver

	unsent   []*message // not yet in the link
	underway []*message // in the link
	offers   []*message // the large messages that were ever in the link, by ID
	blocking []*message
	seen     int // frames of outbound
	heard    int // frames of inbound
	credit   int

	close       *enginetest.Op
	interrupted bool
	crashed     bool
	ended       error // what a receive that names it gets
}

type model struct {
	reference
	t        *rapid.T
	rig      *enginetest.Rig
	cfg      enginetest.Config
	receiver *enginetest.Endpoint
	senders  []*sender
	sent     []*message
	started  []*receive
	previous receive // the pattern of the latest receive
}

func TestModel(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		m := newModel(t)
		for _, step := range m.steps() {
			for range rapid.IntRange(20, 40).Draw(t, "steps") {
				step()
				m.finishPulls()
			}
		}
		if rapid.Bool().Draw(t, "closes the endpoint") {
			m.closeEndpoint()
		} else {
			m.receiveEverything()
		}
		m.checkEnd()
	})
}

func newModel(t *rapid.T) *model {
	m := &model{t: t, rig: enginetest.New(t), previous: receive{ignore: math.MaxUint64}}
	if rapid.IntRange(0, 3).Draw(t, "release") == 3 {
		m.rig.Lacking = wire.AllFeatures
	}
	m.cfg.Budget = enginetest.MinBudget
	m.cfg.PeerBudget = enginetest.MinPeerBudget * rapid.IntRange(1, 2).Draw(t, "shares")
	m.receiver = m.rig.NewEndpoint(m.cfg)
	far := m.rig.NewDomain()
	for range rapid.IntRange(1, 3).Draw(t, "senders") {
		s, capacity := new(sender), rapid.SampledFrom([]int{16, 3, 1}).Draw(t, "capacity")
		s.outbound, s.inbound = m.rig.Connect(far.NewEndpoint(enginetest.Config{}), m.receiver, capacity)
		m.reachSender(s, s.inbound.Link.Sent())
		m.senders = append(m.senders, s)
	}
	return m
}

// steps returns a function for each phase of a run, which takes one random step. Connections end only in the last phase.
func (m *model) steps() []func() {
	usual := []func(){
		m.send, m.receiveFromLink, m.deliver, m.answer, m.receive, m.cancelReceive, m.cancelSend, m.useClaim,
		m.send, m.receiveFromLink, m.deliver, m.answer, m.claim, m.probe, m.check, m.exchange,
	}
	oneOf := func(actions []func()) func() {
		return func() { actions[m.uniform("action", len(actions))]() }
	}
	return []func(){oneOf(usual), oneOf(usual), oneOf(append(usual, m.closeSender, m.crash))}
}

// uniform draws a number below n, without rapid's preference for small ones.
func (m *model) uniform(label string, n int) int {
	return int(rapid.Uint32().Draw(m.t, label) * 2654435761 >> 8 % uint32(n))
}

func (m *model) sender() *sender { return m.senders[m.uniform("sender", len(m.senders))] }

// pick returns a random element that suits, or nil.
func pick[T any](m *model, all []*T, suits func(*T) bool) *T {
	n := m.uniform("pick", 1<<16)
	all = slices.DeleteFunc(slices.Clone(all), func(v *T) bool { return !suits(v) })
	if len(all) == 0 {
		return nil
	}
	return all[n%len(all)]
}

// settle lets the engines finish, and takes note of the messages that have entered the links.
func (m *model) settle() {
	m.rig.Settle()
	for _, s := range m.senders {
		m.observe(s)
	}
}

// catchUp settles only if a link has unread frames, since settling resets what the fast paths remember.
func (m *model) catchUp() {
	if slices.ContainsFunc(m.senders, func(s *sender) bool { return s.inbound.Link.Unread() > 0 }) {
		m.settle()
	}
}

func isMessage(f enginetest.Frame) bool { return f.Kind == wire.Eager || f.Kind == wire.Offer }

// observe checks that messages enter the link in the order of their sends, and within the credit.
func (m *model) observe(s *sender) {
	for _, f := range s.outbound.Link.Sent()[s.seen:] {
		if s.seen++; !isMessage(f) {
			continue
		}
		if len(s.unsent) == 0 {
			m.t.Fatalf("a message with tag %d is in the link, but no send is waiting", f.A)
		}
		next := s.unsent[0]
		s.unsent, s.underway = s.unsent[1:], append(s.underway, next)
		if f.A != next.tag || next.large() && f.B != uint64(len(next.data)) || !next.large() && !bytes.Equal(f.Payload, next.data) {
			m.t.Fatalf("the next message in the link is not that of the oldest send, %+v", next.describe())
		}
		if s.credit -= next.cost(); s.credit < 0 {
			m.t.Fatalf("a sender has spent %d more than its credit", -s.credit)
		}
		if next.large() {
			s.offers = append(s.offers, next)
		} else {
			next.send.end(nil, nil)
		}
	}
}

// reachReceiver applies frames of s to the reference.
func (m *model) reachReceiver(s *sender, frames []enginetest.Frame) {
	m.observe(s)
	for _, f := range frames {
		switch {
		case isMessage(f):
			m.arrive(s.underway[0])
			s.underway = s.underway[1:]
		case f.Kind == wire.Data:
			m.piece(s.offers[f.A], int(f.B), int(f.B)+len(f.Payload))
		case f.Kind == wire.Withdraw:
			m.withdraw(errs.ErrWithdrawn, s.offers[f.A])
		case f.Goodbye:
			m.depart(s, io.EOF)
		}
		m.finishPulls()
	}
}

// deliverFrames lets up to n frames of s arrive, and returns their number. A receive that has all its bytes ends with the
// turn, so it stops behind each frame that can bring that about: where the engine's turns end must not decide an outcome.
func (m *model) deliverFrames(s *sender, n int) int {
	if i := slices.IndexFunc(s.outbound.Link.Undelivered(), mayEndPull); i >= 0 {
		n = min(n, i+1)
	}
	frames := s.outbound.Link.Deliver(n)
	m.reachReceiver(s, frames)
	m.settle()
	return len(frames)
}

func mayEndPull(f enginetest.Frame) bool {
	return f.Kind == wire.Data || f.Kind == wire.Withdraw || f.Kind == wire.Offer
}

// reachSender applies frames of the receiver to s.
func (m *model) reachSender(s *sender, frames []enginetest.Frame) {
	s.heard += len(frames)
	for _, f := range frames {
		switch {
		case f.Kind == wire.Credit:
			s.credit += int(f.A)
		case f.Kind == wire.Done && !s.offers[f.A].consumed:
			m.t.Fatalf("the receiver is done with %+v, which nothing has received", s.offers[f.A].describe())
		case f.Kind == wire.Done && !s.offers[f.A].send.ended:
			s.offers[f.A].send.end(nil, nil)
		}
	}
}

func (m *model) send() {
	s := m.sender()
	for range counts.Draw(m.t, "sends") {
		mode := modes.Draw(m.t, "mode")
		msg := &message{from: s, tag: tags.Draw(m.t, "tag"), data: Pattern(uint64(len(m.sent)), lengths.Draw(m.t, "length"))}
		if options := m.uniform("options", 8); m.rig.Lacking == 0 && options < 3 {
			msg.word, msg.sync = uint64(options*len(m.sent)), options < 2
		}
		msg.send.op = s.outbound.StartSendMessage(mode, enginetest.Outgoing{Tag: msg.tag, Data: msg.word, Buf: msg.data, Sync: msg.sync})
		m.sent = append(m.sent, msg)
		if s.close != nil || s.crashed {
			msg.send.end(nil, s.sendErr())
			continue
		}
		if s.unsent = append(s.unsent, msg); mode == enginetest.Blocking {
			s.blocking = append(s.blocking, msg)
		}
	}
}

func (s *sender) sendErr() error {
	if s.close != nil {
		return net.ErrClosed
	}
	return errs.ErrPeerLost
}

func (s *sender) abort(msg *message, err error) {
	s.unsent = without(s.unsent, msg)
	msg.send.end(nil, err)
}

func (m *model) cancelSend() {
	m.settle()
	if msg := pick(m, m.sent, func(msg *message) bool { return !msg.send.ended }); msg != nil {
		msg.send.op.Cancel()
		msg.from.abort(msg, context.Canceled)
	}
}

func (m *model) deliver() {
	m.catchUp()
	s := m.sender()
	for left, n := counts.Draw(m.t, "frames"), 1; left > 0 && n > 0; left -= n {
		n = m.deliverFrames(s, left)
	}
}

// answer delivers frames to a sender, whose next call may find them unread.
func (m *model) answer() {
	s := m.sender()
	m.observe(s)
	m.reachSender(s, s.inbound.Link.DeliverSilently(counts.Draw(m.t, "frames")))
}

// pattern draws what a receive wants. It often repeats the previous pattern, as programs do.
func (m *model) pattern() *receive {
	if rapid.Bool().Draw(m.t, "new pattern") {
		m.previous = receive{tag: tags.Draw(m.t, "tag"), ignore: ignores.Draw(m.t, "ignore"), truncate: m.uniform("truncate", 4) == 1}
		if rapid.Bool().Draw(m.t, "directed") {
			m.previous.from = m.sender()
		}
	}
	r := m.previous
	return &r
}

func (r *receive) match() enginetest.Match {
	match := enginetest.Match{Tag: r.tag, Ignore: r.ignore, Truncate: r.truncate}
	if r.from != nil {
		match.From = r.from.inbound
	}
	return match
}

func (m *model) start(r *receive, mode enginetest.Mode, size int) {
	r.size, r.op = size, m.receiver.StartRecv(mode, r.match(), size)
	m.started = append(m.started, r)
	m.post(r)
	m.finishPulls()
}

func (m *model) receive() {
	m.catchUp()
	m.start(m.pattern(), modes.Draw(m.t, "mode"), sizes.Draw(m.t, "size"))
}

// receiveFromLink starts receives while messages lie in a link. Their buffers are long enough, so the outcome is the same
// whether or not the engine reads the link first. That would decide which of two pulls begins first, so it stops before a second.
func (m *model) receiveFromLink() {
	m.catchUp()
	s := m.sender()
	frames := s.outbound.Link.Undelivered()
	n, offered := 0, slices.ContainsFunc(m.held, func(msg *message) bool { return msg.from == s && msg.large() })
	for _, f := range frames[:min(len(frames), counts.Draw(m.t, "frames"))] {
		if f.Kind != wire.Eager && f.Kind != wire.Starved && (f.Kind != wire.Offer || offered) {
			break
		}
		n, offered = n+1, offered || f.Kind == wire.Offer
	}
	m.reachReceiver(s, s.outbound.Link.DeliverSilently(n))
	for range rapid.IntRange(1, 3).Draw(m.t, "receives") {
		m.start(m.pattern(), modes.Draw(m.t, "mode"), longest)
	}
}

func (m *model) cancelReceive() {
	m.catchUp()
	partWay := rapid.Bool().Draw(m.t, "part-way")
	if r := pick(m, m.started, func(r *receive) bool { return !r.ended && (!partWay || r.pulling != nil) }); r != nil {
		r.op.Cancel()
		m.abort(r, context.Canceled)
	}
}

func (m *model) probe() {
	m.catchUp()
	r := m.pattern()
	got, ok := m.receiver.Probe(r.match())
	if want := m.find(r); ok != (want != nil) || ok && got != want.describe() {
		m.t.Fatalf("Probe found %+v, %v; a message is expected: %v", got, ok, want != nil)
	}
}

func (m *model) claim() {
	m.catchUp()
	r := m.pattern()
	r.claim = new(enginetest.Claim)
	r.op = m.rig.Go(func(ctx context.Context) (err error) {
		*r.claim, err = m.receiver.Claim(ctx, r.match())
		return err
	})
	m.started = append(m.started, r)
	m.post(r)
}

func isIdleClaim(msg *message) bool { return msg.claim != nil && msg.receive == nil }

// useClaim receives or discards a claimed message.
func (m *model) useClaim() {
	m.check() // the claims have returned
	msg, size, discard := pick(m, m.held, isIdleClaim), sizes.Draw(m.t, "size"), rapid.Bool().Draw(m.t, "discard")
	switch {
	case msg == nil:
	case discard:
		msg.claim.Discard()
		m.consume(msg)
	default:
		m.receiveClaim(msg, size)
	}
}

func (m *model) receiveClaim(msg *message, size int) {
	r, buf := &receive{size: size, ofClaim: true, truncate: msg.truncate}, make([]byte, size)
	r.op = m.rig.Go(func(ctx context.Context) error { return msg.claim.Recv(ctx, buf) })
	r.op.Buf, m.started = buf, append(m.started, r)
	if msg.gone != nil {
		m.held = without(m.held, msg)
		r.end(nil, msg.gone)
	} else {
		m.pair(r, msg)
		m.finishPulls()
	}
}

// closeSender interrupts the blocking sends, and lets the posted ones go on.
func (m *model) closeSender() {
	s := m.sender()
	if s.close != nil || s.crashed {
		return
	}
	m.settle()
	s.close = s.outbound.StartClose()
	for _, msg := range s.blocking {
		if !msg.send.ended {
			s.abort(msg, net.ErrClosed)
			s.interrupted = true
		}
	}
}

func (m *model) crash() {
	m.settle()
	s := m.sender()
	s.outbound.Link.Crash()
	s.crashed = true
	m.abortSends(s)
	if s.ended == nil {
		m.depart(s, errs.ErrPeerLost)
	}
	m.settle()
}

func (m *model) abortSends(s *sender) {
	for _, msg := range m.sent {
		if msg.from == s && !msg.send.ended {
			s.abort(msg, s.sendErr())
		}
	}
}

// exchange delivers frames until no more are sent. Then only a sender that has used up its share may be held back.
func (m *model) exchange() {
	for moved := true; moved; {
		moved = false
		for _, s := range m.senders {
			m.settle()
			answers := s.inbound.Link.Deliver(enginetest.All)
			m.reachSender(s, answers)
			moved = m.deliverFrames(s, enginetest.All)+len(answers) > 0 || moved
		}
	}
	for _, s := range m.senders {
		_, cost := m.usage(s)
		if len(s.unsent) > 0 && cost+s.unsent[0].cost() <= enginetest.MinPeerBudget {
			m.t.Fatalf("a sender is held back, though its waiting messages cost only %d", cost)
		}
		if held := s.inbound.Stats().HeldBack; held != min(len(s.unsent), 1) {
			m.t.Fatalf("HeldBack is %d for a sender with %d unsent messages", held, len(s.unsent))
		}
	}
	if slices.ContainsFunc(m.held, func(msg *message) bool { return msg.receive != nil }) {
		m.t.Fatalf("a large message has matched, but is not being sent")
	}
}

// check compares every operation and the budgets with the reference.
func (m *model) check() {
	m.settle()
	for _, msg := range m.sent {
		m.checkOutcome(&msg.send, func(enginetest.Message) {})
	}
	for _, r := range m.started {
		m.checkOutcome(&r.outcome, func(got enginetest.Message) { m.checkReceived(r, got) })
	}
	m.checkBudgets()
}

// checkOutcome clears the buffer of an operation that has ended, so that a later use by Weft shows.
func (m *model) checkOutcome(o *outcome, checkMessage func(enginetest.Message)) {
	switch {
	case o.checked:
	case o.ended:
		checkMessage(o.op.Ends(o.err))
		clear(o.op.Buf)
		o.checked = true
	case o.op.Ended():
		m.t.Fatalf("an operation has ended too soon, with %+v", o.op.Wait())
	}
}

func (m *model) checkReceived(r *receive, got enginetest.Message) {
	if r.message == nil {
		return
	}
	if r.claim != nil {
		got = r.claim.Message
	}
	if want := r.message.describe(); !r.ofClaim && got != want {
		m.t.Fatalf("a receive with %+v got %+v, want %+v", r.match(), got, want)
	}
	if data := r.message.data; (r.err == nil || r.truncate) && r.claim == nil && !bytes.HasPrefix(r.op.Buf, data[:min(len(data), r.size)]) {
		m.t.Fatalf("a receive has other bytes than those of %+v", r.message.describe())
	}
}

func (m *model) checkBudgets() {
	total, departed := 0, 0
	for _, s := range m.senders {
		messages, cost := m.usage(s)
		if total += cost; cost > m.cfg.PeerBudget {
			m.t.Fatalf("the messages of one peer cost %d, over its budget of %d", cost, m.cfg.PeerBudget)
		}
		if s.ended != nil && messages > 0 {
			departed += enginetest.Footprint
		}
	}
	excess := max(len(m.senders)*enginetest.MinPeerBudget-m.cfg.Budget/2, 0)
	if total > m.cfg.Budget+excess {
		m.t.Fatalf("the messages cost %d, over the budget of %d", total, m.cfg.Budget+excess)
	}
	if got := m.receiver.Stats(); got.Unmatched != len(m.held) || got.UnmatchedBytes != total+departed {
		m.t.Fatalf("%d messages take %d of the budget, want %d that take %d", got.Unmatched, got.UnmatchedBytes, len(m.held), total+departed)
	}
}

// receiveEverything takes every message that can still come, and then closes the senders.
func (m *model) receiveEverything() {
	for m.exchange(); len(m.held) > 0; m.exchange() {
		m.check()
		for _, msg := range slices.Clone(m.held) {
			if isIdleClaim(msg) {
				m.receiveClaim(msg, longest)
			} else {
				m.start(&receive{ignore: math.MaxUint64}, enginetest.Posted, longest)
			}
		}
	}
	for _, s := range m.senders {
		if s.close == nil && !s.crashed {
			s.close = s.outbound.StartClose()
		}
	}
	m.exchange()
	for _, s := range m.senders {
		switch {
		case s.crashed:
		case s.interrupted:
			s.close.Ends(net.ErrClosed)
		default:
			s.close.Ends(nil)
		}
	}
	m.closeEndpoint()
}

// closeEndpoint closes the receiver, whatever is in progress.
func (m *model) closeEndpoint() {
	m.check()
	closing := m.receiver.StartClose()
	for _, r := range m.started {
		if !r.ended {
			r.end(nil, net.ErrClosed)
		}
	}
	m.rig.Exchange()
	closing.Ends(nil)
	for _, s := range m.senders {
		m.finishSender(s)
	}
	for _, msg := range m.held {
		if msg.claim != nil {
			msg.claim.Discard()
		}
	}
	m.held = nil
}

// finishSender applies what s has heard up to the receiver's goodbye.
func (m *model) finishSender(s *sender) {
	if !s.crashed {
		m.reachSender(s, s.inbound.Link.Sent()[s.heard:])
	}
	m.observe(s)
	m.abortSends(s)
}

// checkEnd checks that every operation has ended once, and that no buffer was touched afterwards.
func (m *model) checkEnd() {
	m.check()
	zeros := make([]byte, longest)
	for _, r := range m.started {
		if !r.op.Ended() || !bytes.HasPrefix(zeros, r.op.Buf) {
			m.t.Fatalf("a receive has not ended, or its buffer has changed since")
		}
	}
	for _, msg := range m.sent {
		if !msg.send.op.Ended() {
			m.t.Fatalf("the send of %+v has not ended", msg.describe())
		}
	}
}
