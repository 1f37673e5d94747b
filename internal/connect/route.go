package connect

import (
	"context"
	"errors"
	"fmt"

	"github.com/weft/weft/internal/wire"
)

// Two ends that have met over TCP share memory if they can. The dialler opens a meeting place, an abstract Unix socket
// with a random name, and tells the listener its name and a token. If that can leave a memfd there, and each accepts
// the other's user, they have proved that they share a kernel; the token, that this is the same listener.

// whyNotShared returns why this end will not try that, or nil.
func (g *greeting) whyNotShared() error {
	if g.Addr.Transport == "tcp" {
		return errors.New("its address asks for TCP")
	}
	return g.cfg.permits("shm")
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
	if g.cfg.permits("tcp") != nil {
		hello.Flags |= wire.NoTCP
	}
	return place
}

// attendMeeting is the listener's step.
func (g *greeting) attendMeeting(ctx context.Context, hello *wire.Hello) error {
	if g.Hello.Flags&wire.Meets == 0 {
		return g.stayOnTCP(g.peersReason())
	}
	err := g.whyNotShared()
	if err == nil {
		err = g.leaveMemory(ctx, g.cfg, g.Hello)
	}
	if err != nil {
		hello.Reason = err.Error()
		return g.stayOnTCP("at this end: " + err.Error())
	}
	hello.Flags |= wire.Meets
	if g.cfg.permits("tcp") != nil {
		hello.Flags |= wire.NoTCP
	}
	return nil
}

// concludeMeeting is the dialler's second step.
func (g *greeting) concludeMeeting(ctx context.Context, place *meetingPlace) error {
	if place == nil {
		return g.cfg.permits("tcp")
	}
	if g.Hello.Flags&wire.Meets == 0 {
		return g.stayOnTCP(g.peersReason())
	}
	err := g.fetchMemory(ctx, g.cfg, place)
	if err == nil {
		g.Transport, g.Route = "shm", sameKernel
		return g.talk.say(wire.Hello{Flags: wire.Meets})
	}
	if err := g.talk.say(wire.Hello{Reason: err.Error()}); err != nil {
		return err
	}
	return g.stayOnTCP("at this end: " + err.Error())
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
	return g.stayOnTCP(g.peersReason())
}

const sameKernel = "the two ends share a kernel"

func (g *greeting) peersReason() string { return fmt.Sprintf("at the other end: %q", g.Hello.Reason) }

// stayOnTCP notes why, and returns an error if either end rules TCP out.
func (g *greeting) stayOnTCP(why string) error {
	g.Route, g.PID, g.UID, g.GID = "not shared memory, "+why, 0, -1, -1
	err := g.cfg.permits("tcp")
	if err == nil && g.Hello.Flags&wire.NoTCP != 0 {
		err = fmt.Errorf("%w: the other end rules out tcp", errors.ErrUnsupported)
	}
	if err != nil {
		return fmt.Errorf("%w; and %s", err, g.Route)
	}
	return nil
}
