// Command kv is a key-value table that clients read with Get alone.
//
//	go run ./examples/kv serve shm://kv     # then type lines of: key value
//	go run ./examples/kv get shm://kv key
package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"strings"
	"time"

	"github.com/weft/weft"
)

const tableSlots = 1 << 16

func main() {
	log.SetFlags(0)
	d, err := weft.Open(nil)
	if err != nil {
		log.Fatal(err)
	}
	switch args := os.Args[1:]; {
	case len(args) == 2 && args[0] == "serve":
		err = serve(d, args[1])
	case len(args) == 3 && args[0] == "get":
		err = get(d, args[1], args[2])
	default:
		err = errors.New("usage: kv serve ADDRESS, or kv get ADDRESS KEY")
	}
	if err := errors.Join(err, d.Close()); err != nil {
		log.Fatal(err)
	}
}

// serve fills the table from standard input, until that ends.
func serve(d *weft.Domain, addr string) error {
	table, addr, err := expose(d, addr)
	if err != nil {
		return err
	}
	log.Println("listening on", addr)
	lines := bufio.NewScanner(os.Stdin)
	for lines.Scan() {
		key, value, _ := strings.Cut(lines.Text(), " ")
		if err := set(table.Bytes(), key, value); err != nil {
			log.Println(err)
		}
	}
	return lines.Err()
}

// expose makes the table, and sends its key to each peer that comes.
func expose(d *weft.Domain, addr string) (table *weft.Region, listening string, err error) {
	if table, err = d.Alloc(tableSlots*slotSize, weft.RemoteRead); err != nil {
		return nil, "", err
	}
	sent := weft.Notify{Counter: d.NewCounter()}
	e, err := d.NewEndpoint(&weft.EndpointConfig{
		Caps:   weft.CapMessages | weft.CapSend | weft.CapRMA | weft.CapRemoteRead,
		Accept: func(p *weft.Peer) error { return p.PostSend(0, table.Key(), sent) },
	})
	if err != nil {
		return nil, "", err
	}
	l, err := e.Listen(addr)
	if err != nil {
		return nil, "", err
	}
	return table, l.Addr().String(), nil
}

func get(d *weft.Domain, addr, key string) error {
	ctx, cancel := context.WithTimeout(context.Background(), 10*time.Second)
	defer cancel()
	table, err := attach(ctx, d, addr)
	if err != nil {
		return err
	}
	value, err := lookup(ctx, table, key)
	if err == nil {
		_, err = fmt.Printf("%q\n", value)
	}
	return err
}

func attach(ctx context.Context, d *weft.Domain, addr string) (*weft.Remote, error) {
	e, err := d.NewEndpoint(nil)
	if err != nil {
		return nil, err
	}
	server, err := e.Dial(ctx, addr)
	if err != nil {
		return nil, err
	}
	key := make([]byte, weft.MaxKeySize)
	m, err := e.Recv(ctx, weft.AnyFrom(server), key)
	if err != nil {
		return nil, err
	}
	return server.Attach(ctx, key[:m.Len])
}
