//go:build linux

package main

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync"
)

// A ledger is what the workers have reported. Reports of different workers come in any order.
type ledger struct {
	mu     sync.Mutex
	items  map[itemName]itemFate
	counts map[string]int
}

// An itemName is that of a queue's item, of a letter, or of a call, whose delivery is the run of its handler.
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
	if outcome, ok := strings.CutPrefix(line, "visit "); ok {
		l.count(outcome)
		return nil
	}
	if rest, ok := strings.CutPrefix(line, "ran "); ok {
		return l.enterKind(rest)
	}
	var things, kind string
	var name itemName
	var delivery uint8
	if n, _ := fmt.Sscan(line, &things, &kind, &name.producer, &name.number, &delivery); n < 4 {
		return fmt.Errorf("a worker says %q", line)
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.counts[things+" "+kind]++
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

func (l *ledger) enterKind(line string) error {
	number, name, _ := strings.Cut(line, " ")
	n, err := strconv.Atoi(number)
	l.mu.Lock()
	defer l.mu.Unlock()
	l.counts[name] += n
	return err
}

// missing names an item that was put and has not come.
func (l *ledger) missing() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	for name, f := range l.items {
		if f.put && f.delivered == 0 {
			return corrupt("item %+v is lost", name)
		}
	}
	return nil
}

// balance is for when all have ended.
func (l *ledger) balance() error {
	for _, activity := range activities {
		if l.counts[activity.name+" whole"] == 0 {
			return fmt.Errorf("no visit for %s has got to its end", activity.name)
		}
	}
	for _, k := range kinds {
		if l.counts[k.name] == 0 {
			return fmt.Errorf("%q has never run", k.name)
		}
	}
	return l.missing()
}

func (l *ledger) print() {
	for _, what := range slices.Sorted(maps.Keys(l.counts)) {
		fmt.Printf("%10d %s\n", l.counts[what], what)
	}
}
