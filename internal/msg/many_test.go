//go:build linux && !portable

package msg_test

import (
	"bytes"
	"context"
	"fmt"
	"math/rand/v2"
	"net"
	"testing"

	"github.com/weft/weft/internal/enginetest"
	"github.com/weft/weft/internal/errs"
	. "github.com/weft/weft/internal/testenv"
	"github.com/weft/weft/internal/wire"
)

// requireFreeEntries checks that exactly depth operations can be posted to n.
func (f *fixture) requireFreeEntries(t *testing.T, n enginetest.Notify, depth int) {
	t.Helper()
	e := f.receiver.Domain.NewEndpoint(enginetest.Config{})
	for range depth {
		NoError(t, e.PostRecv(anything, nil, n))
	}
	ErrorIs(t, e.PostRecv(anything, nil, n), errs.ErrFull)
}

func TestAReceiveOfManyEndsOnceInEveryState(t *testing.T) {
	// In each state, the receive has reported one message.
	states := map[string]struct {
		depth int
		reach func(*fixture)
	}{
		"waiting":      {4, func(*fixture) {}},
		"paused":       {2, func(*fixture) {}},
		"mid-transfer": {4, func(f *fixture) { f.sendPartWay(posted) }},
	}
	endings := map[string]struct {
		want   error
		ofPeer bool
		end    func(*fixture, enginetest.Notify)
	}{
		"Cancel":         {context.Canceled, false, func(f *fixture, n enginetest.Notify) { f.receiver.Cancel(n) }},
		"CQ.Close":       {net.ErrClosed, false, func(_ *fixture, n enginetest.Notify) { n.CQ.Close() }},
		"Counter.Close":  {net.ErrClosed, false, func(_ *fixture, n enginetest.Notify) { n.Counter.Close() }},
		"Endpoint.Close": {net.ErrClosed, false, func(f *fixture, _ enginetest.Notify) { f.receiver.StartClose() }},
		"Peer.Close":     {net.ErrClosed, true, func(f *fixture, _ enginetest.Notify) { f.in.StartClose() }},
		"peer's death":   {errs.ErrPeerLost, true, func(f *fixture, _ enginetest.Notify) { f.out.Link.Crash() }},
	}
	for stateName, state := range states {
		for endingName, ending := range endings {
			t.Run(stateName+"/"+endingName, func(t *testing.T) {
				f := newFixture(t, enginetest.Config{}, roomy)
				n := enginetest.Notify{CQ: f.receiver.Domain.NewCQ(state.depth), Counter: f.receiver.Domain.NewCounter()}
				NoError(t, f.receiver.PostRecvMany(enginetest.AnyFrom(f.in), make([]byte, 2*longest), 1, n))
				f.out.StartSend(posted, 1, one)
				f.Exchange()
				state.reach(f)
				ending.end(f, n)
				f.Exchange()

				ctx, cancel := context.WithTimeout(t.Context(), Patience)
				defer cancel()
				if stateName != "paused" || !ending.ofPeer { // a paused receive looks at its peer only when it goes on
					NoError(t, n.Counter.Drain(ctx))
				}
				got := Must(n.CQ.Wait(ctx, 1))
				got = append(got, Must(n.CQ.Wait(ctx, 4))...)
				Equal(t, "completions", len(got), 2)
				Equal(t, "the message", got[0], enginetest.Completion{Message: enginetest.Message{From: f.in, Tag: 1, Len: len(one)}, More: true})
				ErrorIs(t, got[1].Err, ending.want)
				Equal(t, "the end", got[1], enginetest.Completion{Message: got[1].Message, Err: got[1].Err, Offset: len(one)})
				succeeded, failed := n.Counter.Count()
				Equal(t, "counted", [2]uint64{succeeded, failed}, [2]uint64{1, 1})
				if endingName == "CQ.Close" {
					_, err := n.CQ.Wait(ctx, 1)
					ErrorIs(t, err, net.ErrClosed)
				} else {
					f.requireFreeEntries(t, enginetest.Notify{CQ: n.CQ}, state.depth)
				}
				if stateName == "mid-transfer" && endingName == "Cancel" {
					next := f.recv(posted, anything)
					f.Exchange()
					next.Receives(f.in, 1, largeData)
				}
			})
		}
	}
}

func TestAPausedReceiveLeavesMessagesToOthersAndKeepsItsPlace(t *testing.T) {
	f := newFixture(t, enginetest.Config{}, roomy)
	n, buf := enginetest.Notify{CQ: f.receiver.Domain.NewCQ(2)}, make([]byte, 64)
	NoError(t, f.receiver.PostRecvMany(anything, buf, 1, n))
	first, second := f.recv(posted, anything), f.recv(posted, anything)
	f.out.StartSend(posted, 1, one)
	f.out.StartSend(posted, 2, two)
	f.Exchange()
	first.Receives(f.in, 2, two)
	Equal(t, "completions", len(n.CQ.Poll(2)), 1)
	f.out.StartSend(posted, 3, three)
	f.Exchange()
	second.Pending()
	Equal(t, "the offset", n.CQ.Poll(2)[0].Offset, len(one))
	Equal(t, "the buffer", string(buf[:8]), "onethree")
}

// A manyModel has one list of messages for each sender. They must come in that order, apart from those that were cancelled.
type manyModel struct {
	*fixture
	t         *testing.T
	random    *rand.Rand
	notify    enginetest.Notify
	depth     int
	queues    map[*enginetest.Peer][]*manySend
	buf, want []byte // of the receive; buf is nil between two receives
	cancelled bool
}

type manySend struct {
	enginetest.Outgoing
	op        *enginetest.Op
	cancelled bool
}

// take posts a receive if there is none, checks up to limit completions, and reports whether there were any.
func (m *manyModel) take(limit int) bool {
	t := m.t
	if m.buf == nil {
		m.buf, m.want, m.cancelled = make([]byte, longest+m.random.IntN(longest)), nil, false
		NoError(t, m.receiver.PostRecvMany(anything, m.buf, longest, m.notify))
	}
	completions := m.notify.CQ.Poll(limit)
	for _, c := range completions {
		Equal(t, "the receive had ended", m.buf == nil, false)
		Equal(t, "the offset", c.Offset, len(m.want))
		if c.Err != nil {
			ErrorIs(t, c.Err, context.Canceled)
			Equal(t, "cancelled, and no more", m.cancelled && !c.More, true)
		} else {
			queue := m.queues[c.From]
			for queue[0].cancelled && queue[0].Tag != c.Tag {
				queue = queue[1:]
			}
			next := queue[0]
			Equal(t, "the message", c.Message, enginetest.Message{From: c.From, Tag: next.Tag, Len: len(next.Buf), Data: next.Data})
			m.queues[c.From], m.want = queue[1:], append(m.want, next.Buf...)
			Equal(t, "more", c.More, len(m.buf)-len(m.want) >= longest && m.depth > 1)
		}
		Equal(t, "the bytes so far are right", bytes.Equal(m.buf[:len(m.want)], m.want), true)
		if !c.More {
			m.buf = nil
		}
	}
	return len(completions) > 0
}

// play sends, delivers, takes and cancels at random, and returns the sends.
func (m *manyModel) play() (sends []*manySend) {
	out, in := m.addSender(roomy)
	outs, ins, random := []*enginetest.Peer{m.out, out}, []*enginetest.Peer{m.in, in}, m.random
	for step := range uint64(150) {
		switch i, action := random.IntN(2), random.IntN(20); {
		case action < 7:
			size := []int{0, 8, 8, 64, 100, 5000, wire.EagerSize + 1, longest}[random.IntN(8)]
			s := &manySend{Outgoing: enginetest.Outgoing{Tag: step, Data: step % 3, Buf: Pattern(step, size), Sync: action == 0}}
			s.op = outs[i].StartSendMessage(posted, s.Outgoing)
			m.queues[ins[i]], sends = append(m.queues[ins[i]], s), append(sends, s)
		case action < 11:
			m.Deliver(outs[i], 1+random.IntN(8))
		case action < 14:
			m.Deliver(ins[i], 1+random.IntN(8))
		case action < 18:
			m.take(1 + random.IntN(3))
		case action == 18:
			m.cancelled = m.receiver.Cancel(m.notify) == 1 || m.cancelled
		case len(sends) > 0:
			s := sends[random.IntN(len(sends))]
			s.cancelled = s.op.Cancel().Wait().Err != nil
		}
	}
	return sends
}

func TestReceivesOfManyAgainstAModel(t *testing.T) {
	for seed := range uint64(Rounds(100)) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			random := rand.New(rand.NewPCG(seed, 1))
			f := newFixture(t, enginetest.Config{PeerBudget: enginetest.MinPeerBudget << random.IntN(3)}, 3+random.IntN(roomy))
			m := &manyModel{fixture: f, t: t, random: random, depth: 1 + random.IntN(5), queues: map[*enginetest.Peer][]*manySend{}}
			m.notify.CQ = f.receiver.Domain.NewCQ(m.depth)
			sends := m.play()
			for progress := true; progress; progress = m.take(m.depth) {
				m.take(0)
				f.Exchange()
			}
			for _, queue := range m.queues {
				for _, s := range queue {
					Equal(t, "a message that has not come was cancelled", s.cancelled, true)
				}
			}
			for _, s := range sends {
				if !s.cancelled {
					s.op.Ends(nil)
				}
			}
			Equal(t, "cancelled at the end", f.receiver.Cancel(m.notify), 1)
			Equal(t, "last completions", len(m.notify.CQ.Poll(m.depth)), 1)
			f.requireFreeEntries(t, m.notify, m.depth)
		})
	}
}
