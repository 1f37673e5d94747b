//go:build linux && !portable

package msg_test

import (
	"context"
	"io"
	"net"
	"testing"

	"github.com/weft/weft/internal/enginetest"
	"github.com/weft/weft/internal/errs"
	. "github.com/weft/weft/internal/testenv"
	"github.com/weft/weft/internal/wire"
)

// These tests set up the fast paths, and then change what those depend on. Each must pass whichever path is taken. They
// repeat, since the background goroutine may read a link first, and then a round does not reach the fast path.

const rounds = 10

// inLink sends a message, and leaves it unread in the receiver's link.
func (f *fixture) inLink(tag uint64, data []byte) {
	f.out.StartSend(posted, tag, data)
	f.out.Link.DeliverSilently(all)
}

// warmUp has a receive with m find its message in a link that is being polled. It avoids settling afterwards.
func (f *fixture) warmUp(m enginetest.Match) {
	f.in.StartSend(posted, 0, nil)
	f.Exchange()
	f.inLink(m.Tag, one)
	recv := f.recv(blocking, m)
	if !recv.Ended() { // the engine has stopped polling the link meanwhile
		f.Settle()
	}
	recv.Receives(f.in, m.Tag, one)
}

// onFastPath runs a test in each mode, with directed and wildcard receives for tag 1.
func onFastPath(t *testing.T, test func(*testing.T, *fixture, enginetest.Mode, enginetest.Match)) {
	inEachMode(t, func(t *testing.T, f *fixture, mode enginetest.Mode) {
		f.Lacking = wire.MessageOptions // so that a large message stays under way until it is pulled
		f.out, f.in = f.addSender(roomy)
		for range rounds {
			for _, m := range []enginetest.Match{{From: f.in, Tag: 1}, {Tag: 1}, {From: f.in, Tag: 1, Ignore: 2}, {Tag: 1, Ignore: 2}} {
				test(t, f, mode, m)
			}
		}
	})
}

func TestOlderReceiveGetsTheMessageInTheLink(t *testing.T) {
	onFastPath(t, func(_ *testing.T, f *fixture, mode enginetest.Mode, m enginetest.Match) {
		for _, from := range []*enginetest.Peer{nil, f.in} {
			f.warmUp(m)
			tag := m.Tag | m.Ignore
			older := f.recv(posted, enginetest.Match{From: from, Tag: tag})
			f.inLink(tag, two)
			newer := f.recv(mode, m)
			older.Receives(f.in, tag, two)
			newer.Cancel().Ends(context.Canceled)
		}
	})
}

func TestWaitingMessageGoesBeforeTheOneInTheLink(t *testing.T) {
	onFastPath(t, func(_ *testing.T, f *fixture, mode enginetest.Mode, m enginetest.Match) {
		f.warmUp(m)
		f.inLink(1, two)
		f.Settle()
		f.inLink(1, three)
		first, second := f.recv(mode, m), f.recv(mode, m)
		f.Settle()
		first.Receives(f.in, 1, two)
		second.Receives(f.in, 1, three)
	})
}

func TestMessageReadInTheBackgroundGoesBeforeTheOneInTheLink(t *testing.T) {
	onFastPath(t, func(t *testing.T, f *fixture, mode enginetest.Mode, m enginetest.Match) {
		f.warmUp(m)
		f.inLink(1, two)
		f.out.Link.Deliver(0)
		Eventually(t, "the link is read", func() bool { return f.in.Link.Unread() == 0 })
		f.inLink(1, three)
		first, second := f.recv(mode, m), f.recv(mode, m)
		f.Settle()
		first.Receives(f.in, 1, two)
		second.Receives(f.in, 1, three)
	})
}

func TestMessageOfACancelledReceiveGoesBeforeTheOneInTheLink(t *testing.T) {
	onFastPath(t, func(t *testing.T, f *fixture, mode enginetest.Mode, m enginetest.Match) {
		notify := enginetest.Notify{Counter: f.receiver.Domain.NewCounter()}
		NoError(t, f.receiver.PostRecv(m, make([]byte, longest), notify))
		f.out.StartSend(posted, 1, largeData)
		f.Deliver(f.out, all)
		f.inLink(1, one)
		before := f.recv(mode, m)
		Equal(t, "cancelled", f.receiver.Cancel(notify), 1)
		f.inLink(1, two)
		first, second := f.recv(mode, m), f.recv(mode, m)
		f.Exchange()

		// If the message "one" was still unread at the cancel, the large message has overtaken it.
		if before.Ends(nil).Len == len(largeData) {
			before, first = first, before
		}
		before.Receives(f.in, 1, one)
		first.Receives(f.in, 1, largeData)
		second.Receives(f.in, 1, two)
	})
}

func TestOlderMessageOfAnotherPeerGoesBeforeTheOneInTheLink(t *testing.T) {
	inEachMode(t, func(_ *testing.T, f *fixture, mode enginetest.Mode) {
		out2, in2 := f.addSender(roomy)
		for range rounds {
			f.warmUp(anything)
			out2.StartSend(posted, 2, two)
			f.Deliver(out2, all)
			f.inLink(3, three)
			first, second := f.recv(mode, anything), f.recv(mode, anything)
			f.Settle()
			first.Receives(in2, 2, two)
			second.Receives(f.in, 3, three)
		}
	})
}

func TestMessageInTheLinkStaysIfItDoesNotSuit(t *testing.T) {
	onFastPath(t, func(_ *testing.T, f *fixture, mode enginetest.Mode, m enginetest.Match) {
		f.warmUp(m)
		f.inLink(4, two)
		f.inLink(1, three)
		short := f.receiver.StartRecv(mode, m, len(three)-1)
		f.Settle()
		short.Ends(io.ErrShortBuffer)
		f.recv(mode, anything).Receives(f.in, 4, two)
		f.recv(mode, anything).Receives(f.in, 1, three)
	})
}

func TestMessageInTheLinkStaysIfTheCQIsFull(t *testing.T) {
	f := newFixture(t, enginetest.Config{}, roomy)
	full := enginetest.Notify{CQ: f.receiver.Domain.NewCQ(1)}
	NoError(t, f.receiver.PostRecv(enginetest.Match{Tag: 9}, nil, full))
	m := enginetest.Match{From: f.in, Tag: 1}
	for range rounds {
		f.warmUp(m)
		f.inLink(1, two)
		ErrorIs(t, f.receiver.PostRecv(m, make([]byte, 8), full), errs.ErrFull)
		f.recv(posted, m).Receives(f.in, 1, two)
	}
}

func TestClosedEndpointDoesNotReceiveFromTheLink(t *testing.T) {
	for range rounds {
		inEachMode(t, func(_ *testing.T, f *fixture, mode enginetest.Mode) {
			f.warmUp(anything)
			f.inLink(1, two)
			f.receiver.StartClose()
			f.recv(mode, anything).Ends(net.ErrClosed)
		})
	}
}

func TestReceivesFromTheLinkReturnCredit(t *testing.T) {
	inEachMode(t, func(t *testing.T, f *fixture, mode enginetest.Mode) {
		f.warmUp(anything)
		for range 200 { // several times the most credit that a peer gets
			f.Deliver(f.in, all)
			f.out.StartSend(posted, 1, largest).Ends(nil)
			f.out.Link.DeliverSilently(all)
			recv := f.recv(mode, anything)
			f.Settle()
			recv.Receives(f.in, 1, largest)
		}
		Equal(t, "stalls", f.out.Stats().BudgetStalls, 0)
	})
}

func TestSendStaysBehindThoseThatWaitForRoom(t *testing.T) {
	for _, mode := range enginetest.Modes {
		f := newFixture(t, enginetest.Config{}, 1)
		for range rounds {
			f.out.StartSend(posted, 1, one)
			f.out.StartSend(posted, 2, two)
			f.out.Link.Deliver(1)
			f.recv(blocking, anything).Receives(f.in, 1, one) // the link has room again
			f.out.StartSend(mode, 3, three)
			f.Exchange()
			f.recv(posted, anything).Receives(f.in, 2, two)
			f.recv(posted, anything).Receives(f.in, 3, three)
		}
	}
}

func TestOldestReceiveGetsNoMessageOfAnotherPeer(t *testing.T) {
	inEachMode(t, func(_ *testing.T, f *fixture, mode enginetest.Mode) {
		out2, in2 := f.addSender(roomy)
		directed := f.recv(mode, enginetest.AnyFrom(f.in))
		out2.StartSend(posted, 1, one)
		f.Exchange()
		directed.Pending()
		f.recv(mode, anything).Receives(in2, 1, one)
	})
}
