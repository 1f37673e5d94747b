package manager

import (
	"context"
	"errors"
	"time"
)

// A reign is the time for which this manager is the master.
type reign struct {
	*election
	*subnet
	nextLook  time.Time     // at all switches
	nextSweep time.Time     // zero while nothing is amiss
	backoff   time.Duration // which grows for as long as something is
}

// errDeposed ends a reign, and leads to an election.
var errDeposed = errors.New("this is no longer the master")

// reign keeps the fabric up from the pass that has won the election, and afterwards stands by for the heir, if any.
func (e *election) reign(ctx context.Context, p *pass, s *subnet) error {
	r := &reign{election: e, subnet: s, nextLook: time.Now().Add(e.cfg.Interval)}
	err := p.finishSweep(s)
	r.swept(p)
	var heir *rival
	for rivalsMayHaveChanged := true; err == nil; {
		if p = e.newPass(ctx); rivalsMayHaveChanged {
			if heir = e.yield(p, r.subnet); heir != nil {
				break
			}
		}
		rivalsMayHaveChanged, err = r.attend(p)
	}
	if e.abdicate(); errors.Is(err, errOtherMaster) {
		heir, err = e.yield(e.newPass(ctx), r.subnet), errDeposed
	}
	switch {
	case heir != nil:
		return e.follow(ctx, r.subnet, heir)
	case errors.Is(err, errDeposed) || errors.Is(err, errCutOff):
		e.cfg.Log.Warn("stepping down", "why", err)
		return nil
	}
	return err
}

// abdicate forgets what holds only for a master. The next may well use a link that this one has held down, or sit behind it.
func (m *Manager) abdicate() {
	m.admin.Withdraw()
	m.flaps.forget()
	m.unhealthy.forget()
	m.meters.forgetSubnet()
	m.uneven = false
}

// attend waits for something to do, and does it.
func (r *reign) attend(p *pass) (rivalsMayHaveChanged bool, err error) {
	deadline := earliest(r.nextLook, r.nextSweep, r.flaps.nextRelease(), r.unhealthy.nextRelease())
	n, err := r.inbox.await(p.ctx, deadline)
	if err != nil {
		return false, err
	} else if n.summons {
		r.acknowledge(p, r.subnet, n)
		return false, errDeposed
	}
	now := time.Now()
	p.started = now
	all := !now.Before(r.nextLook)
	if all {
		r.nextLook = now.Add(r.cfg.Interval)
	}
	work := p.watch(r.subnet, n, all)
	if r.updateHolds(n, now) || n.sweep || !r.nextSweep.IsZero() && !now.Before(r.nextSweep) {
		work = max(work, needsSweep)
	}
	return all || len(n.ports) > 0 || work == needsSweep, r.act(p, work, n)
}

// updateHolds reports whether the links that routes may use have changed.
func (r *reign) updateHolds(n news, now time.Time) bool {
	worse, steady, recovered := r.noteFaults(r.subnet, n.faults, now), r.flaps.release(now), r.unhealthy.release(now)
	r.meters.heldDown.Set(float64(len(r.flaps.held)))
	r.meters.unhealthy.Set(float64(len(r.unhealthy.held)))
	return worse || steady || recovered
}

func (r *reign) act(p *pass, work work, n news) error {
	for _, st := range r.byLID(n.ports) {
		delete(r.spurned, st.guid)
	}
	if p.err != nil {
		return p.err
	} else if work == needsElection {
		return errDeposed
	}
	if p.linksLost > 0 { // a sweep takes far longer, so traffic is not kept waiting for that
		if err := p.repair(r.subnet); err != nil {
			return err
		}
	} else if n.groups {
		p.plantTrees(r.subnet)
	}
	if work == needsPublishing {
		p.publish(r.subnet)
	}
	if work < needsSweep && len(p.setbacks) == 0 {
		return p.err
	}
	if n.sweep { // the routes are made afresh, and another program may have written to the tables
		r.routes = nil
		for _, st := range r.switches {
			st.table, st.trees = nil, nil
		}
	}
	p = r.newPass(p.ctx)
	s, err := p.sweep(r.subnet)
	if s != nil {
		r.subnet = s
		r.swept(p)
	}
	return err
}

// swept notes what a sweep has left out, and plans the next.
func (r *reign) swept(p *pass) {
	for _, o := range p.objections {
		if o.inUse {
			r.leftOut[o.to.guid] = true
		}
	}
	r.plan(p)
}

// plan sets the time of the next sweep, if the last has left something undone.
func (r *reign) plan(p *pass) {
	const firstRetry, slowestRetry = 100 * time.Millisecond, 6 // intervals
	if len(p.setbacks)+len(p.objections) == 0 {
		r.nextSweep, r.backoff = time.Time{}, 0
		return
	}
	r.backoff = min(max(2*r.backoff, firstRetry), slowestRetry*r.cfg.Interval)
	if len(p.setbacks) == 0 { // it takes somebody to mend the rest, and then as a rule a link goes down
		r.backoff = slowestRetry * r.cfg.Interval
	}
	r.nextSweep = time.Now().Add(r.backoff)
}

// earliest overlooks the zero time, except in the first place.
func earliest(first time.Time, others ...time.Time) time.Time {
	for _, t := range others {
		if !t.IsZero() && t.Before(first) {
			first = t
		}
	}
	return first
}
