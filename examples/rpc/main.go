// Command rpc is a block store on package rpc. A block's name is the header of a call, and its bytes are the body.
//
//	go run ./examples/rpc serve shm://blocks
//	go run ./examples/rpc put shm://blocks motd </etc/motd
//	go run ./examples/rpc get shm://blocks motd
//	go run ./examples/rpc list shm://blocks mo
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"os"
	"os/signal"
	"time"

	"github.com/weft/weft"
	"github.com/weft/weft/rpc"
)

const timeout = 10 * time.Second

var errUsage = errors.New("usage: rpc serve ADDRESS, or rpc put|get|list ADDRESS NAME")

func main() {
	log.SetFlags(0)
	d, err := weft.Open(nil)
	if err != nil {
		log.Fatal(err)
	}
	switch args := os.Args[1:]; {
	case len(args) == 2 && args[0] == "serve":
		err = serve(d, args[1])
	case len(args) == 3:
		err = call(d, args[0], args[1], args[2], os.Stdin, os.Stdout)
	default:
		err = errUsage
	}
	if err := errors.Join(err, d.Close()); err != nil {
		log.Fatal(err)
	}
}

// serve serves until an interrupt, and then lets the calls in progress finish.
func serve(d *weft.Domain, addr string) error {
	interrupted, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	s, l, err := listen(d, addr)
	if err != nil {
		return err
	}
	log.Println("listening on", l.Addr())
	<-interrupted.Done()
	ctx, cancel := context.WithTimeout(context.Background(), timeout)
	defer cancel()
	return s.Shutdown(ctx)
}

func call(d *weft.Domain, verb, addr, name string, in io.Reader, out io.Writer) error {
	ctx, cancel := context.WithTimeout(context.Background(), timeout)
	defer cancel()
	c, err := rpc.NewClient(d, addr, nil)
	if err != nil {
		return err
	}
	switch verb {
	case "put":
		block, err := io.ReadAll(in)
		if err != nil {
			return err
		}
		return c.Call(ctx, "put", rpc.Message{Header: []byte(name), Body: block}, nil)
	case "get":
		return c.CallFunc(ctx, "get", rpc.Message{Header: []byte(name)}, func(reply rpc.Message) error {
			_, err := out.Write(reply.Body)
			return err
		})
	case "list":
		names, err := list.Call(ctx, c, name)
		if err == nil {
			_, err = fmt.Fprintf(out, "%q\n", names)
		}
		return err
	}
	return errUsage
}
