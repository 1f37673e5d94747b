package local

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"os"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// maxLine is the longest line, with its newline, that is sure to be written whole. A longer one goes out in pieces.
	maxLine = 1 << 20
	// readSize is the initial buffer of each pipe. It grows only for longer lines.
	readSize = 16 << 10
)

// An output copies lines from the ranks' pipes to standard output and standard error.
type output struct {
	stdout, stderr *sink
	errors         chan error // holds a failure to write until it is received
	pipes          []*os.File // the read ends
	copying        sync.WaitGroup
}

func newOutput(stdout, stderr *os.File) *output {
	o := &output{stdout: newSink(stdout), stderr: newSink(stderr), errors: make(chan error, 1)}
	if sameFile(stdout, stderr) {
		o.stderr.lineState = o.stdout.lineState
	}
	return o
}

func sameFile(a, b *os.File) bool {
	infoA, errA := a.Stat()
	infoB, errB := b.Stat()
	return errA == nil && errB == nil && os.SameFile(infoA, infoB)
}

// newPipe returns the write end of a pipe whose lines go to a sink.
func (o *output) newPipe(to *sink, label string) (*os.File, error) {
	r, w, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	o.pipes = append(o.pipes, r)
	o.copying.Go(func() {
		defer func() { _ = r.Close() }()
		o.copyLines(to, &source{label}, &pipeReader{pipe: r})
	})
	return w, nil
}

// copyLines goes on reading after a write has failed, so that a rank can print while it handles SIGTERM.
func (o *output) copyLines(to *sink, from *source, r io.Reader) {
	lines := bufio.NewScanner(r)
	lines.Buffer(make([]byte, readSize), maxLine)
	lines.Split(splitAfterLastLine)
	for lines.Scan() {
		if err := to.write(from, lines.Bytes()); err != nil {
			select {
			case o.errors <- err:
			default:
			}
		}
	}
}

// splitAfterLastLine makes one token of all complete lines, so that they take one write.
func splitAfterLastLine(data []byte, atEOF bool) (advance int, token []byte, err error) {
	end := bytes.LastIndexByte(data, '\n') + 1
	if end == 0 && (atEOF || len(data) >= maxLine) {
		end = len(data)
	}
	if end == 0 {
		return 0, nil, nil
	}
	return end, data[:end], nil
}

// drain delivers what the pipes hold now. It does not wait for EOF, since a process outside the job may have a write end.
func (o *output) drain() error {
	for _, pipe := range o.pipes {
		_ = pipe.SetReadDeadline(time.Now()) // it fails if the pipe has reached EOF and is closed
	}
	o.copying.Wait()
	select {
	case err := <-o.errors:
		return err
	default:
		return nil
	}
}

// report writes a line of the launcher's own.
func (o *output) report(message string) {
	_ = o.stderr.write(&source{"weft: "}, []byte(message+"\n"))
}

// A pipeReader reads a pipe until its deadline, and then the bytes that the pipe holds at that time.
type pipeReader struct {
	pipe *os.File
	rest io.Reader // nil before the deadline
}

func (r *pipeReader) Read(p []byte) (int, error) {
	if r.rest == nil {
		n, err := r.pipe.Read(p)
		if !errors.Is(err, os.ErrDeadlineExceeded) {
			return n, err
		}
		_ = r.pipe.SetReadDeadline(time.Time{})
		unread, _ := unix.IoctlGetUint32(int(r.pipe.Fd()), unix.TIOCINQ) // FIONREAD, which cannot fail on a pipe
		r.rest = io.LimitReader(r.pipe, int64(unread))
	}
	return r.rest.Read(p)
}
