package rpc_test

import (
	"context"
	"errors"
	"math"
	"math/rand/v2"
	"testing"

	"github.com/weft/weft"
	. "github.com/weft/weft/internal/testenv"
)

// floods give the message with a number, from 1 up.
var floods = []struct {
	name    string
	message func(n uint64) weft.Outgoing
}{
	{"short calls whose replies are not read", floodOf(rawCall, rawHead(0, "echo", 0, 500, make([]byte, 500)...))},
	{"longer calls whose replies are not read", floodOf(rawCall, rawHead(0, "echo", 0, 15_000, make([]byte, 15_000)...))},
	{"calls whose long replies are not read", floodOf(rawCall, rawHead(0, "long", 0, 2000, make([]byte, 2000)...))},
	{"calls of an unknown method", floodOf(rawCall, rawHead(0, "unknown", 0, 2000, make([]byte, 2000)...))},
	{"calls whose calls back are not answered", floodOf(rawCall, rawHead(0, "back", 0, 2000, make([]byte, 2000)...))},
	{"cancels", floodOf(rawCancel, nil)},
	{"streams that are never closed", floodOf(rawCall, rawHead(rawStream, "ignore", 0, 2000, make([]byte, 2000)...))},
	{"messages of calls that were never made", floodOf(rawToCallee, make([]byte, 2000))},
	{"replies to calls that were never made", floodOf(rawToCaller, make([]byte, 2000))},
	{"messages of an unknown kind", floodOf(7, make([]byte, weft.EagerSize))},
	{"long bodies that never come", floodOf(rawCall, rawHead(rawBodyApart, "echo", 2000, measuredMessage, make([]byte, 2000)...))},
	{"pieces that never come", floodOf(rawCall, rawHead(rawBodyApart|rawPieces, "echo", 2000, 256<<10, make([]byte, 2000)...))},
	{"long headers that never come", floodOf(rawCall, rawHead(rawHeaderApart, "echo", measuredMessage, 2000, make([]byte, 2000)...))},
	{"messages of a stream that is not read", func(n uint64) weft.Outgoing {
		if n == 1 {
			return rawMessage(rawCall, 1, rawHead(rawStream, "hold", 0, 0))
		}
		return rawMessage(rawToCallee, 1, rawHead(0, "", 0, 2000, make([]byte, 2000)...))
	}},
	{"streams that are cancelled at once", func(n uint64) weft.Outgoing {
		if n%2 == 0 {
			return rawMessage(rawCancel, n/2, nil)
		}
		return rawMessage(rawCall, n/2+1, rawHead(rawStream, "hold", 0, 2000, make([]byte, 2000)...))
	}},
}

func floodOf(kind uint64, buf []byte) func(uint64) weft.Outgoing {
	return func(n uint64) weft.Outgoing { return rawMessage(kind, n, buf) }
}

// flood sends until ctx ends, or until it has sent what would take so many bytes of memory.
func (p *rawPeer) flood(ctx context.Context, message func(uint64) weft.Outgoing, bytes int) (err error) {
	for n := uint64(1); bytes > 0 && err == nil; n++ {
		m := message(n)
		if err = p.TrySend(m); errors.Is(err, weft.ErrFull) {
			err = p.SendMessage(ctx, m)
		}
		bytes -= 384 + len(m.Buf)
	}
	return err
}

func TestAFloodingClientIsHeldBackAndCostsOthersNothing(t *testing.T) {
	onEveryWayAtOnce(t, func(t *testing.T, way way) {
		m := startMeasured(t, way)
		for i, flood := range floods {
			if InGuest() && i%4 != 2 { // each takes too long there
				continue
			}
			m.subtest(flood.name, func(m *measured) {
				p := dialRaw(m, m.addr, &weft.EndpointConfig{PeerBudget: 64 << 10}).greet()
				m.suffer(p, flood.message)
				m.expectBounded()
				p.vanish()
				m.awaitAlone()
			})
		}
		m.awaitMemoryBack()
	})
}

// suffer lasts until the server holds a flood back. A repeated run is too slow to fill a budget, and only goes beyond the limit of calls.
func (m *measured) suffer(p *rawPeer, message func(uint64) weft.Outgoing) {
	if Repeated() {
		NoError(m, p.flood(p.ctx, message, 256<<10))
		return
	}
	ctx, cancel := context.WithCancel(p.ctx)
	defer cancel()
	ended := Go(func() error { return p.flood(ctx, message, 2*measuredBound) })
	m.await("the server holds the flood back", func(l serverLoad) bool { return l.HeldBack == 1 || len(ended) > 0 })
	cancel()
	ErrorIs(m, Await(m, ended), context.Canceled)
}

// malformedForLoop are messages after which either end must close the connection.
var malformedForLoop = map[string][]weft.Outgoing{
	"an empty head":                 {rawMessage(rawCall, 1, nil)},
	"a head that is cut short":      {rawMessage(rawCall, 1, []byte{0, 0x80})},
	"a head that is too long":       {rawMessage(rawCall, 1, make([]byte, weft.EagerSize+1))},
	"an unknown flag":               {rawMessage(rawCall, 1, rawHead(0x80, "echo", 0, 0))},
	"a request that is an end":      {rawMessage(rawCall, 1, rawHead(rawEnd, "echo", 0, 0))},
	"a call without an ID":          {rawMessage(rawCall, 0, rawHead(0, "echo", 0, 0))},
	"a body that is missing":        {rawMessage(rawCall, 1, rawHead(0, "echo", 0, 5))},
	"a body of the greatest length": {rawMessage(rawCall, 1, rawHead(rawBodyApart, "echo", 0, math.MaxUint64))},
	"a header over the limit":       {rawMessage(rawCall, 1, rawHead(rawHeaderApart, "echo", 64<<20+1, 0))},
	"a cancel with bytes":           {rawMessage(rawCancel, 1, []byte{1})},
	"a second hello":                {rawGreeting(1, 1)},
	"two streams with one ID":       {rawMessage(rawCall, 1, rawHead(rawStream, "hold", 0, 0)), rawMessage(rawCall, 1, rawHead(rawStream, "hold", 0, 0))},
}

// wrongHellos have what the error must say.
var wrongHellos = map[string]struct {
	hello weft.Outgoing
	says  string
}{
	"another version":   {rawGreeting(2, 1), "version 2"},
	"no calls":          {rawGreeting(1, 0), "serves no calls"},
	"another protocol":  {weft.Outgoing{Tag: 42, Buf: []byte("good morning")}, "does not use package rpc"},
	"an empty message":  {rawMessage(rawHello, 0, nil), "does not use package rpc"},
	"a long message":    {rawMessage(rawHello, 0, make([]byte, 100_000)), "does not use package rpc"},
	"a call without it": {rawMessage(rawCall, 1, rawHead(0, "echo", 0, 0)), "does not use package rpc"},
}

func TestAClientThatSendsGarbageLosesItsConnectionAndCostsOthersNothing(t *testing.T) {
	onEveryWay(t, func(t *testing.T, way way) {
		m := startMeasured(t, way)
		expectClosed := func(m *measured, p *rawPeer, messages ...weft.Outgoing) {
			p.post(messages...)
			Await(m, p.Done())
			m.await("the server has let go", func(l serverLoad) bool { return l.Peers == 1 })
		}
		for name, wrong := range wrongHellos {
			m.subtest(name, func(m *measured) { expectClosed(m, dialRaw(m, m.addr, nil), wrong.hello) })
		}
		for name, messages := range malformedForLoop {
			m.subtest(name, func(m *measured) { expectClosed(m, dialRaw(m, m.addr, nil).greet(), messages...) })
		}
		m.subtest("random messages", func(m *measured) {
			for seed := range uint64(Rounds(20)) {
				expectClosed(m, dialRaw(m, m.addr, nil).greet(), randomMessages(seed)...)
			}
		})
		m.awaitAlone()
		m.awaitMemoryBack()
	})
}

func randomMessages(seed uint64) (messages []weft.Outgoing) {
	random := rand.New(rand.NewPCG(seed, 3))
	for range 50 {
		buf := Pattern(random.Uint64(), random.IntN(1<<random.IntN(17)))
		messages = append(messages, weft.Outgoing{Tag: random.Uint64N(64), Data: random.Uint64N(6), Buf: buf, Sync: random.IntN(8) == 0})
	}
	return messages
}
