package ib

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/weft/weft/ib/mad"
)

// ErrNotRouted means that the local port has a link that is not active. Counters are reached by LID, so a subnet manager must
// have run.
var ErrNotRouted = errors.New("ib: the local port is not active, so that nothing can be reached by its LID; is a subnet manager running?")

var (
	errNoLID      = errors.New("its counters: no LID is known to reach them")
	errUnfinished = errors.New("not all counters were reached")
)

// ReadCounters sets the Counters of these ports of f, or of all if ports is nil. It takes those of 64 bits where there are
// such. Port 0 of a switch has none, nor has a port that no LID reaches. The readings are in new slices, so earlier ones stay
// as they were.
//
// A port that cannot be read is left with none either. The others are still read, the error wraps [ErrIncomplete], and
// f.Problems has the reasons, in the place of those from earlier readings of these ports.
func ReadCounters(ctx context.Context, c *mad.Client, f *Fabric, ports []*Port) error {
	if ports == nil {
		ports = slices.Collect(f.Ports())
	}
	for _, p := range ports {
		p.Counters = nil
	}
	return (&errand{fabric: f, client: c, method: mad.Get}).run(ctx, ports)
}

// ResetCounters sets the counters of these ports to zero, for every reader in the fabric. A nil list means none. It leaves
// their Counters. It fails as [ReadCounters] does, and also for a port that no LID reaches.
func ResetCounters(ctx context.Context, c *mad.Client, f *Fabric, ports []*Port) error {
	if len(ports) == 0 {
		return nil
	}
	return (&errand{fabric: f, client: c, method: mad.Set}).run(ctx, ports)
}

// An errand is one reading or one reset of counters.
type errand struct {
	fabric   *Fabric
	client   *mad.Client
	method   mad.Method
	problems []Problem
}

// An agent answers for the counters of a switch, or of one port of another node.
type agent struct {
	ports []*Port
	has   mad.PerformanceInfo
	sums  mad.PortCounters
	clean bool // all that only PortCounters has is 0 at every port
}

func (e *errand) run(ctx context.Context, ports []*Port) error {
	if err := e.fabric.routed(); err != nil {
		return err
	}
	err := e.ask(ctx, e.agentsOf(ports))
	if err != nil {
		e.note(e.fabric.Local, fmt.Errorf("%w: %w", errUnfinished, err))
	} else if len(e.problems) > 0 {
		err = fmt.Errorf("ib: %w: %v: %w", ErrIncomplete, e.problems[0].Port, e.problems[0].Err)
	}
	e.replaceProblems(ports)
	return err
}

// routed returns why no LID can be reached, if none can.
func (f *Fabric) routed() error {
	switch {
	case f.Local == nil || f.Local.State == 0:
		return errors.New("ib: the state of the local port is unknown")
	case f.Local.unplugged():
		return fmt.Errorf("ib: %w", ErrNoLink)
	case f.Local.State != Active:
		return ErrNotRouted
	}
	return nil
}

func (e *errand) note(p *Port, err error) {
	e.problems = append(e.problems, Problem{Port: p, Err: err, method: e.method})
}

// replaceProblems keeps the fabric's from growing with each errand.
func (e *errand) replaceProblems(ports []*Port) {
	asked := map[*Port]bool{}
	for _, p := range ports {
		asked[p], asked[within(p)[0]] = true, true
	}
	kept := slices.DeleteFunc(slices.Clone(e.fabric.Problems), func(p Problem) bool {
		return p.method == e.method && (asked[p.Port] || errors.Is(p.Err, errUnfinished))
	})
	e.fabric.Problems = slices.Concat(kept, e.problems)
}

func (e *errand) agentsOf(ports []*Port) (agents []*agent) {
	byPort := map[*Port]*agent{}
	for _, p := range ports {
		switch own := within(p)[0]; {
		case p.Number == 0:
		case p.LID != 0 && (own.Node.Type == Switch || own.State == Active):
			if byPort[own] == nil {
				byPort[own] = new(agent)
				agents = append(agents, byPort[own])
			}
			byPort[own].ports = append(byPort[own].ports, p)
		case e.method == mad.Set || p.State == 0 || own.State == 0: // a port that was not read may well have a LID
			e.note(p, errNoLID)
		}
	}
	return agents
}

func (e *errand) ask(ctx context.Context, agents []*agent) error {
	for some := range slices.Chunk(agents, nodesAtOnce) {
		answering, err := e.askAgents(ctx, some)
		if err == nil && e.method == mad.Get {
			err = findClean(ctx, e.client, answering)
		}
		if err == nil {
			err = e.askPorts(ctx, answering)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// askAgents returns those that answer, so that one that is dead costs one timeout and not two for each port.
func (e *errand) askAgents(ctx context.Context, agents []*agent) (answering []*agent, err error) {
	calls := make([]mad.Call, len(agents))
	for i, a := range agents {
		calls[i] = mad.Call{To: mad.ByLID(a.ports[0].LID), Attribute: &a.has}
	}
	if err := e.client.Do(ctx, calls); err != nil {
		return nil, err
	}
	for i, a := range agents {
		// One that refuses the question still has the counters that all have.
		if _, refused := errors.AsType[mad.Status](calls[i].Err); refused || calls[i].Err == nil {
			answering = append(answering, a)
		} else {
			e.note(within(a.ports[0])[0], fmt.Errorf("the counters at %v: %w", calls[i].To, calls[i].Err))
		}
	}
	return answering, nil
}

// findClean asks switches for their sums, where that can spare one of two requests for each port.
func findClean(ctx context.Context, c *mad.Client, agents []*agent) error {
	var asked []*agent
	var calls []mad.Call
	for _, a := range agents {
		if a.sums.Port = mad.AllPorts; a.has.AllPorts && a.has.Extended && !a.has.ExtendedErrors && len(a.ports) > 2 {
			asked, calls = append(asked, a), append(calls, mad.Call{To: mad.ByLID(a.ports[0].LID), Attribute: &a.sums})
		}
	}
	err := c.Do(ctx, calls)
	for i, a := range asked {
		sums := inOrder(&a.sums.Counts)
		clear(sums[XmitData : RcvPackets+1])
		a.clean = calls[i].Err == nil && sums == [len(sums)]mad.Count{}
	}
	return err
}

// A query is for the counters of one port.
type query struct {
	port     *Port
	has      mad.PerformanceInfo
	clean    bool
	basic    mad.PortCounters
	extended mad.ExtendedCounters
	calls    int
}

func (e *errand) askPorts(ctx context.Context, agents []*agent) error {
	total := 0
	for _, a := range agents {
		total += len(a.ports)
	}
	queries, calls := make([]query, 0, total), make([]mad.Call, 0, 2*total)
	for _, a := range agents {
		for _, p := range a.ports {
			queries = append(queries, query{port: p, has: a.has, clean: a.clean})
			calls = queries[len(queries)-1].appendCalls(calls, e.method)
		}
	}
	if err := e.client.Do(ctx, calls); err != nil {
		return err
	}
	for i := range queries {
		q, own := &queries[i], calls[:queries[i].calls]
		calls = calls[q.calls:]
		if failed := slices.IndexFunc(own, func(c mad.Call) bool { return c.Err != nil }); failed >= 0 {
			e.note(q.port, fmt.Errorf("its counters, at %v: %w", own[failed].To, own[failed].Err))
		} else if e.method == mad.Get {
			q.port.Counters = q.readings()
		}
	}
	return nil
}

func (q *query) appendCalls(calls []mad.Call, method mad.Method) []mad.Call {
	before, to := len(calls), mad.ByLID(q.port.LID)
	if q.basic.Port = uint8(q.port.Number); !q.has.ExtendedErrors && !q.clean || method == mad.Set {
		calls = append(calls, mad.Call{To: to, Method: method, Attribute: &q.basic})
	}
	if q.extended.Port, q.extended.ExtendedErrors = q.basic.Port, q.has.ExtendedErrors; q.has.Extended {
		calls = append(calls, mad.Call{To: to, Method: method, Attribute: &q.extended})
	}
	q.calls = len(calls) - before
	return calls
}

func (q *query) readings() []Reading {
	basic, extended := inOrder(&q.basic.Counts), inOrder(&q.extended.Counts)
	readings := make([]Reading, 0, len(basic))
	for i, count := range basic {
		counter := Counter(i)
		if hasExtended(q.has, counter) {
			count = extended[i]
		} else if counter > XmitWait || counter == XmitWait && !q.has.XmitWait {
			continue
		}
		if counter == XmitData || counter == RcvData {
			count = inBytes(count)
		}
		readings = append(readings, Reading{Counter: counter, Value: count.Value, Saturated: count.Saturated})
	}
	return readings
}

// hasExtended reports whether an agent has c in 64 bits.
func hasExtended(has mad.PerformanceInfo, c Counter) bool {
	switch c {
	case XmitData, RcvData, XmitPackets, RcvPackets:
		return has.Extended
	case UnicastXmitPackets, UnicastRcvPackets, MulticastXmitPackets, MulticastRcvPackets:
		return has.UnicastMulticast
	default:
		return has.ExtendedErrors
	}
}

func inBytes(words mad.Count) mad.Count {
	if words.Value > math.MaxUint64/4 {
		return mad.Count{Value: math.MaxUint64, Saturated: true}
	}
	return mad.Count{Value: 4 * words.Value, Saturated: words.Saturated}
}

func inOrder(c *mad.Counts) [MulticastRcvPackets + 1]mad.Count {
	return [...]mad.Count{
		c.SymbolErrors, c.LinkErrorRecoveries, c.LinkDowns, c.RcvErrors, c.RcvRemotePhysicalErrors, c.RcvSwitchRelayErrors,
		c.XmitDiscards, c.XmitConstraintErrors, c.RcvConstraintErrors, c.LocalLinkIntegrityErrors, c.ExcessiveBufferOverruns,
		c.VL15Dropped, c.XmitData, c.RcvData, c.XmitPackets, c.RcvPackets, c.XmitWait,
		c.UnicastXmitPackets, c.UnicastRcvPackets, c.MulticastXmitPackets, c.MulticastRcvPackets,
	}
}
