//go:build linux

package main

import (
	"context"
	"errors"
	"io"

	"github.com/weft/weft/rpc"
)

// The methods.
const (
	answerMethod = "answer"
	relayMethod  = "relay" // which calls answerMethod of its caller
	echoMethod   = "echo"  // which is quick enough to run inline
	streamMethod = "stream"
)

func (w *worker) listenForRPC() {
	server := must(rpc.NewServer(w.domain, nil))
	server.Handle(answerMethod, answerCall)
	server.Handle(relayMethod, relayCall)
	server.Handle(echoMethod, echoCall)
	server.Handle(streamMethod, echoMessages)
	for i, way := range ways {
		w.card.RPC[i] = must(server.Listen(way)).Addr().String()
	}
}

func answerCall(ctx context.Context, r *rpc.Request) error {
	name := arrive(r.Header)
	if code := name.failure(); code != 0 {
		return code // with the body unread
	}
	d := newDice(*seed, name.producer, name.number)
	if _, ok := ctx.Deadline(); ok && d.oneIn(4) {
		<-ctx.Done()
		return ctx.Err()
	}
	body, err := d.readBody(ctx, r)
	if err != nil {
		return err
	}
	check(name.verify(requestPlace, rpc.Message{Header: r.Header, Body: body}))
	return d.sendFrom(ctx, r.Caller(), name.message(replyPlace), func(m rpc.Message) error { return r.Reply(ctx, m) })
}

func (d dice) readBody(ctx context.Context, r *rpc.Request) ([]byte, error) {
	if d.oneIn(2) {
		return r.Body(ctx)
	}
	body := make([]byte, r.Len)
	return body, r.ReadBody(ctx, body)
}

// sendFrom now and then moves the body to a Buffer of the connection before it is sent.
func (d dice) sendFrom(ctx context.Context, c *rpc.Client, m rpc.Message, send func(rpc.Message) error) error {
	if !d.oneIn(4) {
		defer clear(m.Body) // which shows if Weft still reads it
		return send(m)
	}
	buffer, err := c.Buffer(ctx, len(m.Body))
	if err != nil {
		return err
	}
	defer buffer.Release()
	copy(buffer.Bytes, m.Body)
	err = send(rpc.Message{Header: m.Header, Body: buffer.Bytes})
	rpcBuffers.ranIf(err == nil)
	return err
}

func relayCall(ctx context.Context, r *rpc.Request) error {
	body, err := r.Body(ctx)
	if err != nil {
		return err
	}
	return r.Caller().CallFunc(ctx, answerMethod, rpc.Message{Header: r.Header, Body: body},
		func(reply rpc.Message) error { return r.Reply(ctx, reply) })
}

func echoCall(ctx context.Context, r *rpc.Request) error {
	body, err := r.Body(ctx)
	if err != nil {
		return err
	}
	return r.Reply(ctx, rpc.Message{Header: r.Header, Body: body})
}

func echoMessages(ctx context.Context, r *rpc.Request) error {
	name := arrive(r.Header)
	body, err := r.Body(ctx)
	if err != nil {
		return err
	}
	check(name.verify(requestPlace, rpc.Message{Header: r.Header, Body: body}))
	s := must(r.Stream())
	for place := uint64(firstStreamPlace); err == nil; place++ {
		err = s.RecvFunc(func(m rpc.Message) error {
			check(name.verify(place, m))
			return s.Send(m)
		})
	}
	if errors.Is(err, io.EOF) {
		return nil
	}
	return err
}
