package manager

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/weft/weft/ib"
	"github.com/weft/weft/ib/mad"
)

// An election decides whether this manager is the master. There are never two, because a manager marks its port and says
// that it is discovering before it walks the fabric: of two that do so at once, at least one sees the other. The lower
// then stands by, and the higher waits until it has.
type election struct {
	*Manager
	startUp bool // it has neither been master nor stood by
	marked  bool
	ousted  bool             // it has just stepped down for a master that it outranks, and rank is to decide between the two
	unfit   bool             // it would refuse the fabric that it has seen last, and so must not be handed it
	leftOut map[ib.GUID]bool // the ports that it has not served as the master, nor has any other since
	spurned map[ib.GUID]bool // the managers that have not taken over when asked to
}

func newElection(m *Manager) *election {
	return &election{Manager: m, startUp: true, leftOut: map[ib.GUID]bool{}, spurned: map[ib.GUID]bool{}}
}

const (
	// missedPolls is how many it takes for a master to be dead.
	missedPolls = 3
	// A rival that is discovering is asked again so often, and for so long.
	rivalPause, rivalPatience = 20 * time.Millisecond, time.Minute
)

// errOutOfSight is for a master behind something that forwards by LID and does not answer, such as a switch whose firmware hangs.
var errOutOfSight = errors.New("the fabric is left as it was: its master answers by LID, but discovery does not reach it")

// win returns when this manager is the master, with the subnet and the pass that has read it.
func (e *election) win(ctx context.Context) (*pass, *subnet, error) {
	for e.ousted = false; ; {
		p := e.newPass(ctx)
		standing, err := e.stand(p)
		if err != nil {
			return nil, nil, err
		}
		s, leader, err := e.canvass(p)
		if err == nil && leader == nil && !standing {
			if info, alive := p.masterOf(&s.local.own().info); alive {
				err = fmt.Errorf("%w: %v", errOutOfSight, info.guid)
			}
		}
		switch {
		case errors.Is(err, errCutOff) && e.resident:
			e.self.become(notActive)
			err = e.waitOut(ctx, err, min(e.cfg.Interval, time.Second))
		case errors.Is(err, errOutOfSight) && e.resident:
			err = e.waitOut(ctx, err, e.cfg.Interval)
		case err != nil:
		case leader != nil && !e.resident:
			err = fmt.Errorf("the fabric is left as it was: %v has a subnet manager already", leader.at)
		case leader != nil:
			err = e.follow(ctx, s, leader)
		case standing:
			return p, s, e.accede(p, s)
		default: // the master has gone during a walk of which the others did not know
		}
		if err != nil {
			return nil, nil, err
		}
	}
}

func (e *election) waitOut(ctx context.Context, problem error, pause time.Duration) error {
	e.complain([]error{problem})
	_, err := e.inbox.await(ctx, time.Now().Add(pause))
	return err
}

// stand marks the port, and reports whether it has said that this manager is discovering. It does not if the master that
// the port knows is alive: OpenSM hands over to any that outranks it, even to one that is only discovering.
func (e *election) stand(p *pass) (standing bool, err error) {
	var node nodeInfo
	var port portInfo
	calls := []mad.Call{
		{Attribute: &request{attribute: nodeInfoID, reply: node[:]}}, {Attribute: &request{attribute: portInfoID, reply: port[:]}},
	}
	_ = e.client.Do(p.ctx, calls) // the calls have that error too
	if err := errors.Join(calls[0].Err, calls[1].Err); err != nil {
		return false, fmt.Errorf("the local port: %w", err)
	}
	e.self.sitAt(node.portGUID())
	now := discovering
	if info, alive := p.masterOf(&port); alive {
		now = e.stateUnder(info)
		if e.resident {
			p.learnBroadcast() // before the master can hand over, after which it no longer answers
		}
	}
	if e.self.become(now); !e.marked {
		e.marked, err = true, e.port.MarkManager()
	}
	return now == discovering, errors.Join(err, p.err)
}

// stateUnder hides this manager from a master that would hand over to it unasked.
func (e *election) stateUnder(leader managerInfo) state {
	asks := (e.cfg.TakeOver || e.ousted) && !e.unfit
	if leader.state == master && e.self.get().outranks(leader) && !asks {
		return notActive
	}
	return standby
}

// canvass reads the fabric, and returns the manager to stand by for, if there is one.
func (e *election) canvass(p *pass) (*subnet, *rival, error) {
	s, err := p.survey(nil)
	if err != nil {
		return nil, nil, err
	}
	e.unfit = e.wouldRefuse(s)
	if p.admit(s); e.startUp {
		if err := e.refuse(p.objections, true); err != nil {
			return nil, nil, err
		}
	}
	for deadline := time.Now().Add(rivalPatience); ; {
		rivals, self := p.rivals(s), e.self.get()
		if leader := best(rivals, isMaster); leader != nil {
			return s, leader, p.err
		}
		other := best(rivals, func(r rival) bool { return r.state == discovering })
		if other != nil && other.outranks(self) {
			return s, other, p.err
		} else if other == nil || time.Now().After(deadline) {
			return s, nil, p.err
		}
		select {
		case <-p.ctx.Done():
		case <-time.After(rivalPause):
		}
	}
}

func (e *election) accede(p *pass, s *subnet) error {
	served := slices.DeleteFunc(slices.Clone(p.objections), func(o objection) bool { return o.to != nil && e.leftOut[o.to.guid] })
	if err := e.refuse(served, false); err != nil {
		return err
	}
	if e.startUp {
		if err := e.saveLIDs(); err != nil {
			return fmt.Errorf("the fabric is left as it was: %w", err)
		}
	}
	e.startUp = false
	e.acknowledge(p, s, e.inbox.takeHandover()) // one that came during the election would otherwise start another
	e.self.become(master)
	e.cfg.Log.Info("this is the master", "guid", e.self.get().guid, "priority", e.cfg.Priority)
	if e.resident {
		p.offerBroadcast(s)
	}
	return nil
}

// follow stands by until the leader has died, has stepped down or has handed over.
func (e *election) follow(ctx context.Context, s *subnet, leader *rival) error {
	e.startUp = false
	e.complain(nil)
	clear(e.leftOut) // the leader may well serve them
	e.self.become(e.stateUnder(leader.managerInfo))
	e.cfg.Log.Info("standing by", "for", leader.guid, "its_priority", leader.priority, "same_key", leader.key == e.cfg.Key)
	for missed := 0; missed < missedPolls; {
		p := e.newPass(ctx)
		if self := e.self.get(); self.state == standby && self.outranks(leader.managerInfo) && leader.key == self.key {
			p.nudge(s, leader)
		}
		if n, err := e.awaitSummons(ctx, time.Now().Add(e.cfg.Interval)); err != nil || n.summons {
			e.acknowledge(p, s, n)
			return err
		}
		answers := p.poll([]*station{leader.at})
		if missed++; p.err != nil {
			return p.err
		} else if len(answers) > 0 {
			if missed, leader = 0, &answers[0]; leader.state == master {
				e.self.become(e.stateUnder(leader.managerInfo)) // its priority may have changed
				p.learnBroadcast()
			} else if leader.state != discovering {
				return nil
			}
		}
	}
	e.cfg.Log.Warn("the master does not answer", "guid", leader.guid)
	return nil
}

// awaitSummons passes over all other news. That includes its own nudges, if the leader has the same LID.
func (e *election) awaitSummons(ctx context.Context, deadline time.Time) (n news, err error) {
	for err == nil && !n.summons && time.Now().Before(deadline) {
		n, err = e.inbox.await(ctx, deadline)
	}
	return n, err
}

// acknowledge answers a handover.
func (e *election) acknowledge(p *pass, s *subnet, n news) {
	for _, st := range s.found {
		if n.donor != 0 && st.guid == n.donor {
			e.cfg.Log.Info("the master has handed over", "guid", n.donor)
			p.askManagerAs(standby, mad.ByRoute(st.route), mad.Set, acknowledge)
		}
	}
}

// yield steps down for another master, and for a manager that stands by and outranks this one. It returns that manager.
func (e *election) yield(p *pass, s *subnet) *rival {
	rivals, self := p.rivals(s), e.self.get()
	worthy := func(r rival) bool { return r.outranks(self) && r.key == self.key && !e.spurned[r.guid] }
	heir := best(rivals, isMaster)
	if e.ousted = heir != nil && self.outranks(heir.managerInfo); heir != nil {
		e.cfg.Log.Warn("there is another master", "guid", heir.guid)
	} else if heir = best(rivals, func(r rival) bool { return r.state == standby && worthy(r) }); heir == nil {
		return nil
	}
	e.unfit = e.wouldRefuse(s)
	if e.self.become(e.stateUnder(heir.managerInfo)); !worthy(*heir) {
		p.nudge(s, heir) // what this one has written is for it to put right
		return heir
	}
	e.cfg.Log.Info("handing over", "to", heir.guid, "its_priority", heir.priority)
	if _, ok := p.askManagerAs(master, mad.ByRoute(heir.at.route), mad.Set, handOver); !ok {
		e.spurned[heir.guid] = true
	}
	return heir
}
