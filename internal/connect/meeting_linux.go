//go:build !portable

package connect

import (
	"context"
	"crypto/rand"
	"crypto/subtle"
	"encoding/hex"
	"errors"
	"net"
	"time"

	"golang.org/x/sys/unix"

	"github.com/weft/weft/internal/sys"
	"github.com/weft/weft/internal/transport/shm"
	"github.com/weft/weft/internal/wire"
)

// A meetingPlace is where a dialler finds the memory that a listener on the same kernel has left.
type meetingPlace struct {
	socket *boundSocket
	token  [32]byte
}

// meetingName is apart from every listener's, so that a dialler cannot send a listener to one of those.
func meetingName(h wire.Hello) string { return "@weft-meet/" + hex.EncodeToString(h.Meeting[:]) }

// openMeetingPlace opens one, and describes it in hello.
func openMeetingPlace(hello *wire.Hello) (*meetingPlace, error) {
	_, _ = rand.Read(hello.Meeting[:]) // it never fails
	_, _ = rand.Read(hello.Nonce[:])
	socket, err := listenOn(meetingName(*hello), 0)
	if err != nil {
		return nil, err
	}
	hello.Flags |= wire.Meets
	return &meetingPlace{socket, hello.Nonce}, nil
}

func (p *meetingPlace) close() {
	if p != nil {
		_ = p.socket.Close()
	}
}

var errApart = errors.New("the two ends are on different hosts, or in different network namespaces")

// leaveMemory goes to the place that a dialler's hello describes. It waits for nothing.
func (c *Conn) leaveMemory(ctx context.Context, cfg *Config, dialler wire.Hello) error {
	socket, err := dialUnix(ctx, meetingName(dialler))
	if errors.Is(err, unix.ECONNREFUSED) {
		return errApart
	} else if err != nil {
		return cause(err)
	}
	defer func() { _ = socket.Close() }()
	if err := c.identify(cfg, socket); err != nil {
		return err
	}
	return c.offerMemory(socket, false, func(memfd int) error {
		return cause(sendHello(socket, wire.Hello{Nonce: dialler.Nonce, Layout: shm.Layout}, memfd))
	})
}

// meetingPatience is how long a dialler looks on after a visitor that was not the listener.
const meetingPatience = 100 * time.Millisecond

var errNothingLeft = errors.New("the listener has left no memory at the meeting place")

// fetchMemory takes what the listener has left, from among whoever else has found the place.
func (c *Conn) fetchMemory(ctx context.Context, cfg *Config, place *meetingPlace) error {
	defer context.AfterFunc(ctx, func() { _ = place.socket.SetDeadline(time.Unix(1, 0)) })()
	why := errNothingLeft
	for ctx.Err() == nil {
		socket, err := place.socket.AcceptUnix() // an honest listener has come before saying so
		if sys.OutOfDescriptors(err) {
			return cause(err)
		} else if err != nil {
			break
		}
		stop := interruptOn(ctx, socket)
		why = c.fetchFrom(cfg, socket, place.token)
		stop()
		if _ = socket.Close(); why == nil {
			break
		}
		_ = place.socket.SetDeadline(time.Now().Add(meetingPatience))
	}
	return why
}

func (c *Conn) fetchFrom(cfg *Config, socket *net.UnixConn, token [32]byte) error {
	if err := sys.CheckConn(socket); err != nil {
		return err
	}
	if err := c.identify(cfg, socket); err != nil {
		return err
	}
	hello, link, err := takeMemory(socket, true)
	if err != nil {
		return cause(err)
	}
	if subtle.ConstantTimeCompare(hello.Nonce[:], token[:]) != 1 {
		_ = link.Close()
		return errNothingLeft
	}
	c.Link = link
	return nil
}
