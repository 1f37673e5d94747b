package provider

import (
	"fmt"
	"testing"

	. "github.com/weft/weft/internal/testenv"
	"github.com/weft/weft/libfabric/internal/fi"
)

func TestShortMessagesAllocateNothing(t *testing.T) {
	a, b := connectedPair(t, Config{})
	send, receive := Request{Kind: fi.Tagged | fi.Send, Buf: make([]byte, 8)}, *taggedReceive(0, 0, 1)
	sink := new(lastEntry)
	read := func(n *node) {
		for taken := 0; taken == 0; {
			taken, _ = Read(n.cq, 1, sink)
		}
	}
	for how, post := range map[string]func(*Request){"posted": func(r *Request) { Must(0, b.e.Receive(r)) }, "deferred": b.deferred.add} {
		Equal(t, "allocations with a receive that is "+how, Allocations(100, func() {
			post(&receive)
			Must(0, a.e.Send(&send))
			read(a)
			read(b)
		}), 0)
	}
}

func TestSendsKeepTheirOrderAcrossTheDial(t *testing.T) {
	eachTransport(t, func(t *testing.T, cfg Config) {
		a, b := newPair(t, cfg)
		resume := b.stall()
		for i := range 200 {
			a.inject(0, 1, fmt.Sprint(i))
			if i == 100 {
				resume()
			}
		}
		for i := range 200 {
			b.expect(0, 1, fmt.Sprint(i))
		}
	})
}

func TestMessagesToOneself(t *testing.T) {
	eachTransport(t, func(t *testing.T, cfg Config) {
		n := newNode(t, cfg)
		self := n.insert(n)
		n.post(self, 1, 1)
		n.inject(self, 1, "first")
		n.expectMessage(1, "first")
		n.inject(self, 1, "second")
		n.expect(self, 1, "second")
	})
}

func TestConfirmedSendToAPeerThatHasReceivedItAndClosed(t *testing.T) {
	eachTransport(t, func(t *testing.T, cfg Config) {
		a, b := connectedPair(t, cfg)
		NoError(t, a.e.Send(&Request{Kind: fi.Tagged | fi.Send, Flags: fi.TransmitComplete, Buf: []byte("bye"), Context: 1}))
		b.expect(0, 0, "bye")
		b.close()
		a.awaitDisconnect(0)
		a.expectEnd(1, 0)
	})
}

func TestMaxPendingIsLoggedOnce(t *testing.T) {
	a, b := newPair(t, Config{MaxPending: 2})
	resume := b.stall()
	for _, want := range []fi.Errno{0, 0, fi.EAGAIN, fi.EAGAIN} {
		Equal(t, "result", Errno(a.e.Send(injection(0, 0, nil))), want)
	}
	resume()
	Equal(t, "lines", a.log.count("FI_WEFT_MAX_PENDING"), 1)
}

func TestAFullBudgetIsLogged(t *testing.T) {
	t.Parallel() // it waits for a timer
	a, b := connectedPair(t, Config{Budget: 256 << 10})
	for range 32 {
		NoError(t, a.e.Send(&Request{Kind: fi.Tagged | fi.Send, Buf: make([]byte, InjectSize)}))
	}
	Eventually(t, "the line is logged", func() bool {
		for range callsPerCheck {
			_, _ = Read(b.cq, 1, new(lastEntry))
		}
		return b.log.count("FI_WEFT_BUDGET") == 1
	})
	b.close()
}
