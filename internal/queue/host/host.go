// Package host owns the queues of package queue. It is a state machine under one lock, which answers each request of a client
// or parks it until it can.
package host

import (
	"cmp"
	"fmt"
	"log/slog"
	"math"
	"sync"

	"github.com/weft/weft"
	"github.com/weft/weft/internal/queue/codec"
)

// Config is a queue.HostConfig.
type Config struct {
	Accept               func(weft.PeerInfo) error
	MaxQueues, MaxMemory int
	StateFile            string
	Logger               *slog.Logger
}

// A Host owns queues. They live in its memory.
type Host struct {
	domain   *weft.Domain
	endpoint *weft.Endpoint
	sent     *weft.Counter // replies and notices, for which nobody waits
	cfg      Config
	running  sync.WaitGroup
	state    *stateFile // or nil

	closing sync.Once
	// saveMu is held during a save and while the host stops, and comes before mu.
	saveMu  sync.Mutex
	saveErr error // of the last save, once closed is set

	// mu guards all queues, pools and sessions, and nothing but a save blocks under it. It comes before the lock of any Client.
	mu                 sync.Mutex
	queues             map[string]*store
	byName             tree[string, *store] // the same queues, for List
	sessions           map[*weft.Peer]*session
	locals             map[*session]Observer
	reserved           int64            // of MaxMemory
	retained           map[*pool]func() // releases pool.bytes
	lastPool, lastMove uint64
	listeners          []*weft.Listener
	closed             bool // set under both locks

	receiver                  receiver
	coarse                    coarseClock
	retries                   uint64 // see Parked
	firstTouched, lastTouched *store // see settle
	spares                    spareItems
}

// New returns a host on an endpoint of its own. Closing d ends it too.
func New(d *weft.Domain, cfg Config) (*Host, error) {
	h := &Host{
		domain: d, sent: d.NewCounter(), cfg: cfg,
		queues: map[string]*store{}, sessions: map[*weft.Peer]*session{}, locals: map[*session]Observer{},
		retained: map[*pool]func(){}, receiver: newReceiver(),
	}
	err := cmp.Or(codec.Within("MaxQueues", h.cfg.MaxQueues, math.MaxInt), codec.Within("MaxMemory", h.cfg.MaxMemory, math.MaxInt))
	if err != nil {
		return nil, err
	}
	h.cfg.MaxQueues, h.cfg.MaxMemory = cmp.Or(h.cfg.MaxQueues, 1024), cmp.Or(h.cfg.MaxMemory, math.MaxInt)
	h.cfg.Logger = cmp.Or(cfg.Logger, slog.New(slog.DiscardHandler))
	h.endpoint, err = d.NewEndpoint(&weft.EndpointConfig{Name: codec.Protocol, MaxMessage: codec.MaxMessage, Accept: h.accept})
	if err != nil {
		return nil, err
	}
	if cfg.StateFile != "" {
		if err := h.openState(); err != nil {
			_ = h.endpoint.Close() // it has no peers
			h.running.Wait()
			return nil, fmt.Errorf("queue: state file %s: %w", cfg.StateFile, err)
		}
	}
	h.running.Go(h.receive)
	return h, nil
}

// Listen starts accepting clients at addr.
func (h *Host) Listen(addr string) (*weft.Listener, error) {
	l, err := h.endpoint.Listen(addr)
	if err == nil {
		h.mu.Lock()
		defer h.mu.Unlock()
		h.listeners = append(h.listeners, l)
	}
	return l, err
}

func (h *Host) accept(peer *weft.Peer) error {
	if info := peer.Info(); info.Name != codec.Protocol {
		return fmt.Errorf("this is a host of queues, and speaks %q, not %q", codec.Protocol, info.Name)
	} else if h.cfg.Accept != nil {
		if err := h.cfg.Accept(info); err != nil {
			return err
		}
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.closed {
		return codec.ErrHostLost
	}
	s := h.newSession()
	s.peer, s.expelled = peer, make(chan struct{}, 1)
	h.sessions[peer] = s
	h.running.Go(func() { h.outlive(s) })
	return nil
}

// outlive ends a session when its connection has ended, and never before: until then the client can still write.
func (h *Host) outlive(s *session) {
	select {
	case <-s.peer.Done():
	case <-s.expelled:
		_ = s.peer.Close() // it has broken the protocol, so nothing is owed to it
	}
	h.stopIfDomainClosed()
	h.mu.Lock()
	defer h.mu.Unlock()
	delete(h.sessions, s.peer)
	s.end(codec.ErrClosed)
}

// touch says that a queue has changed, so that something which waits on it may now go on.
func (h *Host) touch(q *store) {
	if !q.touched {
		if q.touched = true; h.firstTouched == nil {
			h.firstTouched = q
		} else {
			h.lastTouched.nextTouched = q
		}
		h.lastTouched = q
	}
}

// settle follows every change, before mu is let go. It goes through the queues touched, which may touch more, so
// that nothing recurses and no request stays parked that could be answered.
func (h *Host) settle() {
	for q := h.firstTouched; q != nil; q = h.firstTouched {
		h.firstTouched, q.nextTouched, q.touched = q.nextTouched, nil, false
		q.advance()
	}
}
