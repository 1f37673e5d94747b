//go:build amd64 || arm64

package verbs

import (
	"cmp"
	"fmt"
	"maps"
	"math/rand/v2"
	"net/netip"
	"slices"
	"time"

	"github.com/weft/weft/internal/ibv"
)

// A route is a candidate of each end that may be able to reach the other.
type route struct {
	dialler, listener candidate
	indexes           [2]uint8 // of the two, in their lists
	partition         uint16
	failed            bool // lately
	detour            bool // another has, which is faster
}

// newRoute reports false if the two cannot work together.
func newRoute(dialler, listener []candidate, i, j int) (r route, ok bool) {
	d, l := dialler[i], listener[j]
	r = route{dialler: d, listener: l, indexes: [2]uint8{uint8(i), uint8(j)}, partition: commonPartition(d, l)}
	sameFamily := d.addr().Is4() == l.addr().Is4() && d.addr().IsLinkLocalUnicast() == l.addr().IsLinkLocalUnicast()
	return r, r.partition != 0 && d.Ethernet == l.Ethernet && (!d.Ethernet || d.V2 == l.V2 && sameFamily)
}

// commonPartition returns 0 if there is none. Two limited members cannot talk to each other.
func commonPartition(a, b candidate) uint16 {
	for _, x := range a.Partitions {
		for _, y := range b.Partitions {
			if x != 0 && samePartition(x, y) && (x|y)&ibv.FullMember != 0 {
				return x &^ ibv.FullMember
			}
		}
	}
	return 0
}

func (r route) rateMbps() int { return int(min(r.dialler.RateMbps, r.listener.RateMbps)) }

// directness is the higher, the likelier it is that the two reach each other, and without a router.
func (r route) directness() int {
	switch d, l := r.dialler, r.listener; {
	case !d.Ethernet:
		return 4
	case !d.V2:
		return 0
	case d.addr().IsLinkLocalUnicast():
		return 1
	case d.PrefixBits > 0 && netip.PrefixFrom(d.addr(), int(d.PrefixBits)).Contains(l.addr()):
		return 3
	}
	return 2
}

func (r route) hasAddresses() bool { return r.dialler.HasAddress && r.listener.HasAddress }

func (r route) samePorts(other route) bool { return r.key(netip.Addr{}) == other.key(netip.Addr{}) }

func count(facts ...bool) (n int) {
	for _, fact := range facts {
		if fact {
			n++
		}
	}
	return n
}

// criteria order the routes: the first in which two differ prefers the one with the higher score. The dialler tells the listener
// which has decided, by its index, so add only at the end. Hosts that are alike have the same names for the devices of one rail.
var criteria = []struct {
	why   string
	score func(route) int
}{
	{"the only pair of ports that suit each other", func(route) int { return 0 }},
	{"the best pair that has not failed lately", func(r route) int { return count(!r.failed) }},
	{"the fastest pair", route.rateMbps},
	{"the most direct of the fastest pairs", route.directness},
	{"of the fastest pairs, the one on the callers' NUMA nodes", func(r route) int { return 2*count(r.dialler.Near) + count(r.listener.Near) }},
	{"of the fastest pairs, the one whose devices have the same name", func(r route) int { return count(r.dialler.Device == r.listener.Device) }},
	{"of the fastest pairs, the one with the fewest connections", func(r route) int { return -int(r.dialler.Links) - int(r.listener.Links) }},
	{"of the fastest pairs, the one with the addresses that were dialled", func(r route) int { return count(r.dialler.HasAddress, r.listener.HasAddress) }},
	{"of the fastest pairs, the one on IPv4", func(r route) int { return count(r.dialler.addr().Is4()) }},
	{"any of several equal pairs", func(route) int { return 0 }},
}

// notFailed is the index of that criterion.
const notFailed = 1

// deciding returns the index of the criterion that tells two routes apart.
func deciding(a, b route) (i int) {
	for i < len(criteria)-1 && criteria[i].score(a) == criteria[i].score(b) {
		i++
	}
	return i
}

// maxRoutes is how many a handshake tries.
const maxRoutes = 4

// plan returns the routes to try, the best first, and one for each pair of ports. It always has the one with the handshake's own
// addresses, if there is one, since IP is known to pass there.
func plan(dialler, listener []candidate, failed func(route) bool) (routes []route) {
	var all []route
	fastestFailed := 0
	for i := range dialler {
		for j := range listener {
			if r, ok := newRoute(dialler, listener, i, j); ok {
				r.failed = failed(r)
				all, fastestFailed = append(all, r), max(fastestFailed, count(r.failed)*r.rateMbps())
			}
		}
	}
	rand.Shuffle(len(all), func(i, j int) { all[i], all[j] = all[j], all[i] }) // or a host's processes would all take the same
	slices.SortStableFunc(all, func(a, b route) int {
		score := criteria[deciding(a, b)].score
		return cmp.Compare(score(b), score(a))
	})
	for _, r := range all {
		r.detour = fastestFailed > r.rateMbps()
		isNew, isKnown := !slices.ContainsFunc(routes, r.samePorts), r.hasAddresses() && !slices.ContainsFunc(routes, route.hasAddresses)
		if isNew && len(routes) < maxRoutes-1 || isKnown {
			routes = append(routes, r)
		}
	}
	return routes
}

// whyFirst returns the criterion by which the first of some routes is the best pair of ports.
func whyFirst(routes []route) int {
	if routes[0].detour && !routes[0].failed {
		return notFailed
	}
	if i := slices.IndexFunc(routes, func(r route) bool { return !r.samePorts(routes[0]) }); i >= 0 {
		return deciding(routes[0], routes[i])
	}
	return 0
}

// describe names the route's network.
func (r route) describe() string {
	kind := fmt.Sprintf("InfiniBand, partition %#x", r.partition)
	if r.dialler.Ethernet {
		kind = fmt.Sprint("RoCE v", 1+count(r.dialler.V2))
	}
	return fmt.Sprintf("%s, %g Gb/s", kind, float64(r.rateMbps())/1000)
}

// A routeKey names the ports of a route to some host, whichever GIDs it has.
type routeKey struct {
	host    netip.Addr
	devices [2][24]byte
	ports   [2]uint8
}

func (r route) key(host netip.Addr) routeKey {
	return routeKey{host, [2][24]byte{r.dialler.Device, r.listener.Device}, [2]uint8{r.dialler.Port, r.listener.Port}}
}

// failureMemory is how long a pair of ports that has failed is tried after the others.
const failureMemory = time.Minute

func (h *handshake) failedLately(r route) bool {
	d := h.driver
	d.mu.Lock()
	defer d.mu.Unlock()
	return time.Since(d.failures[r.key(h.Remote)]) < failureMemory
}

// noteFailure blames the route only if the handshake itself still works. A cancelled dial says nothing about the ports.
func (h *handshake) noteFailure(r route) {
	if h.Broken() {
		return
	}
	d := h.driver
	d.mu.Lock()
	defer d.mu.Unlock()
	maps.DeleteFunc(d.failures, func(_ routeKey, at time.Time) bool { return time.Since(at) >= failureMemory })
	d.failures[r.key(h.Remote)] = time.Now()
}
