package ib

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/weft/weft/ib/mad"
)

// ErrNotRouted means that the local port is not active. Counters are reached by LID, so a subnet manager must have run.
var ErrNotRouted = errors.New("ib: the local port is not active, so that nothing can be reached by its LID; is a subnet manager running?")

// ReadCounters sets the Counters of these ports of f, or of all if ports is nil, except those that no LID reaches and port 0
// of a switch. It takes those of 64 bits where there are such. A node that does not answer adds to f.Problems.
func ReadCounters(ctx context.Context, c *mad.Client, f *Fabric, ports []*Port) error {
	return f.eachAgent(ctx, c, ports, mad.Get)
}

// ResetCounters sets the counters of the same ports to zero, for every reader in the fabric. It leaves their Counters.
func ResetCounters(ctx context.Context, c *mad.Client, f *Fabric, ports []*Port) error {
	return f.eachAgent(ctx, c, ports, mad.Set)
}

// An agent answers for the counters of a switch, or of one port of another node.
type agent struct {
	ports []*Port
	has   mad.PerformanceInfo
	sums  mad.PortCounters
	clean bool // all that only PortCounters has is 0 at every port
}

func (f *Fabric) eachAgent(ctx context.Context, c *mad.Client, ports []*Port, method mad.Method) error {
	if f.Local == nil || f.Local.State != Active {
		return ErrNotRouted
	}
	if ports == nil {
		ports = slices.Collect(f.Ports())
	}
	var agents []*agent
	byPort := map[*Port]*agent{}
	for _, p := range ports {
		if own := within(p)[0]; p.Number > 0 && p.LID != 0 && (own.Node.Type == Switch || own.State == Active) {
			if byPort[own] == nil {
				byPort[own] = new(agent)
				agents = append(agents, byPort[own])
			}
			byPort[own].ports = append(byPort[own].ports, p)
		}
	}
	for some := range slices.Chunk(agents, nodesAtOnce) {
		answering, err := f.askAgents(ctx, c, some)
		if err == nil && method == mad.Get {
			err = findClean(ctx, c, answering)
		}
		if err == nil {
			err = f.askPorts(ctx, c, answering, method)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// askAgents returns those that answer, so that one that is dead costs one timeout and not two for each port.
func (f *Fabric) askAgents(ctx context.Context, c *mad.Client, agents []*agent) (answering []*agent, err error) {
	calls := make([]mad.Call, len(agents))
	for i, a := range agents {
		calls[i] = mad.Call{To: mad.ByLID(a.ports[0].LID), Attribute: &a.has}
	}
	if err := c.Do(ctx, calls); err != nil {
		return nil, err
	}
	for i, a := range agents {
		// One that refuses the question still has the counters that all have.
		if _, refused := errors.AsType[mad.Status](calls[i].Err); refused || calls[i].Err == nil {
			answering = append(answering, a)
		} else {
			f.note(within(a.ports[0])[0], fmt.Errorf("the counters at %v: %w", calls[i].To, calls[i].Err))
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

func (f *Fabric) askPorts(ctx context.Context, c *mad.Client, agents []*agent, method mad.Method) error {
	total := 0
	for _, a := range agents {
		total += len(a.ports)
	}
	queries, calls := make([]query, 0, total), make([]mad.Call, 0, 2*total)
	for _, a := range agents {
		for _, p := range a.ports {
			queries = append(queries, query{port: p, has: a.has, clean: a.clean})
			calls = queries[len(queries)-1].appendCalls(calls, method)
		}
	}
	if err := c.Do(ctx, calls); err != nil {
		return err
	}
	for i := range queries {
		q, own := &queries[i], calls[:queries[i].calls]
		calls = calls[q.calls:]
		if failed := slices.IndexFunc(own, func(c mad.Call) bool { return c.Err != nil }); failed >= 0 {
			f.note(q.port, fmt.Errorf("its counters, at %v: %w", own[failed].To, own[failed].Err))
		} else if method == mad.Get {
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
	if q.extended.Port, q.extended.Errors = q.basic.Port, q.has.ExtendedErrors; q.has.Extended {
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
		if q.has.ExtendedErrors || q.has.Extended && counter >= XmitData && counter <= RcvPackets {
			count = extended[i]
		} else if counter == XmitWait && !q.has.XmitWait {
			continue
		}
		if counter == XmitData || counter == RcvData {
			count = inBytes(count)
		}
		readings = append(readings, Reading{Counter: counter, Value: count.Value, Saturated: count.Saturated})
	}
	return readings
}

func inBytes(words mad.Count) mad.Count {
	if words.Value > math.MaxUint64/4 {
		return mad.Count{Value: math.MaxUint64, Saturated: true}
	}
	return mad.Count{Value: 4 * words.Value, Saturated: words.Saturated}
}

func inOrder(c *mad.Counts) [XmitWait + 1]mad.Count {
	return [...]mad.Count{
		c.SymbolErrors, c.LinkErrorRecoveries, c.LinkDowns, c.RcvErrors, c.RcvRemotePhysicalErrors, c.RcvSwitchRelayErrors,
		c.XmitDiscards, c.XmitConstraintErrors, c.RcvConstraintErrors, c.LocalLinkIntegrityErrors, c.ExcessiveBufferOverruns,
		c.VL15Dropped, c.XmitData, c.RcvData, c.XmitPackets, c.RcvPackets, c.XmitWait,
	}
}
