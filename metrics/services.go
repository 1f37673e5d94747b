package metrics

import (
	"cmp"
	"maps"
	"slices"

	"github.com/weft/weft/rpc"
)

// services is the servers and clients that a monitor watches.
type services struct {
	names   labelSet
	methods map[string]*labelSet // by name
	watched map[RPC]string       // to their names
	retired methodSums           // of those that are no longer watched
	latest  methodSums           // what read has returned last
	pruning pruning
}

// The roles that an end has in a call.
const (
	serverRole = "server"
	clientRole = "client"
)

type methodKey struct{ name, role, method string }

// methodSums shares nothing that it changes, so a shallow copy is a separate one.
type methodSums map[methodKey]rpc.MethodStats

func (ss *services) add(name string, source RPC) {
	if ss.watched == nil {
		ss.methods, ss.watched, ss.retired = map[string]*labelSet{}, map[RPC]string{}, methodSums{}
	}
	if _, ok := ss.watched[source]; ok {
		return
	}
	name = ss.names.valueFor(name, maxNames)
	ss.watched[source], ss.methods[name] = name, cmp.Or(ss.methods[name], new(labelSet))
	ss.pruning.ifDue(len(ss.watched), func() int {
		ss.read()
		return len(ss.watched)
	})
}

// read returns the sums, and retires the sources whose totals are final.
func (ss *services) read() methodSums {
	sums := maps.Clone(ss.retired)
	for source, name := range ss.watched {
		s := source.Stats()
		if inProgress := ss.addTo(sums, name, s); s.Closed && inProgress == 0 {
			ss.addTo(ss.retired, name, s)
			delete(ss.watched, source)
		}
	}
	for key, s := range sums { // rounding depends on the order of a sum, and Prometheus takes the least fall for a restart
		s.LatencySeconds = max(s.LatencySeconds, ss.latest[key].LatencySeconds)
		sums[key] = s
	}
	ss.latest = sums
	return sums
}

func (ss *services) addTo(sums methodSums, name string, s rpc.Stats) (inProgress int) {
	for role, methods := range map[string]map[string]rpc.MethodStats{serverRole: s.Served, clientRole: s.Made} {
		for method, stats := range methods {
			key := methodKey{name, role, ss.methods[name].valueFor(cmp.Or(method, other), maxMethods)}
			sums[key] = sumOf(sums[key], stats)
			inProgress += stats.InProgress
		}
	}
	return inProgress
}

// sumOf changes neither argument.
func sumOf(a, b rpc.MethodStats) rpc.MethodStats {
	sum := rpc.MethodStats{Errors: map[rpc.Code]uint64{}, Latency: make([]uint64, max(len(a.Latency), len(b.Latency)))}
	for _, s := range [...]rpc.MethodStats{a, b} {
		sum.Calls += s.Calls
		sum.InProgress += s.InProgress
		sum.LatencySeconds += s.LatencySeconds
		for code, n := range s.Errors {
			sum.Errors[code] += n
		}
		for i, n := range s.Latency {
			sum.Latency[i] += n
		}
	}
	return sum
}

func (sums methodSums) sortedKeys() []methodKey {
	return slices.SortedFunc(maps.Keys(sums), func(a, b methodKey) int {
		return cmp.Or(cmp.Compare(a.name, b.name), cmp.Compare(a.role, b.role), cmp.Compare(a.method, b.method))
	})
}
