package local

import (
	"bytes"
	"io"
	"sync"
)

// A source is one stream of one rank. Its address identifies it.
type source struct{ label string }

// A sink writes the lines of many sources to one file, and never puts bytes of two sources on the same line.
type sink struct {
	w io.Writer
	*lineState
}

// A lineState is shared by the sinks that write to the same file.
type lineState struct {
	mu         sync.Mutex // held during a write, which the kernel keeps whole only up to PIPE_BUF
	unfinished *source    // the source of the last write, if that did not end with a newline
	buf        []byte
}

func newSink(w io.Writer) *sink { return &sink{w, new(lineState)} }

// write writes text, which is not empty. An unfinished line gets its newline only when another source follows it, so the
// output of a single source is unchanged apart from labels.
func (s *sink) write(from *source, text []byte) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.buf = s.buf[:0]
	if s.unfinished != nil && s.unfinished != from {
		s.buf = append(s.buf, '\n')
	}
	continues := s.unfinished == from
	for line := range bytes.Lines(text) {
		if !continues {
			s.buf = append(s.buf, from.label...)
		}
		s.buf, continues = append(s.buf, line...), false
	}
	s.unfinished = nil
	if text[len(text)-1] != '\n' {
		s.unfinished = from
	}
	_, err := s.w.Write(s.buf)
	return err
}
