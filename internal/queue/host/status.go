package host

import (
	"cmp"
	"encoding/json"
	"maps"
	"os"
	"slices"

	"github.com/weft/weft/internal/queue/codec"
)

func (r *request) status() error {
	r.reply.Bytes(r.queue.status())
	return nil
}

func (r *request) list() error {
	h, last := r.session.host, string(r.args.Bytes())
	for q := h.byName.after(last); q != nil; q = h.byName.after(q.name) {
		status := q.status()
		if !r.reply.Fits(len(status)) {
			break
		}
		r.reply.Bytes(status)
	}
	return nil
}

func (q *store) status() []byte {
	q.expire()
	s := codec.Status{
		Name: q.name, Generation: q.generation,
		MaxItems: q.MaxItems, MaxBytes: q.MaxBytes, MaxItemSize: q.MaxItemSize, WhenFull: q.WhenFull.String(),
		MaxAge: q.MaxAge, MaxHold: q.MaxHold, MaxDeliveries: q.MaxDeliveries, WriteClosed: q.writeClosed,
		Depth: q.backlog.len, Unacknowledged: q.items - q.backlog.len, Bytes: q.bytes,
		PoolBytes: q.pool.size, PoolFree: q.pool.arena.free,
		Clients: len(q.clients), WaitingPuts: q.putters.len + q.takers.len, WaitingGets: q.getters.len,
		Holders: q.holders(), Counts: q.showCounts(),
	}
	if q.deadLetter != nil {
		s.DeadLetter = q.deadLetter.name
	}
	for _, to := range q.routes {
		s.Routes = append(s.Routes, to.name)
	}
	for {
		text, _ := json.Marshal(s) // it has nothing that could fail
		if len(text) <= codec.MaxStatus {
			return text
		}
		s.Holders = s.Holders[:len(s.Holders)-1] // all the rest always fits
	}
}

// showCounts never lets a count fall, which a monitor would take for a restart. If a delivery is taken back after it was
// shown, the next one makes up for it.
func (q *store) showCounts() codec.Counts {
	gets, redeliveries := max(q.counts.Gets, q.shown.Gets), max(q.counts.Redeliveries, q.shown.Redeliveries)
	q.shown = q.counts
	q.shown.Gets, q.shown.Redeliveries = gets, redeliveries
	return q.shown
}

// holders returns the clients that hold items, starting with the one that has held an item longest.
func (q *store) holders() []codec.Holder {
	now, bySession := clock(), map[*session]codec.Holder{}
	for h := range q.consumers.holders.all {
		s := h.session
		holder, seen := bySession[s]
		if !seen {
			holder = s.describe()
		}
		holder.Items += h.held.len
		holder.Expired += h.revoked.len
		if h.held.len > 0 {
			holder.Held = max(holder.Held, now-s.holds.slots[h.held.first-1].since)
		}
		bySession[s] = holder
	}
	all := slices.SortedFunc(maps.Values(bySession), func(a, b codec.Holder) int {
		return cmp.Or(cmp.Compare(b.Held, a.Held), cmp.Compare(a.Client, b.Client))
	})
	return all[:min(len(all), codec.MaxHolders)]
}

func (s *session) describe() codec.Holder {
	if s.peer == nil {
		return codec.Holder{Client: s.id, Name: s.name, PID: os.Getpid()}
	}
	info := s.peer.Info()
	holder := codec.Holder{Client: s.id, Name: s.name, PID: info.PID}
	if info.RemoteAddr.IsValid() {
		holder.Addr = info.RemoteAddr.String()
	}
	return holder
}

// setName keeps what a client calls itself.
func (r *request) setName() error {
	name := string(r.args.Bytes())
	if err := codec.CheckClientName(name); err != nil {
		return err
	}
	r.session.name = codec.Printable(name)
	return nil
}
