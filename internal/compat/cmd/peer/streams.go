package main

import (
	"context"
	"fmt"
	"io"
	"sync"

	"github.com/weft/weft/stream"
)

// streamSize is several times a stream's buffer.
const streamSize = 4<<20 + 3

func runStreams(ctx context.Context, e *end) {
	connect := streamConnector(ctx, e)
	for _, first := range []bool{e.dials(), !e.dials()} {
		for _, exchange := range []func(*stream.Conn, bool){writeInTurn, writeAtOnce} {
			c := must(connect())
			e.checkTransport(c.Info())
			exchange(c, first)
			check(c.Shutdown(ctx))
		}
	}
}

// streamConnector returns the function that gives this end its next connection.
func streamConnector(ctx context.Context, e *end) func() (*stream.Conn, error) {
	config := &stream.Config{Config: e.config}
	if e.dials() {
		return func() (*stream.Conn, error) { return stream.Dial(ctx, e.dialAddr, config) }
	}
	listener := must(stream.Listen(e.listenAddr, config))
	fmt.Println(listener.Addr())
	return listener.AcceptConn
}

// writeInTurn has the second end write only after it has read io.EOF, so on a connection that is half closed.
func writeInTurn(c *stream.Conn, first bool) {
	if first {
		writeStream(c, first)
		readStream(c, !first)
	} else {
		readStream(c, !first)
		writeStream(c, first)
	}
}

// writeAtOnce has both ends write while they read.
func writeAtOnce(c *stream.Conn, first bool) {
	var wg sync.WaitGroup
	wg.Go(func() { writeStream(c, first) })
	readStream(c, !first)
	wg.Wait()
}

// streamData returns what the first or the second end writes.
func streamData(first bool) []byte {
	if first {
		return pattern(1, streamSize)
	}
	return pattern(2, streamSize)
}

// writeStream writes an end's data in pieces of every size, and closes the connection for writing.
func writeStream(c *stream.Conn, first bool) {
	data := streamData(first)
	for i := 0; len(data) > 0; i++ {
		size := min(sizes[i%len(sizes)], len(data))
		equal("the bytes written", must(c.Write(data[:size])), size)
		data = data[size:]
	}
	check(c.CloseWrite())
}

func readStream(c *stream.Conn, first bool) {
	sameBytes("the stream", must(io.ReadAll(c)), streamData(first))
}
