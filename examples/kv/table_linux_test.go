package main

import (
	"fmt"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/weft/weft"
	. "github.com/weft/weft/internal/testenv"
)

func open(t *testing.T) *weft.Domain {
	d := Must(weft.Open(nil))
	t.Cleanup(func() { NoError(t, d.Close()) })
	return d
}

func TestClientsSeeOnlyWholeValues(t *testing.T) {
	ctx := Context(t)
	region, addr, err := expose(open(t), "shm://")
	NoError(t, err)
	table, remote := region.Bytes(), Must(attach(ctx, open(t), addr))
	const keys = 5000 // enough for some to collide
	for i := range keys {
		NoError(t, set(table, fmt.Sprint("key ", i), fmt.Sprint(i*i)))
	}
	for i := range keys {
		Equal(t, "the value", string(Must(lookup(ctx, remote, fmt.Sprint("key ", i)))), fmt.Sprint(i*i))
	}
	_, err = lookup(ctx, remote, "missing")
	ErrorIs(t, err, errNotFound)
	ErrorSays(t, set(table, "long", strings.Repeat("x", slotSize)), "at most")

	values := []string{strings.Repeat("a", 200), strings.Repeat("b", 200)}
	NoError(t, set(table, "busy", values[0]))
	var stop atomic.Bool
	writing := Go(func() (err error) {
		for i := 0; err == nil && !stop.Load(); i++ {
			err = set(table, "busy", values[i%2])
		}
		return err
	})
	for range 100_000 {
		if got := string(Must(lookup(ctx, remote, "busy"))); got != values[0] && got != values[1] {
			t.Errorf("got the torn value %q", got)
			break
		}
	}
	stop.Store(true)
	NoError(t, Await(t, writing))
}
