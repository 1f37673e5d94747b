package manager

import (
	"context"
	"sync"
	"time"

	"github.com/weft/weft/ib"
)

// news is what has come from the fabric, and calls for work. However much comes, it is no larger than the subnet.
type news struct {
	switches map[uint16]bool // the LIDs of those at which a link has changed
	ports    map[uint16]bool // and of those that have changed otherwise
	faults   map[fault]int   // how often each has come
	sweep    bool            // the operator wants one
	groups   bool            // multicast has changed
	summons  bool            // a master wants an election
	donor    ib.GUID         // and this one has handed over
}

func add(set *map[uint16]bool, lid uint16) {
	if *set == nil {
		*set = map[uint16]bool{}
	}
	(*set)[lid] = true
}

// faultsWaiting bounds the different faults, since any host can make them up.
const faultsWaiting = 4096

func (n *news) addFault(f fault) {
	if n.faults == nil {
		n.faults = map[fault]int{}
	}
	if n.faults[f] > 0 || len(n.faults) < faultsWaiting {
		n.faults[f]++
	}
}

// An inbox holds news until the working goroutine has time for it.
type inbox struct {
	wake chan struct{}

	mu   sync.Mutex
	news news
}

func (in *inbox) post(f func(*news)) {
	in.mu.Lock()
	defer in.mu.Unlock()
	f(&in.news)
	select {
	case in.wake <- struct{}{}:
	default:
	}
}

// takeHandover removes the news that a master has handed over, and leaves the rest.
func (in *inbox) takeHandover() (n news) {
	in.mu.Lock()
	defer in.mu.Unlock()
	if in.news.donor != 0 {
		n.donor, in.news.donor, in.news.summons = in.news.donor, 0, false
	}
	return n
}

// await returns when there is news, or at the deadline.
func (in *inbox) await(ctx context.Context, deadline time.Time) (news, error) {
	timer := time.NewTimer(time.Until(deadline))
	defer timer.Stop()
	select {
	case <-ctx.Done():
	case <-timer.C:
	case <-in.wake:
	}
	in.mu.Lock()
	defer in.mu.Unlock()
	n := in.news
	in.news = news{}
	return n, ctx.Err()
}
