//go:build amd64 || arm64

package verbs

import (
	"net/netip"
	"os"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/weft/weft/internal/sys"
	. "github.com/weft/weft/internal/testenv"
	"github.com/weft/weft/internal/transport"
	"github.com/weft/weft/internal/wire"
)

// linked returns the two ends of a link.
func linked(t *testing.T) (a, b *Link) {
	d := NewDriver(Settings{})
	t.Cleanup(d.Close)
	open := func() transport.PendingLink { return Must(d.Open(netip.MustParseAddr(RDMAHost()), Patience)) }
	pending, tethers := [2]transport.PendingLink{open(), open()}, Must(unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0))
	link := func(i int) *Link {
		NoError(t, pending[i].Connect(pending[1-i].ConnectInfo()))
		tether := os.NewFile(uintptr(tethers[i]), "tether")
		l := Must(pending[i].Link(tether))
		NoError(t, tether.Close())
		t.Cleanup(func() { NoError(t, l.Close()) })
		return l.(*Link)
	}
	return link(0), link(1)
}

func TestAnArmedLinkStillRingsAfterQuiesce(t *testing.T) {
	if !Guest(t, time.Minute) {
		return
	}
	a, b := linked(t)
	rings := func() bool { return sys.PollNow([]unix.PollFd{{Fd: int32(a.State().Descriptor), Events: unix.POLLIN}}) }
	far := Must(b.Expose(make([]byte, 8), transport.PeerReads))
	defer far.Close()

	_, _, err := a.Poll()
	NoError(t, err)
	Equal(t, "the link is armed", a.Arm(transport.Readable), true)
	b.Write(wire.Header{Kind: wire.Ping}, nil)
	_, _ = b.Flush()
	Eventually(t, "it rings", rings)

	// The read waits behind a packet for which the other end has no buffer until it looks.
	for range recvSlots + 1 {
		a.pair.send(nil, forNothing)
	}
	Equal(t, "the bytes moved", Must(a.Move(&transport.Move{Remote: far.Key(), Local: make([]byte, 8)})), 8)
	time.AfterFunc(time.Second/4, func() { b.Notice(0) })
	a.Quiesce()
	NoError(t, a.pair.err)
	Equal(t, "it rings until that is noticed", rings(), true)
}

func TestPollingDoesNotWaitForABusyPair(t *testing.T) {
	l := newLink(&pair{})
	l.pair.mu.Lock()
	defer l.pair.mu.Unlock()
	ready := make(chan bool, 1)
	go func() { ready <- l.PollDevice(transport.Writable) }()
	Equal(t, "what was last known", Await(t, ready), true)
}
