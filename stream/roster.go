package stream

import (
	"sync"
	"weak"

	"github.com/weft/weft/internal/list"
)

// A roster has the open connections of a listener, and the totals of all that it ever had. It holds the connections weakly. Its lock is
// taken after a Conn's.
type roster struct {
	mu       sync.Mutex
	entries  list.List[entry]
	open     int
	accepted uint64
	totals   totals // as far as the connections have reported them
}

// An entry is a connection's place in a roster.
type entry struct {
	roster   *roster
	conn     weak.Pointer[Conn]
	link     list.Link[entry]
	reported totals
}

func (r *roster) add(c *Conn) {
	e := &entry{roster: r, conn: weak.Make(c)}
	e.link.Value = e
	c.mu.Lock()
	defer c.mu.Unlock()
	c.owned.listed = e
	r.mu.Lock()
	defer r.mu.Unlock()
	r.entries.Push(&e.link)
	r.open++
	r.accepted++
}

func (r *roster) conns() []*Conn {
	r.mu.Lock()
	defer r.mu.Unlock()
	conns := make([]*Conn, 0, r.open)
	for e := range r.entries.All() {
		if c := e.conn.Value(); c != nil {
			conns = append(conns, c)
		}
	}
	return conns
}

func (r *roster) stats() Stats {
	r.mu.Lock()
	defer r.mu.Unlock()
	s := r.totals.stats()
	s.Open, s.Accepted = r.open, r.accepted
	return s
}

// report adds to the roster what the connection has counted since the last time. Reads and writes so never touch the roster.
func (e *entry) report(now totals) {
	if e == nil {
		return
	}
	r := e.roster
	r.mu.Lock()
	defer r.mu.Unlock()
	r.totals.read += now.read - e.reported.read
	r.totals.written += now.written - e.reported.written
	r.totals.stalls += now.stalls - e.reported.stalls
	e.reported = now
}

// leave is the last report, of a connection that is closed or dropped.
func (e *entry) leave(final totals) {
	if e == nil {
		return
	}
	e.report(final)
	r := e.roster
	r.mu.Lock()
	defer r.mu.Unlock()
	r.entries.Remove(&e.link)
	r.open--
}
