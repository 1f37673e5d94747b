package host

import "github.com/weft/weft/internal/queue/codec"

// Close ends the host and all its queues, after saving them if it has a state file. Only the first call reports a failed save.
func (h *Host) Close() (err error) {
	h.closing.Do(func() {
		h.mu.Lock()
		listeners := h.listeners
		h.mu.Unlock()
		for _, l := range listeners { // a dial to an inherited socket then waits for the next host
			_ = l.Close()
		}
		h.stop()
		_ = h.endpoint.Close() // an answer that is dropped was for a client that now learns that the host is gone
		h.running.Wait()
		err = h.saveErr
	})
	return err
}

// stopIfDomainClosed comes before anything that a closing domain can cause, since the host's goroutine may not have noticed
// yet. The end of a connection would otherwise use up the deliveries of items that are about to be saved.
func (h *Host) stopIfDomainClosed() {
	if h.domain.Context().Err() != nil {
		h.stop()
	}
}

// stop saves and ends the queues in one step, so that the file has the effect of every request that has succeeded.
func (h *Host) stop() {
	h.saveMu.Lock()
	defer h.saveMu.Unlock()
	if h.closed {
		return
	}
	h.mu.Lock()
	last := h.totals()
	if h.state != nil {
		h.saveErr = h.saveAndReleaseFile()
	}
	h.endQueues()
	h.mu.Unlock()
	switch log := h.cfg.Logger.With("queues", last.queues, "items", last.items); {
	case h.state != nil && h.saveErr == nil:
		log.Info("queue: state saved", "file", h.state.path)
	case h.state != nil:
		log.Error("queue: stopping after a failed save; the state file lacks what came since the last save")
	case last.queues > 0:
		log.Warn("queue: stopping without a state file; the queues and their items are dropped")
	}
}

// endQueues needs mu.
func (h *Host) endQueues() {
	h.closed = true
	for _, client := range h.locals {
		client.Fail(codec.ErrHostLost)
	}
	for _, q := range h.queues {
		q.destroy(codec.ErrHostLost)
	}
	h.settle()
	for _, release := range h.retained { // a client that is never closed must not keep a pool beyond its domain
		release()
	}
	for _, s := range h.sessions {
		if !s.sendFailed {
			s.notify(codec.NoticeStopped, 0)
		}
	}
}

type totals struct{ queues, items int }

// totals needs mu.
func (h *Host) totals() totals {
	t := totals{queues: len(h.queues)}
	for _, q := range h.queues {
		t.items += q.items
	}
	return t
}
