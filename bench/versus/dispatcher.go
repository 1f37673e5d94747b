//go:build linux

package main

import (
	"bufio"
	"context"
	"encoding/binary"
	"fmt"
	"io"
	"net"
	"sync"
	"time"

	"github.com/weft/weft"
	"github.com/weft/weft/internal/perf"
)

// In the dispatcher shape, a goroutine at the client takes each reply and hands it to its caller,
// and the server starts a goroutine for each request.

const (
	maxHandlers = 256
	callTimeout = 10 * time.Second
)

// timeCalls is the one caller.
func (r role) timeCalls(ctx context.Context, call call) (perf.Result, error) {
	ctx, cancel := context.WithTimeout(ctx, 2*r.Time+time.Minute)
	defer cancel()
	request := make([]byte, r.Trial.Size)
	return r.timeRound(func(duration time.Duration) (int, error) {
		return repeat(duration, func() error {
			n, err := call(ctx, request)
			if err == nil && n != len(request) {
				err = fmt.Errorf("an answer of %d bytes to %d", n, len(request))
			}
			return err
		})
	})
}

// A callTable hands each reply to the call that waits for its tag.
type callTable[Reply any] struct {
	mu      sync.Mutex
	lastTag uint64
	waiting map[uint64]chan Reply

	ended chan struct{}
	err   error // set before ended is closed
}

// dispatch starts the goroutine that takes replies from next until that fails.
func dispatch[Reply any](next func() (tag uint64, _ Reply, _ error)) *callTable[Reply] {
	t := &callTable[Reply]{waiting: map[uint64]chan Reply{}, ended: make(chan struct{})}
	go func() {
		defer close(t.ended)
		for t.err == nil {
			tag, reply, err := next()
			if err == nil {
				err = t.deliver(tag, reply)
			}
			t.err = err
		}
	}()
	return t
}

func (t *callTable[Reply]) deliver(tag uint64, reply Reply) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	caller, ok := t.waiting[tag]
	if !ok {
		return fmt.Errorf("no call waits for tag %d", tag)
	}
	delete(t.waiting, tag)
	caller <- reply
	return nil
}

// call sends a request with a new tag, and waits for the reply.
func (t *callTable[Reply]) call(ctx context.Context, send func(tag uint64) error) (none Reply, _ error) {
	replies := make(chan Reply, 1)
	t.mu.Lock()
	t.lastTag++
	tag := t.lastTag
	t.waiting[tag] = replies
	t.mu.Unlock()
	if err := send(tag); err != nil {
		return none, err
	}
	select {
	case reply := <-replies:
		return reply, nil
	case <-ctx.Done():
		return none, ctx.Err()
	case <-t.ended:
		return none, t.err
	}
}

func dispatchClaims(n node, server *weft.Peer) call {
	table := dispatch(func() (uint64, weft.Claim, error) {
		reply, err := n.Claim(context.Background(), weft.AnyFrom(server))
		return reply.Tag, reply, err
	})
	return func(ctx context.Context, request []byte) (int, error) {
		reply, err := table.call(ctx, func(tag uint64) error { return server.Send(ctx, tag, request) })
		if err != nil {
			return 0, err
		}
		return reply.Len, reply.Recv(ctx, make([]byte, reply.Len))
	}
}

func serveClaims(ctx context.Context, n node) error {
	busy := make(chan struct{}, maxHandlers)
	for {
		busy <- struct{}{}
		request, err := n.Claim(ctx, weft.Any())
		if err != nil {
			return err
		}
		go func() {
			if err := answerClaim(request); err != nil {
				_ = request.From.Close() // so that the client fails
			}
			<-busy
		}()
	}
}

func answerClaim(request weft.Claim) error {
	ctx, cancel := context.WithTimeout(context.Background(), callTimeout)
	defer cancel()
	body := make([]byte, request.Len)
	if err := request.Recv(ctx, body); err != nil {
		return err
	}
	return request.From.Send(ctx, request.Tag, body)
}

// frameHeader is 8 bytes of tag and 4 of length.
const frameHeader = 12

// A frameConn carries tagged messages on a socket, with one system call to write each and at most one to read a small one.
type frameConn struct {
	conn   net.Conn
	input  *bufio.Reader
	header [frameHeader]byte

	mu     sync.Mutex
	output []byte
}

func newFrameConn(conn net.Conn) *frameConn {
	return &frameConn{conn: conn, input: bufio.NewReaderSize(conn, 64<<10)}
}

func (c *frameConn) read() (tag uint64, body []byte, err error) {
	if _, err := io.ReadFull(c.input, c.header[:]); err != nil {
		return 0, nil, err
	}
	body = make([]byte, binary.LittleEndian.Uint32(c.header[8:]))
	_, err = io.ReadFull(c.input, body)
	return binary.LittleEndian.Uint64(c.header[:]), body, err
}

func (c *frameConn) write(tag uint64, body []byte) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.output = binary.LittleEndian.AppendUint64(c.output[:0], tag)
	c.output = binary.LittleEndian.AppendUint32(c.output, uint32(len(body)))
	c.output = append(c.output, body...)
	_, err := c.conn.Write(c.output)
	return err
}

func dispatchFrames(conn net.Conn) call {
	frames := newFrameConn(conn)
	table := dispatch(frames.read)
	return func(ctx context.Context, request []byte) (int, error) {
		reply, err := table.call(ctx, func(tag uint64) error { return frames.write(tag, request) })
		return len(reply), err
	}
}

func serveFrames(conn net.Conn) {
	frames, busy := newFrameConn(conn), make(chan struct{}, maxHandlers)
	for {
		busy <- struct{}{}
		tag, body, err := frames.read()
		if err != nil {
			return
		}
		go func() {
			if conn.SetWriteDeadline(time.Now().Add(callTimeout)) != nil || frames.write(tag, body) != nil {
				_ = conn.Close() // so that the client fails
			}
			<-busy
		}()
	}
}
