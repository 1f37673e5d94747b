package rpc

import (
	"context"
	"errors"
	"sync"
	"testing"
	"time"

	"github.com/weft/weft/internal/testenv"
)

func newCallContext(r *Request, timeout time.Duration) *callContext {
	return &callContext{request: r, deadline: now() + timeout}
}

func TestACallContextExpiresWithOrWithoutItsChannel(t *testing.T) {
	polled, waited := newCallContext(new(Request), time.Millisecond), newCallContext(new(Request), time.Millisecond)
	testenv.Await(t, waited.Done())
	testenv.Eventually(t, "the context ends", func() bool { return polled.Err() != nil })
	for _, c := range []*callContext{polled, waited} {
		c.end(cancelled)
		deadline, _ := c.Deadline()
		testenv.Equal(t, "the error", c.Err(), context.DeadlineExceeded)
		testenv.Equal(t, "the cause", context.Cause(c), context.DeadlineExceeded)
		testenv.Equal(t, "the channel is closed", isClosed(c.Done()), true)
		testenv.Equal(t, "the deadline has passed", time.Until(deadline) <= 0, true)
	}
}

func TestTheTimerOfAnEarlierCallDoesNotEndALaterOne(t *testing.T) {
	r := new(Request)
	first := newCallContext(r, time.Hour)
	first.Done()
	first.end(cancelled)
	second := newCallContext(r, time.Hour)
	second.Done()
	r.expiry.fire()
	testenv.NoError(t, second.Err())
	second.end(cancelled)
	third := newCallContext(r, time.Millisecond)
	done := third.Done()
	first.end(cancelled)
	testenv.Await(t, done)
	testenv.Equal(t, "the error of the first", first.Err(), context.Canceled)
}

func TestACallContextForgetsTheChildrenThatHaveEnded(t *testing.T) {
	c, ran := &callContext{}, make(chan string, 3)
	_, cancel := context.WithCancel(c)
	cancel()
	stop := context.AfterFunc(c, func() { ran <- "stopped" })
	testenv.Equal(t, "the function is stopped", stop(), true)
	testenv.Equal(t, "the children", len(c.children), 0)
	c.AfterFunc(func() { ran <- "early" })
	c.end(cancelled)
	testenv.Equal(t, "the function that ran", testenv.Await(t, ran), "early")
	testenv.Equal(t, "a function is stopped after the end", c.AfterFunc(func() { ran <- "late" })(), false)
	testenv.Equal(t, "the function that ran", testenv.Await(t, ran), "late")
}

func TestACallContextEndsOnceWhateverRacesWithThat(t *testing.T) {
	r := new(Request)
	for round := range 1000 {
		c := newCallContext(r, time.Duration(round%50)*time.Microsecond)
		var errs [3]error
		var all sync.WaitGroup
		steps := []func(){
			func() { c.end(cancelled) },
			func() {
				<-c.Done()
				errs[0] = c.Err()
			},
			func() {
				child, cancel := context.WithCancel(c)
				defer cancel()
				<-child.Done()
				errs[1] = child.Err()
			},
			func() {
				if errs[2] = c.Err(); errs[2] != nil && !isClosed(c.Done()) {
					t.Error("the context has an error, and its channel is open")
				}
			},
		}
		for i := range steps {
			all.Go(steps[(i+round)%len(steps)])
		}
		all.Wait()
		if final := c.Err(); !errors.Is(errs[0], final) || !errors.Is(errs[1], final) || errs[2] != nil && !errors.Is(errs[2], final) {
			t.Fatalf("the context has had the errors %v, and now has %v", errs, final)
		}
	}
}
