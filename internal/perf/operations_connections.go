package perf

import (
	"encoding/binary"
	"fmt"
	"io"
	"math/rand/v2"
	"net"

	"github.com/weft/weft"
	"github.com/weft/weft/stream"
)

// This file has the checks that make a connection of their own. In each pair of halves, the client comes first.

// streamWrites mixes short and long writes, and is more than a stream buffers.
var streamWrites = []int{1, 100, 4<<10 + 1, 64 << 10, 8, 1<<20 + 1}

func dialStream(e *end) {
	dialer := stream.Dialer{Config: streamConfig(e.cfg)}
	conn, err := dialer.Dial(e.ctx, beside(e.addr, string(e.wait())))
	e.must("dialling the stream", err)
	closeWith(e.ctx, conn)
	e.writeStream(conn)
	e.seed += maxPatterns
	e.readStream(conn)
	e.close("the stream", conn)
}

func acceptStream(e *end) {
	l, ending, err := listenBeside(e.ctx, e.addr, e.cfg)
	e.must("listening for the stream", err)
	e.signal([]byte(ending)...)
	conn, err := l.Accept()
	e.must("accepting the stream", err)
	closeWith(e.ctx, conn)
	e.readStream(conn)
	e.seed += maxPatterns
	e.writeStream(conn)
	e.close("the stream", conn)
}

func (e *end) writeStream(conn net.Conn) {
	for i, size := range streamWrites {
		_, err := conn.Write(e.pattern(i, size))
		e.must("Write", err)
	}
	e.must("CloseWrite", conn.(*stream.Conn).CloseWrite())
}

func (e *end) readStream(conn net.Conn) {
	for i, size := range streamWrites {
		buf := make([]byte, size)
		_, err := io.ReadFull(conn, buf)
		e.must("Read", err)
		e.sameBytes(fmt.Sprint("write ", i), buf, e.pattern(i, size))
	}
	_, err := conn.Read(make([]byte, 1))
	e.mustFail("a Read at the end", err, io.EOF)
}

// closeSecond closes a connection on which a send is posted. Close must let the send finish.
func closeSecond(e *end) {
	var tag uint64
	_, err := binary.Decode(e.wait(), binary.LittleEndian, &tag)
	e.must("reading the tag", err)
	endpoint, err := e.domain.NewEndpoint(nil) // without the client's name, it gets no session
	e.must("NewEndpoint", err)
	defer e.close("the endpoint", endpoint)
	second, err := endpoint.Dial(e.ctx, e.addr)
	e.must("Dial", err)
	e.must("PostSend", second.PostSend(tag, e.pattern(0, largeSize), e.notify(0)))
	e.close("the second connection", second)
	e.complete("the send", 1)
}

// watchSecond finds the second connection among those of all clients by a random tag.
func watchSecond(e *end) {
	tag := rand.Uint64()
	e.signal(binary.LittleEndian.AppendUint64(nil, tag)...)
	buf := make([]byte, largeSize)
	m, err := e.endpoint.Recv(e.ctx, weft.Match{Tag: tag}, buf)
	e.must("Recv", err)
	defer func() { _ = m.From.Close() }() // after a failure it may still be open
	e.sameBytes("the message", buf[:m.Len], e.pattern(0, largeSize))
	_, err = e.endpoint.Recv(e.ctx, weft.AnyFrom(m.From), buf)
	e.mustFail("a Recv after the close", err, io.EOF)
}
