package mad_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"testing/synctest"

	"github.com/weft/weft/ib/mad"
	. "github.com/weft/weft/internal/testenv"
)

// callsTo returns calls whose modifiers count up from 0. Odd destinations are routes, and even ones LIDs.
func callsTo(count int, destination func(i int) int) []mad.Call {
	calls := make([]mad.Call, count)
	for i := range calls {
		d := destination(i)
		calls[i] = mad.Call{To: mad.ByLID(uint16(d + 2)), Attribute: new(mad.NodeDescription), Modifier: uint32(i)}
		if d%2 == 1 {
			calls[i].To = mad.ByRoute(mad.Route{}.Then(1).Then(uint8(d)))
		}
	}
	return calls
}

// sent returns the requests that the client has sent since the last look.
func (p *fakePort) sent() (requests []packet) {
	synctest.Wait()
	for len(p.requests) > 0 {
		requests = append(requests, <-p.requests)
	}
	return requests
}

func TestEachDestinationHasAWindowAndTheOverallOneStaysFull(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for name, destination := range map[string]func(int) int{
		"one":         func(int) int { return 1 },
		"runs":        func(i int) int { return i / 37 },
		"alternating": func(i int) int { return i % 3 },
		"random":      func(int) int { return random.IntN(1 + random.IntN(12)) },
	} {
		for setting, limit := range map[int]int{0: 2, 1: 1, 3: 3, 20: 20} {
			t.Run(fmt.Sprint(name, "/", setting), func(t *testing.T) {
				withClient(t, mad.ClientConfig{DestinationWindow: setting}, func(t *testing.T, c *mad.Client, port *fakePort) {
					checkWindows(t, c, port, callsTo(300, destination), limit)
				})
			})
		}
	}
}

// checkWindows answers the calls in random order, and looks at what is in flight before each reply.
func checkWindows(t *testing.T, c *mad.Client, port *fakePort, calls []mad.Call, limit int) {
	unsent, inFlight := map[mad.Address][]uint32{}, map[mad.Address]int{}
	for _, call := range calls {
		unsent[call.To] = append(unsent[call.To], call.Modifier)
	}
	done := Go(func() error { return c.Do(t.Context(), calls) })
	random := rand.New(rand.NewPCG(3, 4))
	var open []packet
	for range calls {
		for _, request := range port.sent() {
			Equal(t, "the next call to its destination", request.Modifier, unsent[request.to][0])
			open, unsent[request.to] = append(open, request), unsent[request.to][1:]
			inFlight[request.to]++
		}
		possible := 0
		for to, waiting := range unsent {
			Equal(t, "the destination's window is kept", inFlight[to] <= limit, true)
			possible += min(limit, inFlight[to]+len(waiting))
		}
		Equal(t, "requests in flight", len(open), min(8, possible))
		i := random.IntN(len(open))
		inFlight[open[i].to]--
		port.answer(open[i], 0, fmt.Sprint(open[i].Modifier))
		open = slices.Delete(open, i, i+1)
	}
	NoError(t, <-done)
	for i, call := range calls {
		Equal(t, "the reply", call.Attribute.(*mad.NodeDescription).Text, fmt.Sprint(i))
	}
}

func TestBatchesShareADestinationsWindowAndAWaitingOneCanBeCancelled(t *testing.T) {
	withClient(t, mad.ClientConfig{}, func(t *testing.T, c *mad.Client, port *fakePort) {
		ctx, cancel := context.WithCancel(t.Context())
		calls := callsTo(10, func(i int) int { return i % 2 })
		first := Go(func() error { return c.Do(ctx, calls) })
		port.answer(port.sent()[0], 0, "")
		Equal(t, "requests after a reply", len(port.sent()), 1)

		_, waiting := describe(t.Context(), c, calls[0].To)
		Equal(t, "requests to the full destination", len(port.sent()), 0)
		_, other := describe(t.Context(), c, mad.ByLID(99))
		port.answer(port.sent()[0], 0, "")
		NoError(t, <-other)

		cancel()
		ErrorIs(t, <-first, context.Canceled)
		NoError(t, calls[0].Err)
		for _, call := range calls[1:] {
			ErrorIs(t, call.Err, context.Canceled)
		}
		port.answer(port.sent()[0], 0, "")
		NoError(t, <-waiting)
	})
}

func TestADestinationWindowOutOfRangeIsRefused(t *testing.T) {
	for _, window := range []int{-1, mad.MaxWindow + 1} {
		ErrorSays(t, errorOf(mad.NewClient(newFakePort(), &mad.ClientConfig{DestinationWindow: window})), "each destination", "from 1 to 128")
	}
}
