//go:build amd64 || arm64

package verbs

import (
	"fmt"
	"net/netip"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/weft/weft/internal/ibv"
	. "github.com/weft/weft/internal/testenv"
	"github.com/weft/weft/internal/transport"
)

// port returns an active one, on InfiniBand if it has no addresses.
func port(name string, gbps, node int, addresses ...string) ibv.Port {
	p := ibv.Port{Device: name, Number: 1, Active: true, RateMbps: gbps * 1000, NUMANode: node, Ethernet: len(addresses) > 0}
	for _, address := range addresses {
		addr := netip.MustParsePrefix(address).Addr()
		p.GIDs = append(p.GIDs, ibv.GID{Index: len(p.GIDs), Addr: addr}, ibv.GID{Index: len(p.GIDs) + 1, Addr: addr, V2: true})
	}
	if !p.Ethernet {
		p.GIDs = []ibv.GID{{Addr: netip.MustParseAddr("fe80::1")}}
	}
	return p
}

// A host has the handshake on its first address, and runs it on NUMA node 1.
type host struct {
	addresses string
	ports     []ibv.Port
	links     map[string]int
}

func (h host) places() ([]place, netip.Addr) {
	l := &listing{ports: h.ports}
	for address := range strings.FieldsSeq(h.addresses) {
		l.addresses = append(l.addresses, netip.MustParsePrefix(address))
	}
	local := l.addresses[0].Addr()
	return shortlist(Must(Settings{}.places(l, local))), local
}

func (h host) candidates() (all []candidate) {
	places, local := h.places()
	for _, p := range places {
		all = append(all, p.candidate(local, 1, h.links[p.Device]))
	}
	return all
}

func names(routes []route) (text string) {
	for _, r := range routes {
		text += fmt.Sprintf("%s>%s ", unix.ByteSliceToString(r.dialler.Device[:]), unix.ByteSliceToString(r.listener.Device[:]))
	}
	return strings.TrimSpace(text)
}

func never(route) bool { return false }

func TestThePlanOfAHandshake(t *testing.T) {
	managed := func(n int, others ...ibv.Port) host {
		address := fmt.Sprintf("10.0.0.%d/24", n)
		return host{addresses: address, ports: append([]ibv.Port{port("mgmt", 25, 0, address)}, others...)}
	}
	railed := func(n int, first, second string) host {
		a, b := fmt.Sprintf("10.1.0.%d/24", n), fmt.Sprintf("10.2.0.%d/24", n)
		return host{addresses: "10.0.0.1/24 " + a + " " + b, ports: []ibv.Port{port(first, 400, 1, a), port(second, 400, 0, b)}}
	}
	infiniBand := []ibv.Port{port("a", 400, 0), port("b", 400, 1), port("c", 400, 1), port("d", 200, 1)}
	busy := managed(1, infiniBand...)
	busy.links = map[string]int{"b": 1}
	for name, c := range map[string]struct {
		dialler, listener host
		want, why         string
	}{
		"InfiniBand beside a management port":  {managed(1, infiniBand[0]), managed(2, infiniBand[0]), "a>a mgmt>mgmt", "the fastest pair"},
		"InfiniBand at one end only":           {managed(1, infiniBand[0]), managed(2), "mgmt>mgmt", "the only pair"},
		"the slower port of a pair counts":     {managed(1, infiniBand[0]), managed(2, port("old", 10, 1)), "mgmt>mgmt a>old", "the fastest pair"},
		"the caller's node":                    {managed(1, infiniBand[:2]...), managed(2, infiniBand[:2]...), "b>b b>a a>b mgmt>mgmt", "NUMA"},
		"fewer connections":                    {busy, managed(2, infiniBand...), "c>c b>b c>b mgmt>mgmt", "fewest connections"},
		"rails whose devices have other names": {railed(1, "a", "b"), railed(2, "x", "y"), "a>x b>y a>y", "NUMA"},
		"different address families":           {managed(1), host{addresses: "fd00::1/64", ports: []ibv.Port{port("v6", 25, 0, "fd00::1/64")}}, "", ""},
	} {
		routes := plan(c.dialler.candidates(), c.listener.candidates(), never)
		Equal(t, name, names(routes), c.want)
		if len(routes) > 0 {
			Equal(t, name+": the reason is right", strings.Contains(criteria[whyFirst(routes)].why, c.why), true)
			Equal(t, name+": it is RoCE v2 if it is Ethernet", routes[0].dialler.V2, routes[0].dialler.Ethernet)
		}
	}

	own := managed(1, infiniBand[0]).candidates()
	Equal(t, "after a failure", names(plan(own, own, func(r route) bool { return !r.dialler.Ethernet })), "mgmt>mgmt a>a")
}

type talk struct {
	transport.Talk
	broken bool
}

func (t talk) Broken() bool { return t.broken }

func TestAnInterruptedHandshakeIsNoFailureOfItsPorts(t *testing.T) {
	for _, broken := range []bool{true, false} {
		h := &handshake{Handshake: &transport.Handshake{Talk: talk{broken: broken}}, driver: NewDriver(Settings{})}
		h.noteFailure(route{})
		Equal(t, "the ports have failed lately", h.failedLately(route{}), !broken)
	}
}

func TestEqualPortsAreAllTaken(t *testing.T) {
	own, taken := host{addresses: "10.0.0.1/24", ports: []ibv.Port{port("a", 400, 1), port("b", 400, 1)}}.candidates(), map[string]bool{}
	for range 100 {
		taken[names(plan(own, own, never)[:1])] = true
	}
	Equal(t, "the first choices", fmt.Sprint(taken), "map[a>a:true b>b:true]")
}

func TestAnotherNamespacesGIDIsTheLastResort(t *testing.T) {
	shared := []ibv.Port{port("a", 100, 0, "192.0.2.1/24", "192.0.2.7/24")}
	places, _ := host{addresses: "10.0.0.1/24 192.0.2.7/24", ports: shared}.places()
	for _, p := range places {
		Equal(t, "a pod's GID", p.gid.Addr.String(), "192.0.2.7")
	}
	places, _ = host{addresses: "10.0.0.1/24", ports: shared}.places()
	Equal(t, "a pod without a GID knows that it has another's", places[0].foreign, true)
}

func TestALongListOfPortsFitsInAHello(t *testing.T) {
	h := host{addresses: "10.0.0.1/24"}
	for i := range 40 {
		h.ports = append(h.ports, port(fmt.Sprint("mlx5_", i), 100, 0, "10.1.0.1/24", "10.2.0.1/24", "10.3.0.1/24"))
	}
	Equal(t, "it fits", len(writeCandidates(h.candidates())) < 3500, true)
}

func TestTheNameOfAPeersDeviceStaysText(t *testing.T) {
	Harmless(t, candidate{Device: [24]byte{0x1b, '[', '2', 'J', '\n', 0x9b}}.String())
}

func TestTheTrafficClassIsThePortsUnlessItIsSet(t *testing.T) {
	for setting, want := range map[uint8]uint8{0: 106, 96: 96} {
		p := &pendingLink{pair: newPair(NewDriver(Settings{TrafficClass: setting}), nil, pairOptions{at: place{Port: ibv.Port{TrafficClass: 106}}})}
		Equal(t, "the class", p.pathTo(connectInfo{}).TrafficClass, want)
	}
}

// The specification lets a device take four times its timeout.
func TestACancelOutwaitsOneRetransmission(t *testing.T) {
	for _, timeout := range []time.Duration{time.Second, 10 * time.Second, 30 * time.Second, time.Minute, time.Hour} {
		p := &pair{pairOptions: pairOptions{timeout: timeout}}
		Equal(t, fmt.Sprint("it does with a PeerTimeout of ", timeout), p.patience() > 4*ackUnit<<ackTimeout(timeout), true)
	}
}

func TestALinksErrorNamesWhatHappenedToItsPort(t *testing.T) {
	dev := &device{Device: &ibv.Device{Name: "mlx5_0"}}
	dev.change.Store(&change{1, "went down", time.Now()})
	for number, want := range map[int]bool{1: true, 2: false} {
		err := newPair(nil, dev, pairOptions{at: place{Port: ibv.Port{Number: number}}}).explain(ibv.RetriesExceeded)
		Equal(t, "it is named", strings.Contains(err.Error(), "stopped acknowledging; port 1 of mlx5_0 went down"), want)
	}
}
