package rpc

import (
	"fmt"
	"maps"
	"slices"
	"time"
)

// This file shows the tests of package rpc_test what the API does not.

// The sizes at which the layout of a message changes.
const (
	MaxLean   = maxLean
	MaxInline = maxInline
	MaxPieces = maxPieces
)

// SetQuick decides whether the next call of each method runs inline.
func (s *Server) SetQuick(quick bool) {
	for _, m := range *s.host.methods.Load() {
		m.speed.distrusted.Store(0)
		if quick {
			m.speed.mean.Store(0)
		} else {
			m.speed.init()
		}
	}
}

// RunsInline reports whether the handler was started on the goroutine that receives calls.
func (r *Request) RunsInline() bool { return r.inline }

// Backoff returns about how long the client waits between its last attempt to connect and the next.
func (c *Client) Backoff() time.Duration {
	c.dialer.mu.Lock()
	defer c.dialer.mu.Unlock()
	return c.dialer.backoff
}

// A Usage is what the calls hold of a Server or a Client, and how many wait for its limits.
type Usage struct {
	Calls, Handlers, Bytes, Window int64
	Registered, Unmatched, Waiting int
}

func (u Usage) String() string {
	type fields Usage
	return fmt.Sprintf("%+v", fields(u))
}

// Usage covers all connections.
func (s *Server) Usage() Usage {
	s.mu.Lock()
	conns := slices.Collect(maps.Keys(s.conns))
	s.mu.Unlock()
	return s.host.usage(conns...)
}

// Usage covers the latest connection.
func (c *Client) Usage() Usage {
	cn := c.conn.Load()
	if cn == nil {
		return c.host.usage()
	}
	u := c.host.usage(cn)
	u.add(&u.Calls, cn.calls)
	return u
}

func (h *host) usage(conns ...*conn) Usage {
	u := Usage{Unmatched: h.endpoint.Stats().Unmatched}
	u.add(&u.Handlers, h.running)
	u.add(&u.Bytes, h.requestBytes, h.messageBytes)
	for _, c := range conns {
		u.add(&u.Calls, c.served.own)
		u.add(&u.Bytes, c.requestBytes.own, c.messageBytes.own)
		u.add(&u.Window, c.window)
		c.mu.Lock()
		u.Registered += len(c.requests) + len(c.streams)
		c.mu.Unlock()
	}
	return u
}

func (u *Usage) add(used *int64, limits ...*limit) {
	for _, l := range limits {
		*used += l.used.Load()
		l.mu.Lock()
		u.Waiting += l.waiters.Len()
		l.mu.Unlock()
	}
}

// The times that decide whether an inline handler has stalled.
const (
	StallTime     = stallTime
	MaxInlineTime = maxInlineTime
)

// StopWatchdog leaves the present connections unchecked, as if the watchdog's timer were late.
func (s *Server) StopWatchdog() {
	s.mu.Lock()
	defer s.mu.Unlock()
	w := &s.host.watchdog
	w.mu.Lock()
	defer w.mu.Unlock()
	w.conns = nil
	for c := range s.conns {
		c.loop.watched.Store(true)
	}
}

// CheckLoop does one check of the watchdog for the request's connection.
func (r *Request) CheckLoop() {
	w := &r.conn.host.watchdog
	w.mu.Lock()
	defer w.mu.Unlock()
	r.conn.checkLoop()
}

// HasStalled reports whether a stall of the method has been counted since SetQuick.
func (s *Server) HasStalled(method string) bool {
	return (*s.host.methods.Load())[method].speed.distrusted.Load() != 0
}
