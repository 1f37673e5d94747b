package main

import (
	"context"
	"log"

	"github.com/weft/weft"
)

const maxHandlers = 256

// serve answers each request with its own tag, until the endpoint is closed. While all handlers are busy, requests
// stay with Weft, whose budget then holds the clients back.
func serve(e *weft.Endpoint, handle func(request []byte) (reply []byte)) error {
	busy := make(chan struct{}, maxHandlers)
	for {
		busy <- struct{}{}
		request, err := e.Claim(context.Background(), weft.Any())
		if err != nil {
			return err
		}
		go func() {
			if err := answer(request, handle); err != nil {
				log.Printf("a call of %v: %v", request.From, err)
			}
			<-busy
		}()
	}
}

// answer has a deadline, since a long message waits for a client that is stopped.
func answer(request weft.Claim, handle func([]byte) []byte) error {
	defer request.Discard()
	ctx, cancel := context.WithTimeout(context.Background(), timeout)
	defer cancel()
	body := make([]byte, request.Len)
	if err := request.Recv(ctx, body); err != nil {
		return err
	}
	return request.From.Send(ctx, request.Tag, handle(body))
}
