package main

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net"
	"testing"

	"github.com/weft/weft"
	. "github.com/weft/weft/internal/testenv"
)

func start(t *testing.T, handle func([]byte) []byte) (d *weft.Domain, server *weft.Endpoint, addr string) {
	d = Must(weft.Open(nil))
	server = Must(d.NewEndpoint(nil))
	served := Go(func() error { return serve(server, handle) })
	t.Cleanup(func() {
		_ = d.Close() // a handler may still be sending
		ErrorIs(t, Await(t, served), net.ErrClosed)
	})
	return d, server, Must(server.Listen("shm://")).Addr().String()
}

func TestFiftyClientsEachGetTheirOwnReplies(t *testing.T) {
	d, _, addr := start(t, bytes.Clone)
	ctx := Context(t)
	var calls []<-chan error
	for range 50 {
		c := Must(dial(ctx, d, addr))
		for _, size := range []int{0, 100, maxMessage} {
			request := Pattern(uint64(len(calls)), size)
			calls = append(calls, Go(func() error {
				reply, err := c.call(ctx, request)
				if err == nil && !bytes.Equal(reply, request) {
					err = errors.New("the reply is another call's")
				}
				return err
			}))
		}
	}
	for _, call := range calls {
		NoError(t, Await(t, call))
	}
}

func TestALateReplyIsDropped(t *testing.T) {
	ctx, giveUp := context.WithCancel(Context(t))
	late := make(chan struct{})
	d, server, addr := start(t, func([]byte) []byte {
		giveUp()
		<-late
		return make([]byte, maxMessage)
	})
	c := Must(dial(Context(t), d, addr))
	_, err := c.call(ctx, nil)
	ErrorIs(t, err, context.Canceled)
	close(late)
	Eventually(t, "the server's send has ended", func() bool { return server.Stats().MessagesSent == 1 })
	Equal(t, "the messages that wait", c.server.Stats().Unmatched, 0)

	NoError(t, server.Close())
	Await(t, c.ended)
	ErrorIs(t, c.err, io.EOF)
}
