package manager

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"maps"
	"time"

	"github.com/weft/weft/ib/mad"
)

// A request is a Get or a Set of an attribute of a station.
type request struct {
	to        *station
	method    mad.Method
	attribute attribute
	modifier  uint32
	data      block
	reply     []byte // which gets the start of the reply, if that is good
	maxTries  uint8  // 0 for as many as the client makes
}

func get(to *station, a attribute, modifier uint32, reply []byte) request {
	return request{to: to, method: mad.Get, attribute: a, modifier: modifier, reply: reply}
}

func set(to *station, a attribute, modifier uint32, data block, reply []byte) request {
	return request{to: to, method: mad.Set, attribute: a, modifier: modifier, data: data, reply: reply}
}

func (r *request) Kind() (mad.Class, uint16) { return mad.SubnetManagement, uint16(r.attribute) }
func (r *request) Encode(data []byte)        { copy(data, r.data[:]) }
func (r *request) Decode(data []byte)        { copy(r.reply, data[:blockSize]) }

// A failure is a request that has come to nothing.
type failure struct {
	request
	err error
}

func (f failure) against() *station { return f.to }

func (f failure) Error() string {
	verb := map[mad.Method]string{mad.Get: "reading", mad.Set: "writing"}[f.method]
	return fmt.Sprintf("%v: %s %v %d: %v", f.to, verb, f.attribute, f.modifier, f.err)
}

// A pass is one visit to the fabric. What goes wrong with a station is noted, and the rest carries on.
type pass struct {
	*Manager
	ctx     context.Context
	started time.Time
	dry     bool // each Set is counted, and not sent

	err        error   // the end of ctx or of the port, after which nothing more is asked
	setbacks   []error // which call for another sweep
	objections []objection
	linksLost  int
	silent     map[*station]bool
	written    map[attribute]int
}

func (m *Manager) newPass(ctx context.Context) *pass {
	return &pass{Manager: m, ctx: ctx, started: time.Now(), silent: map[*station]bool{}, written: map[attribute]int{}}
}

func (p *pass) note(err error) { p.setbacks = append(p.setbacks, err) }

// do makes requests, and notes those that fail.
func (p *pass) do(requests iter.Seq[request]) []failure {
	failures := p.try(requests)
	for _, f := range failures {
		p.note(f)
	}
	return failures
}

// probe makes requests that may well go unanswered, each at most so often, and holds that against no station.
func (p *pass) probe(tries uint8, requests iter.Seq[request]) []failure {
	silent := p.silent
	p.silent = maps.Clone(silent)
	defer func() { p.silent = silent }()
	return p.try(forEach(requests, func(r request) (request, bool) {
		r.maxTries = tries
		return r, true
	}))
}

// requestsAtOnce bounds their memory, and the time spent on a station that has fallen silent.
const requestsAtOnce = 1024

// try makes requests, except to stations that have been silent in this pass, and returns those that fail.
func (p *pass) try(requests iter.Seq[request]) (failures []failure) {
	var batch []request
	var calls []mad.Call
	flush := func() {
		for i := range batch {
			r := &batch[i]
			calls = append(calls, mad.Call{To: mad.ByRoute(r.to.route), Method: r.method, Attribute: r, Modifier: r.modifier, MaxTries: r.maxTries})
		}
		p.self.stir(len(calls))
		p.err = p.client.Do(p.ctx, calls)
		for i, call := range calls {
			if call.Err != nil && p.err == nil {
				failures = append(failures, failure{batch[i], call.Err})
				p.silent[batch[i].to] = p.silent[batch[i].to] || errors.Is(call.Err, mad.ErrNoReply)
			}
		}
		batch, calls = batch[:0], calls[:0]
	}
	for r := range requests {
		if p.err != nil {
			break
		} else if p.silent[r.to] {
			continue
		}
		if r.method == mad.Set {
			if p.written[r.attribute]++; p.dry {
				continue
			}
			p.meters.writes.WithLabelValues(r.attribute.String()).Inc()
		}
		if batch = append(batch, r); len(batch) == requestsAtOnce {
			flush()
		}
	}
	if len(batch) > 0 {
		flush()
	}
	return failures
}

// forEach yields the request that f gives for each item, if it gives one.
func forEach[T any](items iter.Seq[T], f func(T) (request, bool)) iter.Seq[request] {
	return func(yield func(request) bool) {
		for item := range items {
			if r, ok := f(item); ok && !yield(r) {
				return
			}
		}
	}
}

// forBlocks is forEach for the blocks of a table of each station. It takes one of each in turn, as portsOf does.
func forBlocks(stations []*station, blocks int, f func(index, block int) (request, bool)) iter.Seq[request] {
	return func(yield func(request) bool) {
		for b := range blocks {
			for i := range stations {
				if r, ok := f(i, b); ok && !yield(r) {
					return
				}
			}
		}
	}
}

// blockOf returns the part of a table that has this number, or nil past its end.
func blockOf(table []byte, number int) []byte {
	if start := number * blockSize; start < len(table) {
		return table[start:min(start+blockSize, len(table))]
	}
	return nil
}

func blocksFor(bytes int) int { return (bytes + blockSize - 1) / blockSize }
