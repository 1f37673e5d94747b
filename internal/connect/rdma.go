package connect

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/weft/weft/internal/transport"
	"github.com/weft/weft/internal/wire"
)

// Two ends that do not share memory, and have both said HasRDMA, try that next. Their drivers talk to each other in hellos, each
// of which has either a ConnectInfo or a Reason.

// whyNotRDMA returns why this end will not try that, or nil.
func (g *greeting) whyNotRDMA() error {
	err := cmp.Or(g.otherThan("rdma"), g.cfg.permits("rdma"))
	if err == nil && g.TLS != nil && g.Addr.Transport != "rdma" {
		return errors.New("it would leave TLS, which only rdma:// at both ends asks for")
	}
	return err
}

func (g *greeting) triesRDMA() bool { return g.whyNotRDMA() == nil && g.Hello.Flags&wire.HasRDMA != 0 }

// tryRDMA follows the meeting. It returns an error if that has left no route.
func (g *greeting) tryRDMA(ctx context.Context) error {
	if g.Link != nil {
		return nil
	}
	why, err := atThisEnd(g.whyNotRDMA()), error(nil)
	switch {
	case why != "":
	case !g.triesRDMA():
		why = "at the other end: it has no driver, rules it out, or would leave TLS unasked"
	default:
		why, err = g.connectRDMA(ctx)
	}
	if err != nil {
		return err
	} else if why == "" {
		g.Transport = "rdma"
		g.Route += "; RDMA " + g.pending.Route()
		return nil
	}
	if g.Addr.Transport != "tcp" {
		g.Route += "; not RDMA, " + why
	}
	return g.checkTCP()
}

func atThisEnd(err error) string {
	if err == nil {
		return ""
	}
	return "at this end: " + err.Error()
}

// connectRDMA returns why the two ends stay on TCP, or an error if the handshake itself has failed.
func (g *greeting) connectRDMA(ctx context.Context) (why string, err error) {
	if g.talk.dialler && g.checkTCP() == nil { // there must be time left for that
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, probeTime(ctx, g.cfg.PeerTimeout))
		defer cancel()
	}
	talk := &driverTalk{transcript: &g.talk}
	pending, problem := transport.DriverOf(g.cfg.RDMA).Connect(ctx, &transport.Handshake{
		Talk: talk, Dialler: g.talk.dialler, ChoosesPorts: g.Hello.Flags&wire.ChoosesPorts != 0,
		Local: g.Local.Addr(), Remote: g.Remote.Addr(), PeerTimeout: g.cfg.PeerTimeout,
	})
	g.pending = pending
	if declined, ok := problem.(transport.Declined); ok { //nolint:errorlint // one that is wrapped is part of this end's reason
		return declined.Error(), talk.err
	}
	return atThisEnd(problem), talk.err
}

// maxProbe leaves time for TCP within the default PeerTimeout of a listener, whatever the dialler's is.
const maxProbe = 2500 * time.Millisecond

func probeTime(ctx context.Context, peerTimeout time.Duration) time.Duration {
	patience := min(peerTimeout/4, maxProbe)
	if deadline, ok := ctx.Deadline(); ok {
		return min(time.Until(deadline)/2, patience)
	}
	return patience
}

// A driverTalk is a transport.Talk. It keeps the first error of the connection, after which it says and hears nothing.
type driverTalk struct {
	transcript *transcript
	err        error
}

func (t *driverTalk) Say(info string, problem error) error {
	h := wire.Hello{Flags: wire.HasRDMA, ConnectInfo: info}
	if problem != nil {
		h = wire.Hello{Reason: problem.Error()}
	}
	if t.err == nil {
		t.err = t.transcript.say(h)
	}
	return cmp.Or(t.err, problem)
}

func (t *driverTalk) Hear() (info string, err error) {
	var h wire.Hello
	if t.err == nil {
		h, t.err = t.transcript.hear()
	}
	if t.err == nil && h.Flags&wire.HasRDMA == 0 {
		return "", transport.Declined(h.Reason)
	}
	return h.ConnectInfo, t.err
}

func (t *driverTalk) Broken() bool { return t.err != nil }

func (g *greeting) closePending() {
	if g.pending != nil {
		g.pending.Close()
		g.pending = nil
	}
}

// linkByRDMA ends a handshake that has chosen that.
func (g *greeting) linkByRDMA() error {
	g.socket.Release() // the link makes a copy of its own
	tether, err := g.socket.Tether(g.cfg.PeerTimeout)
	if err == nil {
		g.Link, err = g.pending.Link(tether)
	}
	if err != nil {
		g.closePending()
		return err
	}
	_ = g.socket.Close() // the link has a copy
	return nil
}
