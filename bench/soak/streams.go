//go:build linux

package main

import (
	"bytes"
	"errors"
	"io"
	"os"
	"time"

	"github.com/weft/weft/stream"
)

func serveStreams(l *stream.Listener) {
	for {
		c := must(l.AcceptConn())
		go func() {
			if _, err := io.Copy(c, c); err != nil {
				_ = c.Abort()
			}
			_ = c.Close()
		}()
	}
}

func (v *visit) echoStream() error {
	c, err := stream.Dial(v.ctx, v.host.Stream[v.way], nil)
	if err != nil {
		return err
	}
	defer v.mayCut(c)()
	data, writer, written := make([]byte, v.size(4*longest)), v.split(), make(chan error, 1)
	v.fill(data)
	go func() { written <- writeAll(writer, c, data) }()
	if err = readAll(v.dice, c, data); err != nil {
		_ = c.Abort()
	}
	return errors.Join(err, <-written)
}

// deadline is as impatient, for a stream.
func (d dice) deadline() (t time.Time) {
	if d.oneIn(8) {
		t = time.Now().Add(d.soon())
	}
	return t
}

func writeAll(d dice, c *stream.Conn, data []byte) error {
	for len(data) > 0 {
		if err := c.SetWriteDeadline(d.deadline()); err != nil {
			return err
		}
		n, err := c.Write(data[:d.size(len(data))])
		if data = data[n:]; err != nil && !errors.Is(err, os.ErrDeadlineExceeded) {
			return err
		}
	}
	return errors.Join(c.SetWriteDeadline(time.Time{}), c.CloseWrite())
}

func readAll(d dice, c *stream.Conn, want []byte) error {
	for buf := make([]byte, len(want)+1); ; {
		if err := c.SetReadDeadline(d.deadline()); err != nil {
			return err
		}
		n, err := c.Read(buf[:1+d.size(len(buf)-1)])
		if !bytes.HasPrefix(want, buf[:n]) {
			return corrupt("a stream differs, %d bytes before its end", len(want))
		}
		switch want = want[n:]; {
		case errors.Is(err, io.EOF) && len(want) == 0:
			return nil
		case errors.Is(err, io.EOF):
			return corrupt("a stream has ended cleanly, %d bytes early", len(want))
		case err != nil && !errors.Is(err, os.ErrDeadlineExceeded):
			return err
		}
	}
}
