package connect

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/weft/weft/internal/wire"
)

// Two ends that have met over TCP share memory if they can. The dialler opens a meeting place, an abstract Unix socket
// with a random name, and tells the listener its name and a token. If that can leave a memfd there, and each accepts
// the other's user, they have proved that they share a kernel; the token, that this is the same listener.

// whyNotShared returns why this end will not try that, or nil.
func (g *greeting) whyNotShared() error {
	return cmp.Or(g.otherThan("shm"), g.cfg.permits("shm"))
}

func (g *greeting) whyNotTCP() error {
	if err := g.otherThan("tcp"); err != nil {
		return fmt.Errorf("%w: %w", errors.ErrUnsupported, err)
	}
	return g.cfg.permits("tcp")
}

// otherThan returns an error if the address asks for another transport.
func (g *greeting) otherThan(name string) error {
	if asked := g.Addr.Transport; asked != "" && asked != name {
		return errors.New("its address asks for " + strings.ToUpper(asked))
	}
	return nil
}

// offerMeeting is the dialler's first step. The place may be nil.
func (g *greeting) offerMeeting(hello *wire.Hello) (place *meetingPlace) {
	err := g.whyNotShared()
	if err == nil {
		place, err = openMeetingPlace(hello)
	}
	if err != nil {
		hello.Reason = err.Error()
		g.Route = "not shared memory, at this end: " + err.Error()
	}
	return place
}

// attendMeeting is the listener's step.
func (g *greeting) attendMeeting(ctx context.Context, hello *wire.Hello) error {
	if g.Hello.Flags&wire.Meets == 0 {
		return g.notShared(g.peersReason())
	}
	err := g.whyNotShared()
	if err == nil {
		err = g.leaveMemory(ctx, g.cfg, g.Hello)
	}
	if err != nil {
		hello.Reason = err.Error()
		return g.notShared("at this end: " + err.Error())
	}
	hello.Flags |= wire.Meets
	return nil
}

// concludeMeeting is the dialler's second step.
func (g *greeting) concludeMeeting(ctx context.Context, place *meetingPlace) error {
	if place == nil {
		return nil
	}
	if g.Hello.Flags&wire.Meets == 0 {
		return g.notShared(g.peersReason())
	}
	err := g.fetchMemory(ctx, g.cfg, place)
	if err == nil {
		g.Transport, g.Route = "shm", sameKernel
		return g.talk.say(wire.Hello{Flags: wire.Meets})
	}
	if err := g.talk.say(wire.Hello{Reason: err.Error()}); err != nil {
		return err
	}
	return g.notShared("at this end: " + err.Error())
}

// hearConclusion is the listener's last.
func (g *greeting) hearConclusion() error {
	if g.Link == nil {
		return nil
	}
	conclusion, err := g.talk.hear()
	if err != nil || conclusion.Flags&wire.Meets != 0 {
		g.Transport, g.Route = "shm", sameKernel
		return err
	}
	_ = g.Link.Close()
	g.Link, g.Hello.Reason = nil, conclusion.Reason
	return g.notShared(g.peersReason())
}

const sameKernel = "the two ends share a kernel"

func (g *greeting) peersReason() string { return fmt.Sprintf("at the other end: %q", g.Hello.Reason) }

// notShared notes why, and returns an error if no other route is left to try.
func (g *greeting) notShared(why string) error {
	g.Route, g.PID, g.UID, g.GID = "not shared memory, "+why, 0, -1, -1
	if g.triesRDMA() || g.checkTCP() == nil {
		return nil
	}
	return g.tryRDMA(context.Background()) // it only adds its reason
}

// checkTCP returns an error if either end rules that out.
func (g *greeting) checkTCP() error {
	err := g.whyNotTCP()
	if err == nil && g.Hello.Flags&wire.NoTCP != 0 {
		err = fmt.Errorf("%w: the other end rules out tcp", errors.ErrUnsupported)
	}
	if err != nil {
		return fmt.Errorf("%w; and %s", err, g.Route)
	}
	return nil
}
