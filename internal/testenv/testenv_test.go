package testenv

import (
	"context"
	"testing"
	"testing/synctest"
	"time"
)

var allocated *int

func TestAllocationsCountsARareOne(t *testing.T) {
	calls := 0
	Equal(t, "allocations", Allocations(200, func() {
		if calls++; calls%200 == 0 {
			allocated = new(int)
		}
	}) > 0, true)
}

func TestBrieflyStartsWhenTheCallBlocks(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx := Briefly(t)
		time.Sleep(time.Second)
		NoError(t, ctx.Err())
		start := time.Now()
		<-ctx.Done()
		ErrorIs(t, ctx.Err(), context.DeadlineExceeded)
		Equal(t, "the wait", time.Since(start), 30*time.Millisecond)
	})
}
