//go:build linux

package main

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net"
	"sync"

	"github.com/weft/weft/rpc"
)

// A caller is one of the goroutines that share a client.
type caller struct {
	*visit
	dice
	client *rpc.Client
}

func (v *visit) makeCalls() error {
	client := must(rpc.NewClient(v.domain, v.host.RPC[v.way], nil))
	client.Handle(answerMethod, answerCall)
	defer v.mayCut(client)()
	return v.stepTogether(func(ctx context.Context, d dice) error {
		c := caller{v, d, client}
		switch d.IntN(8) {
		case 0:
			return c.stream(ctx)
		case 1:
			return c.echoBurst(ctx)
		case 2:
			return c.relay(ctx)
		}
		return c.unary(ctx, answerMethod)
	})
}

// stepTogether has up to four goroutines take some steps each, and gives some steps a deadline.
func (v *visit) stepTogether(step func(context.Context, dice) error) error {
	var callers sync.WaitGroup
	failures := make([]error, 1+v.IntN(4))
	for i := range failures {
		d := v.split()
		callers.Go(func() {
			for steps := d.IntN(40); steps > 0 && failures[i] == nil; steps-- {
				var done bool
				done, failures[i] = d.impatiently(v.ctx, func(ctx context.Context) error { return step(ctx, d) })
				expiredCalls.ranIf(!done && failures[i] == nil)
			}
		})
	}
	callers.Wait()
	return errors.Join(failures...)
}

// settle tells the ledger that a call must have run, or that it must not have.
func (n itemName) settle(err error) {
	if err == nil {
		report("handlers put", n.producer, n.number)
	} else if errors.Is(err, rpc.ErrNotDelivered) {
		report("handlers refused", n.producer, n.number)
	}
}

func (c caller) unary(ctx context.Context, method string) error {
	name := c.newCallName()
	verify := func(reply rpc.Message) error { return name.verify(replyPlace, reply) }
	err := c.sendFrom(ctx, c.client, name.message(requestPlace), func(request rpc.Message) error {
		if c.oneIn(2) {
			return c.client.CallFunc(ctx, method, request, verify)
		}
		reply := rpc.Message{Body: make([]byte, c.size(longest))}
		if err := c.client.Call(ctx, method, request, &reply); err != nil {
			return err
		}
		return verify(reply)
	})
	if code := name.failure(); code != 0 && err == nil {
		return corrupt("the call %+v has succeeded, and its handler has failed", name)
	} else if code != 0 && errors.Is(err, code) {
		rpcFailures.ran()
		err = nil
	}
	name.settle(err)
	rpcUnary.ranIf(err == nil)
	return err
}

func (c caller) relay(ctx context.Context) error {
	err := c.unary(ctx, relayMethod)
	rpcCallsBack.ranIf(err == nil)
	if c.cut.Load() && (errors.Is(err, rpc.Canceled) || errors.Is(err, rpc.Unavailable)) {
		return errors.Join(err, net.ErrClosed) // the server may tell of the Close first
	}
	return err
}

func (c caller) echoBurst(ctx context.Context) error {
	var reply rpc.Message
	for limit, left := c.size(longest/64), c.IntN(200); left > 0; left-- {
		body := c.seal(c.Uint64(), 0, envelope+limit)
		if err := c.client.Call(ctx, echoMethod, rpc.Message{Body: body}, &reply); err != nil {
			return err
		}
		if len(reply.Header) > 0 || !bytes.Equal(reply.Body, body) {
			return corrupt("the echo of %d bytes differs", len(body))
		}
		rpcEchoes.ran()
	}
	return nil
}

func (c caller) stream(ctx context.Context) error {
	name, end := c.newCallName(), firstStreamPlace+c.Uint64N(20)
	s, err := c.client.Open(ctx, streamMethod, name.message(requestPlace))
	if err != nil {
		name.settle(err)
		return err
	}
	sender, sent := caller{c.visit, c.split(), c.client}, make(chan error, 1)
	go func() { sent <- sender.sendAll(ctx, s, name, end) }()
	err = receiveAll(name, end, func() (m rpc.Message, err error) {
		err = s.Recv(&m)
		return m, err
	})
	name.settle(err)
	check(s.Close())
	if sendErr := <-sent; err == nil {
		err = sendErr
	}
	rpcStreams.ranIf(err == nil)
	return err
}

func (c caller) sendAll(ctx context.Context, s *rpc.Stream, name itemName, end uint64) error {
	for place := uint64(firstStreamPlace); place < end; place++ {
		if err := c.sendFrom(ctx, c.client, name.message(place), s.Send); err != nil {
			return err
		}
	}
	return s.CloseSend()
}

// receiveAll checks the messages of a stream before the place end, and that no more follow.
func receiveAll(name itemName, end uint64, receive func() (rpc.Message, error)) error {
	for place := uint64(firstStreamPlace); ; place++ {
		m, err := receive()
		switch {
		case errors.Is(err, io.EOF) && place == end:
			return nil
		case errors.Is(err, io.EOF):
			return corrupt("the stream %+v has ended cleanly at message %d, and not at %d", name, place, end)
		case err == nil:
			err = name.verify(place, m)
		}
		if err != nil {
			return err
		}
	}
}
