package manager

import (
	"errors"
	"fmt"
	"slices"
	"time"
)

var errOtherMaster = errors.New("there is another master")

// sweep reads the whole fabric again, and converges on what it finds.
func (p *pass) sweep(before *subnet) (*subnet, error) {
	s, err := p.survey(before)
	if err != nil {
		return nil, err
	}
	if best(p.rivals(s), isMaster) != nil { // as when two fabrics are joined
		return s, errOtherMaster
	}
	p.admit(s)
	return s, p.finishSweep(s)
}

// finishSweep converges on a subnet that has been surveyed and admitted.
func (p *pass) finishSweep(s *subnet) error {
	if s.local.leftOut {
		return fmt.Errorf("the local port cannot be managed:\n%w", firstFew(p.reasons()))
	}
	if err := p.saveLIDs(); err != nil {
		p.note(err)
	}
	p.logErasures(s)
	if err := p.converge(s); err != nil {
		return err
	}
	p.complain(slices.Concat(p.reasons(), p.setbacks))
	p.report(s, "sweep")
	return nil
}

// repair routes around the links that have been cut from s.
func (p *pass) repair(s *subnet) error {
	if err := p.converge(s); err != nil {
		return err
	}
	p.report(s, "repair")
	return nil
}

func (p *pass) reasons() (errs []error) {
	for _, o := range p.objections {
		errs = append(errs, fmt.Errorf("left out: %w", o.error))
	}
	return errs
}

// complain logs what is amiss, and was not the last time.
func (m *Manager) complain(errs []error) {
	const most = 20
	now, fresh := map[string]bool{}, 0
	for _, err := range errs {
		text := err.Error()
		if now[text] = true; !m.complaints[text] {
			if fresh++; fresh <= most {
				m.cfg.Log.Warn("a problem", "err", text)
			}
		}
	}
	if m.complaints = now; fresh > most {
		m.cfg.Log.Warn("more problems", "count", fresh-most)
	}
	m.meters.problems.Set(float64(len(errs)))
}

// mostImbalance is above what a lost cable leads to, whose neighbor then carries twice its share.
const mostImbalance = 3

const unevenRoutes = "the routes are far from even; if this is a fat-tree, check its cables and tiers, or name its top tier with --roots"

func (p *pass) report(s *subnet, kind string) {
	took := time.Since(p.started)
	p.meters.observe(s, kind, took)
	message := "the subnet is up"
	if len(p.setbacks) > 0 {
		message = "the subnet is partly up"
	}
	p.cfg.Log.Info(message, "after", kind, "switches", len(s.switches), "hosts", s.hosts(),
		"routing", s.routes.Method, "ports_written", p.written[portInfoID], "blocks_written", p.written[unicastBlockID],
		"took", took.Round(100*time.Microsecond), "busiest_link", s.routes.Busiest, "if_even", s.routes.Even)
	uneven := s.routes.Imbalance() > mostImbalance
	if uneven && !p.uneven {
		p.cfg.Log.Warn(unevenRoutes, "busiest_link", s.routes.Busiest, "if_even", s.routes.Even, "routing", s.routes.Method)
	}
	p.uneven = uneven
}
