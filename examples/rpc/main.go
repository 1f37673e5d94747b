// Command rpc makes calls over tagged messages: many at a time on one connection, each with a timeout of its own.
//
//	go run ./examples/rpc serve shm://rpc
//	go run ./examples/rpc call shm://rpc hello
package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"time"

	"github.com/weft/weft"
)

const (
	maxMessage = 1 << 20
	timeout    = 10 * time.Second
)

func main() {
	log.SetFlags(0)
	d, err := weft.Open(nil)
	if err != nil {
		log.Fatal(err)
	}
	switch args := os.Args[1:]; {
	case len(args) == 2 && args[0] == "serve":
		err = listenAndServe(d, args[1])
	case len(args) == 3 && args[0] == "call":
		err = callOnce(d, args[1], args[2])
	default:
		err = errors.New("usage: rpc serve ADDRESS, or rpc call ADDRESS TEXT")
	}
	if err := errors.Join(err, d.Close()); err != nil {
		log.Fatal(err)
	}
}

func listenAndServe(d *weft.Domain, addr string) error {
	e, err := d.NewEndpoint(&weft.EndpointConfig{MaxMessage: maxMessage})
	if err != nil {
		return err
	}
	l, err := e.Listen(addr)
	if err != nil {
		return err
	}
	log.Println("listening on", l.Addr())
	return serve(e, bytes.ToUpper)
}

func callOnce(d *weft.Domain, addr, text string) error {
	ctx, cancel := context.WithTimeout(context.Background(), timeout)
	defer cancel()
	c, err := dial(ctx, d, addr)
	if err != nil {
		return err
	}
	reply, err := c.call(ctx, []byte(text))
	if err == nil {
		fmt.Printf("%s\n", reply)
	}
	return err
}
