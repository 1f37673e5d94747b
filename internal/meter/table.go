package meter

import (
	"maps"
	"math"
	"strings"
	"sync"
	"sync/atomic"
)

// A table takes so many names from callers, each of at most so many bytes.
const (
	maxFound = 128
	maxName  = 1024
)

// A Table has the methods of one server or client. The method "" stands for all that are not in it. The zero Table is empty.
type Table struct {
	adding  sync.Mutex
	methods atomic.Pointer[map[string]*Method] // replaced, never changed

	// quick saves Find the hashing of a whole name. Each place keeps the first method that it gets, so calls do not write here.
	quick [32]atomic.Pointer[Method]
}

func (t *Table) all() map[string]*Method {
	if methods := t.methods.Load(); methods != nil {
		return *methods
	}
	return nil
}

// Register returns the method of a name that the program serves.
func (t *Table) Register(name string) *Method { return t.add(name, math.MaxInt) }

// Find returns the method of a name that a caller has given. It adds the name only within the limits, since there may be no end to them.
func (t *Table) Find(name string) *Method {
	if m := t.quickPlace(name).Load(); m != nil && m.name == name {
		return m
	}
	methods := t.all()
	if m := methods[name]; m != nil {
		return m
	}
	if name != "" && (len(methods) >= maxFound || len(name) > maxName) {
		return t.Find("")
	}
	return t.add(name, maxFound)
}

func (t *Table) quickPlace(name string) *atomic.Pointer[Method] {
	hash := uint(len(name))
	if name != "" {
		hash += 5 * uint(name[len(name)-1])
	}
	return &t.quick[hash%uint(len(t.quick))]
}

// add adds "" instead of the name if the table has reached the limit.
func (t *Table) add(name string, limit int) *Method {
	t.adding.Lock()
	defer t.adding.Unlock()
	old := t.all()
	if old[name] == nil && len(old) >= limit {
		name = ""
	}
	if m := old[name]; m != nil {
		return m
	}
	m := &Method{name: strings.Clone(name)}
	methods := map[string]*Method{m.name: m}
	maps.Copy(methods, old)
	t.methods.Store(&methods)
	t.quickPlace(name).CompareAndSwap(nil, m)
	return m
}

// Stats is the underlying type of rpc.MethodStats, which documents it.
type Stats[Code ~uint32] = struct {
	Calls          uint64
	Errors         map[Code]uint64
	InProgress     int
	Latency        []uint64
	LatencySeconds float64
}

// Read returns the figures of each method.
func Read[S ~Stats[Code], Code ~uint32](t *Table) map[string]S {
	all := map[string]S{}
	for name, m := range t.all() {
		all[name] = S(read[Code](m))
	}
	return all
}

// read takes the counts in the reverse of the order in which a call adds to them, so that none is ahead of the one before it.
func read[Code ~uint32](m *Method) Stats[Code] {
	s := Stats[Code]{Errors: map[Code]uint64{}}
	for code := range m.errors {
		if n := m.errors[code].Load(); n > 0 {
			s.Errors[Code(code)] = n
		}
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	s.Calls = m.counts[ended] + m.perP.Sum(ended)
	s.InProgress = int(m.counts[begun] + m.perP.Sum(begun) - s.Calls)
	latency := m.latency
	s.Latency, s.LatencySeconds = latency[:], m.seconds
	return s
}
