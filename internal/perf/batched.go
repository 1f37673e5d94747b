package perf

import (
	"bufio"
	"context"
	"encoding/binary"
	"fmt"
	"io"
	"runtime"
)

// The baseline of the callers test multiplexes the calls on one socket, and batches its system calls. A frame is a
// header of a tag and a length, 4 bytes each, and then the payload. A frame with tagEndOfCalls is the last of a round
// in each direction.
const (
	frameHeader  = 8
	socketBuffer = 64 << 10
)

func parseHeader(header []byte) (tag uint64, length int64) {
	return uint64(binary.LittleEndian.Uint32(header)), int64(binary.LittleEndian.Uint32(header[4:]))
}

// A socketCall is the state of one caller, which uses it again for each call.
type socketCall struct {
	tag            uint64
	request, reply []byte
	replied        chan int // gets the length of the reply
}

// A batchedSocket is the client's end. One goroutine writes the requests, and another reads the replies.
type batchedSocket struct {
	calls    []socketCall // indexed by tag
	requests chan *socketCall
}

// startBatchedSocket starts both goroutines, which report an error to fail. The reader ends with the round or when conn
// is closed, and the writer ends with stop.
func startBatchedSocket(conn io.ReadWriter, callers int, fail context.CancelCauseFunc) *batchedSocket {
	s := &batchedSocket{calls: make([]socketCall, tagFirstCaller+callers), requests: make(chan *socketCall, callers)}
	for tag := range s.calls {
		s.calls[tag] = socketCall{tag: uint64(tag), replied: make(chan int, 1)}
	}
	go func() {
		if err := s.writeRequests(bufio.NewWriterSize(conn, socketBuffer)); err != nil {
			fail(err)
		}
	}()
	go func() {
		if err := s.readReplies(bufio.NewReaderSize(conn, socketBuffer)); err != nil {
			fail(err)
		}
	}()
	return s
}

// stop must come after the last call.
func (s *batchedSocket) stop() { close(s.requests) }

func (s *batchedSocket) call(ctx context.Context, tag uint64, request, reply []byte) (int, error) {
	c := &s.calls[tag]
	c.request, c.reply = request, reply
	s.requests <- c // there is room for every caller
	select {
	case n := <-c.replied:
		return n, nil
	case <-ctx.Done():
		return 0, context.Cause(ctx)
	}
}

func (s *batchedSocket) endCalls(ctx context.Context) error {
	_, err := s.call(ctx, tagEndOfCalls, nil, nil)
	return err
}

// writeRequests flushes only when no request is waiting, even after the callers have had a chance to run.
func (s *batchedSocket) writeRequests(w *bufio.Writer) error {
	var header [frameHeader]byte
	for c := range s.requests {
		binary.LittleEndian.PutUint32(header[:], uint32(c.tag))
		binary.LittleEndian.PutUint32(header[4:], uint32(len(c.request)))
		_, _ = w.Write(header[:]) // the next Write returns the same error
		if _, err := w.Write(c.request); err != nil {
			return err
		}
		if len(s.requests) == 0 {
			runtime.Gosched()
		}
		if len(s.requests) == 0 {
			if err := w.Flush(); err != nil {
				return err
			}
		}
	}
	return nil
}

func (s *batchedSocket) readReplies(r *bufio.Reader) error {
	var header [frameHeader]byte
	for {
		if _, err := io.ReadFull(r, header[:]); err != nil {
			return err
		}
		tag, length := parseHeader(header[:])
		if tag >= uint64(len(s.calls)) || length > int64(len(s.calls[tag].reply)) {
			return fmt.Errorf("no call expects a reply of %d bytes with tag %d", length, tag)
		}
		c := &s.calls[tag]
		if _, err := io.ReadFull(r, c.reply[:length]); err != nil {
			return err
		}
		c.replied <- int(length)
		if tag == tagEndOfCalls {
			return nil
		}
	}
}

// echoFrames is the server's end. It returns when it has echoed the last frame of a round.
func echoFrames(conn io.ReadWriter) error {
	w := bufio.NewWriterSize(conn, socketBuffer)
	r := bufio.NewReaderSize(flushingReader{conn, w}, socketBuffer)
	for {
		header, err := r.Peek(frameHeader)
		if err != nil {
			return err
		}
		tag, length := parseHeader(header)
		if err := copyBuffered(w, r, frameHeader+length); err != nil {
			return err
		}
		if tag == tagEndOfCalls {
			return w.Flush()
		}
	}
}

// A flushingReader flushes the replies before each read, which a bufio.Reader makes only when it needs more input.
type flushingReader struct {
	conn    io.Reader
	replies *bufio.Writer
}

func (f flushingReader) Read(p []byte) (int, error) {
	if err := f.replies.Flush(); err != nil {
		return 0, err
	}
	return f.conn.Read(p)
}

// copyBuffered copies n bytes straight from r's buffer to w.
func copyBuffered(w *bufio.Writer, r *bufio.Reader, n int64) error {
	for n > 0 {
		if _, err := r.Peek(1); err != nil {
			return err
		}
		part, _ := r.Peek(int(min(n, int64(r.Buffered())))) // buffered bytes cannot fail
		if _, err := w.Write(part); err != nil {
			return err
		}
		_, _ = r.Discard(len(part))
		n -= int64(len(part))
	}
	return nil
}
