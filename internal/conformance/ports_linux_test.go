package conformance

import (
	"errors"
	"fmt"
	"net"
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/weft/weft"
	. "github.com/weft/weft/internal/testenv"
	"github.com/weft/weft/rdma"
)

// The tests here are about which RDMA ports a connection takes.

// driven returns settings with a driver of their own, which opens its devices afresh. They never share memory.
func (w *world) driven(cfg *rdma.Config) *weft.Config {
	d := Must(rdma.New(cfg))
	w.Cleanup(func() { NoError(w, d.Close()) })
	return &weft.Config{RDMA: d, Transports: []string{"rdma", "tcp"}}
}

// routeSays checks the route of e's peer.
func (e *end) routeSays(parts ...string) {
	e.w.Helper()
	ErrorSays(e.w, errors.New(e.peer.Info().Route), parts...)
}

// exchange sends messages both ways, of a few MTUs and of many.
func (e *end) exchange(other *end) {
	e.w.Helper()
	for _, size := range []int{4000, 600 << 10} {
		for _, ends := range [][2]*end{{e, other}, {other, e}} {
			sent := ends[0].post(1, size)
			ends[1].expect(tag(1), 1, size)
			NoError(e.w, sent.Counter.Drain(e.w.ctx))
		}
	}
}

func TestTheFastestPortsAreTakenInTurn(t *testing.T) {
	inGuest(t, func(w *world) {
		cable := NewCable(w.T) // it is four times as fast as the device that has the address
		s, client := w.server(w.driven(nil), nil), w.driven(nil)
		taken := map[string]int{}
		for range 4 {
			c := s.join(client)
			c.exchange(s)
			c.routeSays("RoCE v2, 10 Gb/s, MTU 4096")
			for _, device := range cable.Devices {
				taken[device] += strings.Count(s.peer.Info().Route, fmt.Sprintf("from %q port 1", device))
			}
		}
		s.routeSays("the fewest connections")
		Equal(w, "the connections on each", fmt.Sprint(taken[cable.Devices[0]], taken[cable.Devices[1]]), "2 2")
		ErrorSays(w, errors.New(s.domain.Info().Transports[1].Route), "rxe_cable")
	})
}

// sayRoutes dials twice, and says the route of each connection that has carried a message.
func sayRoutes(args []string) {
	e := Must(Must(weft.Open(secured(nil))).NewEndpoint(nil))
	for range 2 {
		p := Must(e.Dial(forever, args[0]))
		must(p.Send(forever, 1, Pattern(1, 4000)))
		Must(e.Recv(forever, tag(1), make([]byte, 4000)))
		Say(p.Info().Route)
	}
	Hear()
}

func TestAPairOfPortsThatFailsGivesWayToTheNext(t *testing.T) {
	inGuest(t, func(w *world) {
		cable := NewCable(w.T)
		cable.Lose(100)
		NoError(w, os.Chmod(DeviceFile(w.T, "rxe0"), 0o666))
		asOwnerOf := func(end int, role, addr string) *Process { // each process can open one end of the cable
			file, user := DeviceFile(w.T, cable.Devices[end]), 1000+end
			NoError(w, errors.Join(os.Chown(file, user, user), os.Chmod(file, 0o600)))
			cmd := Command(w, role, addr)
			cmd.Dir, cmd.SysProcAttr = "/", &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: uint32(user), Gid: uint32(user)}}
			return Run(w, cmd)
		}
		NoError(w, os.Chmod(DeviceFile(w.T, cable.Devices[1]), 0))
		dialler := asOwnerOf(1, "say routes", asOwnerOf(0, "serve", w.address()).Line())
		const slow = `RDMA from "rxe0" port 1 (GID 192.0.2.1) to "rxe0"`
		ErrorSays(w, errors.New(dialler.Line()), slow, fmt.Sprintf("left after this: a probe from %q", cable.Devices[1]), "has had no answer")
		ErrorSays(w, errors.New(dialler.Line()), slow, "the best pair that has not failed lately")
	})
}

func TestARouteWithASmallMTU(t *testing.T) {
	inGuest(t, func(w *world) {
		cable := NewCable(w.T)
		cable.SetRouteMTU(1500)
		s := w.server(w.on(cable.IPs[0]), nil)
		c := s.join(w.on(cable.IPs[1]))
		c.routeSays("MTU 1024")
		c.exchange(s)
	})
}

func TestAPodSendsWithItsOwnAddress(t *testing.T) {
	inGuest(t, func(w *world) {
		pod, s := NewPod(w.T), w.open(w.driven(nil), nil)
		addr := Must(s.Listen("rdma://" + net.JoinHostPort(pod.GuestIP, "0"))).Addr().String()
		p := pod.Start("echo", addr)
		p.Expect("connected")
		p.Tell("go")
		s.meetNewest()
		s.routeSays(fmt.Sprintf(`from "rxe0" port 1 (GID %s) to "rxe0" port 1 (GID %s)`, RDMAHost(), pod.RDMAIP))
		s.send(1, 4000)
		s.expect(tag(1), 1, 4000)
		NoError(w, s.peer.Close())
		p.Wait()
	})
}
