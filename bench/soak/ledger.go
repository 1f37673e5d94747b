//go:build linux

package main

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
)

// A ledger is what the workers have reported. Reports of different workers come in any order.
type ledger struct {
	mu     sync.Mutex
	items  map[itemName]itemFate
	counts map[string]int
}

type itemName struct{ producer, number uint64 }

type itemFate struct {
	put, refused bool
	// The number of its latest delivery, and of the one that was acknowledged; 0 for none.
	delivered, acked uint8
}

func (l *ledger) count(what string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.counts[what]++
}

func (l *ledger) enter(line string) error {
	kind, rest, _ := strings.Cut(line, " ")
	if kind == "visit" {
		l.count(rest)
		return nil
	}
	var name itemName
	var delivery uint8
	if n, _ := fmt.Sscan(rest, &name.producer, &name.number, &delivery); n < 2 {
		return fmt.Errorf("a worker says %q", line)
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.counts["items "+kind]++
	f := l.items[name]
	repeated := kind == "got" && f.delivered == delivery || kind == "acked" && f.acked != 0
	switch kind {
	case "put":
		f.put = true
	case "refused":
		f.refused = true
	case "got":
		f.delivered = max(f.delivered, delivery)
	case "acked":
		f.acked = delivery
	}
	if l.items[name] = f; repeated || f.acked != 0 && f.delivered > f.acked || f.refused && f.delivered != 0 {
		return corrupt("item %+v is repeated, or has come although its put failed: %+v", name, f)
	}
	return nil
}

// balance is for when the queue has been emptied.
func (l *ledger) balance() error {
	for name, f := range l.items {
		if f.put && f.delivered == 0 {
			return corrupt("item %+v is lost", name)
		}
	}
	for _, activity := range activities {
		if l.counts[activity.name+" whole"] == 0 {
			return fmt.Errorf("no visit for %s has got to its end", activity.name)
		}
	}
	return nil
}

func (l *ledger) print() {
	for _, what := range slices.Sorted(maps.Keys(l.counts)) {
		fmt.Printf("%10d %s\n", l.counts[what], what)
	}
}
