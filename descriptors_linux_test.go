package weft_test

import (
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/weft/weft"
	"github.com/weft/weft/internal/sys"
	. "github.com/weft/weft/internal/testenv"
	"github.com/weft/weft/stream"
)

const (
	descriptorLimit   = 64
	descriptorReserve = descriptorLimit / 8
	namesTheLimit     = "64 descriptors (RLIMIT_NOFILE"
)

// A way is one kind of connection.
type way struct{ api, addr, security string }

func eachWay(t *testing.T, test func(*testing.T, way)) {
	for _, api := range []string{"endpoint", "stream"} {
		for _, w := range []way{
			{api, "shm://", "plain"}, {api, loopback, "plain"}, {api, loopback, "tls"}, {api, "localhost:0", "plain"}, {api, "127.0.0.1:0", "tls"},
		} {
			t.Run(fmt.Sprint(w), func(t *testing.T) { test(t, w) })
		}
	}
}

// A party listens and dials in one way. It keeps its connections until close.
type party struct {
	domain   *weft.Domain // nil for streams
	endpoint *weft.Endpoint
	cfg      stream.Config

	mu   sync.Mutex
	open []io.Closer
}

func newParty(w way) *party {
	p := &party{cfg: stream.Config{Config: weft.Config{PeerTimeout: Patience}}}
	if w.security == "tls" {
		p.cfg.TLS = trusted.Mutual("party")
	}
	if w.api == "endpoint" {
		p.domain = Must(weft.Open(&p.cfg.Config))
		p.keep(p.domain)
		p.endpoint = Must(p.domain.NewEndpoint(nil))
	}
	return p
}

func (p *party) keep(c io.Closer) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.open = append(p.open, c)
}

func (p *party) close() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, c := range p.open {
		_ = c.Close() // the other end may have been killed
	}
}

func (p *party) listen(addr string) string {
	if p.endpoint != nil {
		return Must(p.endpoint.Listen(addr)).Addr().String()
	}
	l := Must(stream.Listen(addr, &p.cfg))
	p.keep(l)
	go func() {
		for c, err := l.Accept(); err == nil; c, err = l.Accept() {
			p.keep(c)
			_, _ = c.Write([]byte{1}) // the dialler checks
		}
	}()
	if strings.HasPrefix(addr, "localhost") { // so that the dialler has a name to resolve
		return fmt.Sprint("localhost:", l.Addr().(*net.TCPAddr).Port)
	}
	return l.Addr().String()
}

// dial returns nil once the listener has served the connection.
func (p *party) dial(addr string) error {
	if p.endpoint != nil {
		_, err := p.endpoint.Dial(forever, addr)
		return err
	}
	c, err := stream.Dial(forever, addr, &p.cfg)
	if err != nil {
		return err
	}
	p.keep(c)
	_, err = c.Read(make([]byte, 1))
	return err
}

// withFewDescriptors is a party under a low limit. It answers each order with a line.
func withFewDescriptors(args []string) {
	Must(0, syscall.Setrlimit(unix.RLIMIT_NOFILE, &syscall.Rlimit{Cur: descriptorLimit, Max: descriptorLimit}))
	time.AfterFunc(Patience, func() {}).Stop() // the first timer opens Go's poller, and the runtime dies if it cannot
	p := newParty(way{args[0], args[1], args[2]})
	var held []int
	for {
		switch order, arg, _ := strings.Cut(Hear(), " "); order {
		case "listen":
			Say(p.listen(args[1]))
		case "dial":
			Say(outcome(p.dial(arg)))
		case "alloc":
			_, err := p.domain.Alloc(1, weft.RemoteRead)
			Say(outcome(err))
		case "open":
			_, err := weft.Open(nil)
			Say(outcome(err))
		case "fill":
			for fd, err := unix.Dup(0); err == nil; fd, err = unix.Dup(0) {
				held = append(held, fd)
			}
			Say("full")
		case "free":
			at := map[string]int{"lowest": 0, "highest": len(held) - 1}[arg]
			sys.CloseFD(held[at])
			held = append(held[:at], held[at+1:]...)
			Say("freed")
		case "reserve":
			Say(strconv.Itoa(freeInReserve()))
		}
	}
}

func freeInReserve() (free int) {
	for fd := descriptorLimit - descriptorReserve; fd < descriptorLimit; fd++ {
		if _, err := unix.FcntlInt(uintptr(fd), unix.F_GETFD, 0); err != nil {
			free++
		}
	}
	return free
}

// A limited is the test's side of withFewDescriptors.
type limited struct{ *Process }

func startLimited(t *testing.T, w way) limited {
	return limited{Start(t, "few descriptors", w.api, w.addr, w.security)}
}

func (l limited) ask(order string) string {
	l.Tell(order)
	return l.Line()
}

// freeUntilItWorks has a process use up its descriptors, and give them back one by one until a dial succeeds.
func freeUntilItWorks(t *testing.T, l limited, which string, dial func() string) {
	l.ask("fill")
	free := 0
	for result := dial(); result != "ok"; result = dial() {
		Equal(t, fmt.Sprintf("with the %s %d free, mentions of the limit in %q", which, free, result), strings.Count(result, namesTheLimit), 1)
		free++
		Equal(t, "the process", l.ask("free "+which), "freed")
	}
	least := map[string]int{"lowest": 1, "highest": descriptorReserve + 1}[which]
	Equal(t, fmt.Sprintf("a dial first works with the %s %d free, which is about right", which, free), free >= least && free < least+8, true)
}

func TestWithAnyNumberOfFreeDescriptorsADialWorksOrNamesTheLimit(t *testing.T) {
	eachWay(t, func(t *testing.T, w way) {
		unlimited := newParty(w)
		defer unlimited.close()
		for _, which := range []string{"lowest", "highest"} {
			listener := startLimited(t, w)
			addr := listener.ask("listen")
			freeUntilItWorks(t, listener, which, func() string { return outcome(unlimited.dial(addr)) })
			listener.Kill()

			dialler, addr := startLimited(t, w), unlimited.listen(w.addr)
			freeUntilItWorks(t, dialler, which, func() string { return dialler.ask("dial " + addr) })
			dialler.Kill()
		}
	})
}

func expectWholeReserve(t *testing.T, l limited) {
	// A refused connection has one for a moment.
	Eventually(t, "the reserve is whole", func() bool { return l.ask("reserve") == strconv.Itoa(descriptorReserve) })
}

func TestConnectionsLeaveTheProgramItsReserve(t *testing.T) {
	eachWay(t, func(t *testing.T, w way) {
		unlimited := newParty(w)
		defer unlimited.close()
		listener := startLimited(t, w)
		defer listener.Kill()
		addr := listener.ask("listen")
		Equal(t, "the first dial", outcome(unlimited.dial(addr)), "ok")
		var burst []<-chan error
		for range descriptorLimit {
			burst = append(burst, Go(func() error { return unlimited.dial(addr) }))
		}
		for _, result := range burst {
			if err := Await(t, result); err != nil {
				ErrorSays(t, err, namesTheLimit)
			}
		}
		expectWholeReserve(t, listener)

		dialler, addr := startLimited(t, w), unlimited.listen(w.addr)
		defer dialler.Kill()
		result := "ok"
		for result == "ok" {
			result = dialler.ask("dial " + addr)
		}
		ErrorSays(t, errors.New(result), namesTheLimit, "leaves the last 8 to the program")
		expectWholeReserve(t, dialler)
	})
}

func TestRegionsAndDomainsLeaveTheProgramItsReserve(t *testing.T) {
	for _, order := range []string{"alloc", "open"} {
		l := startLimited(t, way{"endpoint", "shm://", "plain"})
		result := "ok"
		for result == "ok" {
			result = l.ask(order)
		}
		ErrorSays(t, errors.New(result), namesTheLimit, "leaves the last 8 to the program")
		expectWholeReserve(t, l)
	}
}

func TestSilentConnectionsLeaveTheProgramItsReserve(t *testing.T) {
	w := way{"endpoint", loopback, "tls"}
	listener, honest := startLimited(t, w), newParty(w)
	defer honest.close()
	addr := listener.ask("listen")
	for range 2 * descriptorLimit {
		dialTCP(t, addr)
	}
	ErrorSays(t, honest.dial(addr), namesTheLimit)
	expectWholeReserve(t, listener)

	// An earlier release knows only TLS here, and must not conclude that the listener has none.
	cfg := changed(trusted.Mutual("earlier"), func(c *tls.Config) { c.ServerName = "party" })
	ErrorIs(t, tls.Client(dialTCP(t, addr), cfg).HandshakeContext(Context(t)), io.EOF)
}
