package provider

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	. "github.com/weft/weft/internal/testenv"
	"github.com/weft/weft/libfabric/internal/fi"
)

// A matchModel drives a receiver and its senders, and predicts what each receive gets. The senders start stalled, so that the first
// directed receives wait for their dials.
type matchModel struct {
	t        *testing.T
	random   *rand.Rand
	receiver *node
	senders  []*node
	resume   []func()

	receives []*Request // that wait, oldest first
	messages []modelMessage
	sent     uint64
	posted   uintptr
	want     map[uintptr]outcome
}

type modelMessage struct{ from, tag, serial uint64 }

type outcome struct {
	modelMessage
	errno fi.Errno
}

func (m modelMessage) matches(r *Request) bool {
	return (r.Addr == fi.AddrUnspec || r.Addr == m.from) && (r.Tag^m.tag)&^r.Ignore == 0
}

func TestMatchingFollowsTheModel(t *testing.T) {
	for seed := range uint64(Rounds(24)) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			m := newMatchModel(t, seed)
			steps := slices.Concat(slices.Repeat([]func(){m.receive}, 7), slices.Repeat([]func(){m.send}, 5), []func(){m.cancel, m.peek, m.poll, m.poll})
			for range 4 {
				m.receive()
			}
			for range 60 {
				steps[m.random.IntN(len(steps))]()
			}
			m.finish()
		})
	}
}

func newMatchModel(t *testing.T, seed uint64) *matchModel {
	m := &matchModel{t: t, random: rand.New(rand.NewPCG(seed, 0)), receiver: newNode(t, Config{}), want: map[uintptr]outcome{}}
	for range 3 {
		s := newNode(t, Config{})
		s.insert(m.receiver)
		m.receiver.insert(s)
		m.senders, m.resume = append(m.senders, s), append(m.resume, s.stall())
	}
	return m
}

func (m *matchModel) newRequest() *Request {
	m.posted++
	r := taggedReceive(fi.AddrUnspec, m.random.Uint64N(4), m.posted)
	if m.random.IntN(2) == 0 {
		r.Addr = m.random.Uint64N(uint64(len(m.senders)))
	}
	if m.random.IntN(2) == 0 {
		r.Ignore = m.random.Uint64N(4)
	}
	return r
}

// oldest returns the message that r would get now, and removes it if take is set.
func (m *matchModel) oldest(r *Request, take bool) outcome {
	i := slices.IndexFunc(m.messages, func(message modelMessage) bool { return message.matches(r) })
	if i < 0 {
		return outcome{errno: fi.ENOMSG}
	}
	message := m.messages[i]
	if take {
		m.messages = slices.Delete(m.messages, i, i+1)
	}
	return outcome{modelMessage: message}
}

func (m *matchModel) receive() {
	r := m.newRequest()
	got := m.oldest(r, true)
	if got.errno == 0 {
		m.want[r.Context] = got
	} else {
		m.receives = append(m.receives, r)
	}
	if m.random.IntN(2) == 0 {
		m.receiver.deferred.add(r)
	} else {
		NoError(m.t, m.receiver.e.Receive(r))
	}
}

// send waits for the arrival, which gives the messages of different senders an order.
func (m *matchModel) send() {
	m.sent++
	message := modelMessage{m.random.Uint64N(uint64(len(m.senders))), m.random.Uint64N(4), m.sent}
	if i := slices.IndexFunc(m.receives, message.matches); i >= 0 {
		m.want[m.receives[i].Context] = outcome{modelMessage: message}
		m.receives = slices.Delete(m.receives, i, i+1)
	} else {
		m.messages = append(m.messages, message)
	}
	m.resume[message.from]()
	r := injection(0, message.tag, nil)
	r.Flags, r.Data = Silent|fi.RemoteCQData, message.serial
	NoError(m.t, m.senders[message.from].e.Send(r))
	Eventually(m.t, "the message arrives", func() bool {
		m.poll()
		return m.receiver.e.weft.Stats().MessagesReceived == m.sent
	})
}

func (m *matchModel) cancel() {
	if len(m.receives) == 0 {
		return
	}
	i := m.random.IntN(len(m.receives))
	m.want[m.receives[i].Context] = outcome{errno: fi.ECANCELED}
	m.receiver.e.Cancel(m.receives[i].Context)
	m.receives = slices.Delete(m.receives, i, i+1)
}

// peek waits for its entry, since a peek that is held would see later messages.
func (m *matchModel) peek() {
	r := m.newRequest()
	r.Flags = fi.Peek | fi.Discard*m.random.Uint64N(2)
	m.want[r.Context] = m.oldest(r, r.has(fi.Discard))
	if r.Addr != fi.AddrUnspec { // it finds nothing until the dial has ended
		m.settle(1)
	}
	NoError(m.t, m.receiver.e.Receive(r))
	m.settle(0)
}

// settle ends the dials, and takes entries until only so many are outstanding.
func (m *matchModel) settle(outstanding int) {
	for _, resume := range m.resume {
		resume()
	}
	for len(m.want) > outstanding {
		m.check(m.receiver.next())
	}
	m.receiver.e.Name() // it posts the deferred receives, which may dial
	m.receiver.eventually("the dials end", func() bool { return len(m.receiver.e.dialling) == 0 })
}

func (m *matchModel) poll() {
	var sink lastEntry
	switch _, err := Read(m.receiver.cq, 1, &sink); {
	case err == nil:
		m.check(sink.Entry)
	case Errno(err) == fi.EAVAIL:
		m.check(Must(m.receiver.cq.ReadError()))
	}
}

func (m *matchModel) check(e Entry) {
	want, expected := m.want[e.Context]
	Equal(m.t, fmt.Sprint("whether receive ", e.Context, " is to end"), expected, true)
	got := outcome{errno: Errno(e.Err)}
	if e.Err == nil {
		got.modelMessage = modelMessage{e.Source, e.Tag, e.Data}
	}
	Equal(m.t, fmt.Sprint("the end of receive ", e.Context), got, want)
	delete(m.want, e.Context)
}

func (m *matchModel) finish() {
	for len(m.receives) > 0 {
		m.cancel()
	}
	m.settle(0)
	m.poll()
	Equal(m.t, "unfinished operations", unfinished(m.receiver.e), noticesPosted)
	Equal(m.t, "unreceived messages", m.receiver.e.weft.Stats().Unmatched, len(m.messages))
}
