// Package manager is an InfiniBand subnet manager.
//
// One goroutine does all the work on the fabric, in passes. A sweep walks it and builds a subnet; a trap has only the
// switches concerned read, and the subnet patched; either way converge then writes what differs. Requests from the fabric
// are answered meanwhile, from the manager's identity and from what was last published to the administrator.
package manager

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"github.com/weft/weft/ib/mad"
	"github.com/weft/weft/internal/subnet/fattree"
	"github.com/weft/weft/internal/subnet/manager/admin"
	"github.com/weft/weft/internal/subnet/manager/lids"
)

// A Port is one at which a manager can sit.
type Port interface {
	mad.Port
	MarkManager() error
}

// Config is the settings of a Manager. There are no defaults.
type Config struct {
	Client mad.ClientConfig
	// LongestReply is the most bytes that the port can send as one datagram.
	LongestReply int
	LIDFile      string

	Key      uint64
	Priority uint8
	// TakeOver lets a master that is outranked see so.
	TakeOver bool
	// Force takes away the features that are not supported, and leaves out at start-up what would be left out later.
	Force bool
	// Roots are the switches of the top tier. Without any, the tiers are found from the hosts.
	Roots fattree.Roots
	// BroadcastMTU, in bytes, and BroadcastGbps are for IPoIB's broadcast group. With 0 it keeps the last master's.
	BroadcastMTU  int
	BroadcastGbps float64

	// Interval is from one look at all switches, or at the master, to the next.
	Interval time.Duration
	// HoldDown is the time in which a link may go down a few times, and for which it must be quiet if it does so more often.
	HoldDown time.Duration
	Log      *slog.Logger
}

// A Manager manages the subnet behind a port.
type Manager struct {
	cfg    Config
	port   Port
	pool   *mad.Pool
	client *mad.Client

	self    identity
	inbox   inbox
	admin   *admin.Service
	queries chan mad.Datagram
	serving sync.WaitGroup
	meters  *meters

	// The rest is for the goroutine that does the work.
	resident     bool
	book         lids.Book
	unsaved      bool
	broadcast    knownBroadcast
	flaps        *holdDown // whose links are left out of the subnet
	unhealthy    *holdDown // whose links stay up, and are avoided by routes
	faultLog     faultLog
	resets       map[portName]bool // the adapters whose links have been reset, and not activated since: once is enough
	complaints   map[string]bool   // those of the last sweep
	missingRoots []string          // likewise
	uneven       bool              // the routes are, and the log has said so
}

// New returns a manager that owns port, unless there is an error. It does not touch the fabric yet.
func New(port Port, cfg Config) (*Manager, error) {
	book, err := lids.Load(cfg.LIDFile)
	if err != nil {
		return nil, fmt.Errorf("%w\nthe fabric is left as it was: mend the LID file, or remove it to keep the LIDs that the ports have now", err)
	}
	broadcast, err := loadBroadcast(cfg.broadcastFile())
	if err != nil {
		return nil, fmt.Errorf("%w\nthe fabric is left as it was: correct or remove this file, which remembers IPoIB's broadcast group", err)
	}
	m := &Manager{
		cfg: cfg, port: port, pool: mad.NewPool(0), book: book, broadcast: broadcast,
		flaps: newHoldDown(fallsToHold, cfg.HoldDown), unhealthy: newHoldDown(faultsToAvoid, cfg.HoldDown),
		inbox: inbox{wake: make(chan struct{}, 1)}, queries: make(chan mad.Datagram, queriesWaiting), meters: newMeters(),
		resets: map[portName]bool{},
	}
	m.self.info = managerInfo{key: cfg.Key, priority: cfg.Priority}
	m.admin = admin.New(admin.Config{Key: cfg.Key, MaxReply: cfg.LongestReply, Changed: func() {
		m.inbox.post(func(n *news) { n.groups = true })
	}})
	cfg.Client.Pool, cfg.Client.Serve = m.pool, m.serve
	if m.client, err = mad.NewClient(&queryPort{port, m.pool}, &cfg.Client); err != nil {
		return nil, err
	}
	m.serving.Go(m.answerQueries)
	return m, nil
}

// Close closes the port. The fabric keeps its tables, and carries traffic as before.
func (m *Manager) Close() error {
	err := m.client.Close()
	close(m.queries)
	m.serving.Wait()
	return errors.Join(err, m.pool.Close())
}

// Run manages the fabric, or stands by for the manager that does, until ctx ends. It then returns nil.
func (m *Manager) Run(ctx context.Context) error {
	m.resident = true
	for e := newElection(m); ; {
		p, s, err := e.win(ctx)
		if err == nil {
			err = e.reign(ctx, p, s)
		}
		select {
		case <-ctx.Done():
			m.cfg.Log.Info("stopping; the tables stay in place")
			return nil
		default:
		}
		if err != nil {
			return err
		}
	}
}

// RequestSweep has a master read the whole fabric again, forwarding tables and all. It is safe from any goroutine, and does not wait.
func (m *Manager) RequestSweep() {
	m.cfg.Log.Info("a sweep is requested, which only a master makes", "state", m.self.get().state.String())
	m.inbox.post(func(n *news) { n.sweep = true })
}

// sweepsOnce is how many it may take to get everything written.
const sweepsOnce = 3

// Once brings the fabric up, unless another manager is at work there.
func (m *Manager) Once(ctx context.Context) error {
	p, s, err := newElection(m).win(ctx)
	if err == nil {
		err = p.finishSweep(s)
	}
	for sweeps := 1; err == nil && len(p.setbacks) > 0 && sweeps < sweepsOnce; sweeps++ {
		p = m.newPass(ctx)
		s, err = p.sweep(s)
	}
	if err == nil && len(p.setbacks) > 0 {
		err = fmt.Errorf("not all of the fabric is up:\n%w", firstFew(p.setbacks))
	}
	return err
}

// saveLIDs comes before any LID is written to the fabric, so that a manager that is killed gives the same ones next time.
func (m *Manager) saveLIDs() error {
	if !m.unsaved {
		return nil
	}
	err := m.book.Save(m.cfg.LIDFile)
	m.unsaved = err != nil
	return err
}
