package connect

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/weft/weft/internal/sys"
	"github.com/weft/weft/internal/transport"
	"github.com/weft/weft/internal/wire"
)

// Two ends that do not share memory, and have both said HasRDMA, try that next. Each line is a hello, in which the reason
// why not can take the place of the rest, and is then the last:
//
//	dialler    its connect info
//	listener   its connect info, once it has connected
//	dialler    nothing, once its probe has crossed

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
	case g.talk.dialler:
		why, err = g.proposeRDMA(ctx)
	default:
		why, err = g.considerRDMA()
	}
	if err != nil {
		return err
	} else if why == "" {
		g.Transport = "rdma"
		return nil
	}
	if g.closePending(); g.Addr.Transport != "tcp" {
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

// proposeRDMA and considerRDMA return why the two ends stay on TCP, or an error if the handshake itself has failed.
func (g *greeting) proposeRDMA(ctx context.Context) (why string, err error) {
	if why, err = g.sayStep(g.openPending()); why != "" || err != nil {
		return why, err
	}
	info, why, err := g.hearStep()
	if why != "" || err != nil {
		return why, err
	}
	if g.checkTCP() == nil { // there must be time left for that
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, probeTime(ctx, g.cfg.PeerTimeout))
		defer cancel()
	}
	problem := g.pending.Connect(info)
	if problem == nil {
		problem = g.pending.Probe(ctx)
	}
	return g.sayStep(problem)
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

func (g *greeting) considerRDMA() (why string, err error) {
	info, why, err := g.hearStep()
	if why != "" || err != nil {
		return why, err
	}
	problem := g.openPending()
	if problem == nil {
		problem = g.pending.Connect(info)
	}
	if why, err = g.sayStep(problem); why != "" || err != nil {
		return why, err
	}
	_, why, err = g.hearStep()
	return why, err
}

func (g *greeting) sayStep(problem error) (why string, err error) {
	if problem != nil {
		return atThisEnd(problem), g.talk.say(wire.Hello{Reason: problem.Error()})
	}
	return "", g.talk.say(wire.Hello{Flags: wire.HasRDMA, ConnectInfo: g.pending.ConnectInfo()})
}

func (g *greeting) hearStep() (info, why string, err error) {
	h, err := g.talk.hear()
	if err == nil && h.Flags&wire.HasRDMA == 0 {
		why = fmt.Sprintf("at the other end: %q", h.Reason)
	}
	return h.ConnectInfo, why, err
}

func (g *greeting) openPending() (err error) {
	g.pending, err = transport.DriverOf(g.cfg.RDMA).Open(g.Local.Addr(), g.cfg.PeerTimeout)
	if err != nil {
		return err
	}
	return sys.CheckRoom(1) // the device has taken descriptors, and the link takes one more for its doorbell
}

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
