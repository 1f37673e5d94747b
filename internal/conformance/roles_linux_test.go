package conformance

import (
	"context"
	"errors"
	"io"
	"runtime"
	"strconv"

	"github.com/weft/weft"
	. "github.com/weft/weft/internal/testenv"
)

var forever = context.Background()

var roles = map[string]Role{
	"idle":         dialler(func(*weft.Domain, *weft.Endpoint, *weft.Peer, []string) { Hear() }),
	"add":          dialler(add),
	"own":          dialler(own),
	"visit":        dialler(visit),
	"drain":        dialler(drainSmall),
	"crowd":        crowd,
	"say routes":   sayRoutes,
	"serve region": serveRegion,
	"cramped":      cramped,
	"leave":        leave,
	"lend":         lend,
	"rank":         rank,
	"put and rest": dialler(putAndRest),
	"echo":         dialler(func(_ *weft.Domain, e *weft.Endpoint, p *weft.Peer, _ []string) { echo(e, weft.AnyFrom(p)) }),

	// stream sends message 0, 1, 2 and on for ever: each of streamSize, or of the size given.
	"stream": dialler(func(_ *weft.Domain, _ *weft.Endpoint, p *weft.Peer, args []string) {
		go Hear()
		for i := uint64(0); ; i++ {
			n := streamSize(i)
			if len(args) > 0 {
				n = Must(strconv.Atoi(args[0]))
			}
			if p.Send(forever, i, Pattern(i, n)) != nil {
				return
			}
		}
	}),

	// burst sends 100 small messages, and then closes, exits or waits.
	"burst": dialler(func(_ *weft.Domain, _ *weft.Endpoint, p *weft.Peer, args []string) {
		for i := range uint64(100) {
			must(p.Send(forever, i, Pattern(i, small)))
		}
		switch args[0] {
		case "close":
			must(p.Close())
		case "flush":
			must(p.Flush(forever))
			Say("flushed")
			Hear()
		}
	}),

	// compute posts a large receive and a large send, and never calls Weft again.
	"compute": func(args []string) {
		runtime.GOMAXPROCS(Must(strconv.Atoi(args[1])))
		d := Must(weft.Open(secured(nil)))
		done := weft.Notify{Counter: d.NewCounter()}
		e := Must(d.NewEndpoint(&weft.EndpointConfig{Accept: func(p *weft.Peer) error {
			return p.PostSend(2, Pattern(2, large), done)
		}}))
		must(e.PostRecv(tag(1), make([]byte, large), done))
		Say(Must(e.Listen(args[0])).Addr().String())
		go Hear()
		for {
			Pattern(0, 1<<10)
		}
	},

	"serve": func(args []string) {
		e := Must(Must(weft.Open(secured(nil))).NewEndpoint(nil))
		Say(Must(e.Listen(args[0])).Addr().String())
		go Hear()
		echo(e, weft.Any())
	},
}

func streamSize(i uint64) int { return []int{small, 0, 200, 5000, 100 << 10, 8, large}[i%7] }

// dialler returns a role that connects, and waits for the word before it begins.
func dialler(then func(d *weft.Domain, e *weft.Endpoint, p *weft.Peer, args []string)) Role {
	return func(args []string) {
		d := Must(weft.Open(secured(nil)))
		e := Must(d.NewEndpoint(nil))
		p := Must(e.Dial(forever, args[0]))
		Say("connected")
		Hear()
		then(d, e, p, args[1:])
	}
}

func echo(e *weft.Endpoint, from weft.Match) {
	buf := make([]byte, large)
	for {
		m, err := e.Recv(forever, from, buf)
		if errors.Is(err, io.EOF) || errors.Is(err, weft.ErrPeerLost) {
			return
		}
		must(err)
		_ = m.From.Send(forever, m.Tag, buf[:m.Len]) // its end shows in the next receive
	}
}

func must(err error) { Must(0, err) }
