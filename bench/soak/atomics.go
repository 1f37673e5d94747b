//go:build linux

package main

import (
	"context"

	"github.com/weft/weft"
)

// A ticket machine is a counter that all visitors share, and then for each of the latest tickets the one that was drawn.
const (
	ticketsKept = 1 << 12
	ticketBytes = 8 + 8*ticketsKept
)

func (v *visit) drawTickets() error {
	return v.call(v.host.Endpoint, func(c call) error {
		machine, err := c.peer.Attach(v.ctx, v.host.Tickets)
		var before uint64
		for steps := v.IntN(500); steps > 0 && err == nil; steps-- {
			var ticket uint64
			var done bool
			if ticket, done, err = c.addOne(machine); !done {
				continue
			}
			drawn, other := []uint64{ticket + 1}, []uint64{0}
			err = weft.Atomic(v.ctx, machine, int64(8+8*(ticket%ticketsKept)), weft.OpSwap, drawn, nil, other)
			if err == nil && other[0] == drawn[0] || ticket < before {
				return corrupt("ticket %d was drawn twice, or after %d", ticket, before)
			}
			before = ticket + 1
		}
		return err
	})
}

// keepTally adds to a word that nobody else does, which shows an addition that is lost or repeated.
func (v *visit) keepTally() error {
	return v.call(v.host.Endpoint, func(c call) error {
		tally, err := c.ownRegion(allocated+c.Uint64N(2), 16)
		var least, most uint64 // they differ by the additions that were cancelled
		for steps := v.IntN(500); steps > 0 && err == nil; steps, most = steps-1, most+1 {
			var old uint64
			var done bool
			if old, done, err = c.addOne(tally); !done {
				continue
			} else if old < least || old > most {
				return corrupt("a tally is at %d, not from %d to %d", old, least, most)
			}
			least, most = old+1, old
		}
		return err
	})
}

func (c call) addOne(r *weft.Remote) (old uint64, done bool, err error) {
	done, err = c.impatiently(c.ctx, func(ctx context.Context) (err error) {
		old, err = weft.FetchAdd(ctx, r, 0, uint64(1))
		return err
	})
	return old, done, err
}
