//go:build linux

package provider

// warnings is the limits that an endpoint has logged. Each is logged once.
type warnings struct{ budget, pending bool }

// checkBudgets is for a program that waits in vain, perhaps for a message that is held back.
func (d *Domain) checkBudgets() {
	for _, e := range d.endpoints {
		if e.warnings.budget {
			continue
		}
		// Weft keeps a part of the budget for newcomers, and peers that only wait for their next credit count as held back too.
		if stats := e.weft.Stats(); stats.HeldBack > 0 && stats.UnmatchedBytes > d.cfg.Budget/4 {
			e.warnings.budget = true
			d.logLimit("unreceived messages have filled the budget, and later ones wait at their senders", "FI_WEFT_BUDGET", d.cfg.Budget)
		}
	}
}

func (e *Endpoint) warnOfPending() {
	if !e.warnings.pending {
		e.warnings.pending = true
		e.domain.logLimit("transmits that are unfinished or unread have reached their limit, and more get FI_EAGAIN", "FI_WEFT_MAX_PENDING",
			e.domain.cfg.MaxPending)
	}
}
