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

// The model is one list of messages for each sender. They must come in that order, apart from those that were cancelled.
func TestReceivesOfManyAgainstAModel(t *testing.T) {
	type sent struct {
		enginetest.Outgoing
		op        *enginetest.Op
		cancelled bool
	}
	for seed := range uint64(Rounds(100)) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			random := rand.New(rand.NewPCG(seed, 1))
			f := newFixture(t, enginetest.Config{PeerBudget: enginetest.MinPeerBudget << random.IntN(3)}, 3+random.IntN(roomy))
			out2, in2 := f.addSender(roomy)
			outs, ins, queues := []*enginetest.Peer{f.out, out2}, []*enginetest.Peer{f.in, in2}, map[*enginetest.Peer][]*sent{}
			depth := 1 + random.IntN(5)
			n := enginetest.Notify{CQ: f.receiver.Domain.NewCQ(depth)}
			var buf, want []byte // of the receive, or nil between two
			var all []*sent
			cancelled := false

			take := func(limit int) (progress bool) {
				if buf == nil {
					buf, want, cancelled = make([]byte, longest+random.IntN(longest)), nil, false
					NoError(t, f.receiver.PostRecvMany(anything, buf, longest, n))
				}
				for _, c := range n.CQ.Poll(limit) {
					progress = true
					Equal(t, "the receive had ended", buf == nil, false)
					Equal(t, "the offset", c.Offset, len(want))
					if c.Err != nil {
						ErrorIs(t, c.Err, context.Canceled)
						Equal(t, "cancelled, and no more", cancelled && !c.More, true)
					} else {
						queue := queues[c.From]
						for queue[0].cancelled && queue[0].Tag != c.Tag {
							queue = queue[1:]
						}
						m := queue[0]
						Equal(t, "the message", c.Message, enginetest.Message{From: c.From, Tag: m.Tag, Len: len(m.Buf), Data: m.Data})
						queues[c.From], want = queue[1:], append(want, m.Buf...)
						Equal(t, "more", c.More, len(buf)-len(want) >= longest && depth > 1)
					}
					if Equal(t, "the bytes so far are right", bytes.Equal(buf[:len(want)], want), true); !c.More {
						buf = nil
					}
				}
				return progress
			}
			for step := range uint64(150) {
				switch i, action := random.IntN(2), random.IntN(20); {
				case action < 7:
					size := []int{0, 8, 8, 64, 100, 5000, wire.EagerSize + 1, longest}[random.IntN(8)]
					m := &sent{Outgoing: enginetest.Outgoing{Tag: step, Data: step % 3, Buf: Pattern(step, size), Sync: action == 0}}
					m.op = outs[i].StartSendMessage(posted, m.Outgoing)
					queues[ins[i]], all = append(queues[ins[i]], m), append(all, m)
				case action < 11:
					f.Deliver(outs[i], 1+random.IntN(8))
				case action < 14:
					f.Deliver(ins[i], 1+random.IntN(8))
				case action < 18:
					take(1 + random.IntN(3))
				case action == 18:
					cancelled = f.receiver.Cancel(n) == 1 || cancelled
				case len(all) > 0:
					m := all[random.IntN(len(all))]
					m.cancelled = m.op.Cancel().Wait().Err != nil
				}
			}
			for progress := true; progress; progress = take(depth) {
				take(0)
				f.Exchange()
			}
			for _, queue := range queues {
				for _, m := range queue {
					Equal(t, "a message that has not come was cancelled", m.cancelled, true)
				}
			}
			for _, m := range all {
				if !m.cancelled {
					m.op.Ends(nil)
				}
			}
			Equal(t, "cancelled at the end", f.receiver.Cancel(n), 1)
			Equal(t, "last completions", len(n.CQ.Poll(depth)), 1)
			f.requireFreeEntries(t, n, depth)
		})
	}
}
