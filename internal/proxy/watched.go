package proxy

import (
	"errors"
	"fmt"
	"io"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/weft/weft/internal/sys"
)

// A watched is an ordinary socket. The kernel tells of a reset only once, and if a write gets it, reading just ends.
type watched struct {
	duplex
	writing chan struct{} // holds a token during a write
	reset   atomic.Pointer[error]
}

// writePatience is how long a write that has been told of a reset may take to return, where the system does not say that
// there was one.
const writePatience = 100 * time.Millisecond

func (w *watched) Write(p []byte) (int, error) {
	w.writing <- struct{}{}
	defer func() { <-w.writing }()
	n, err := w.duplex.Write(p)
	if errors.Is(err, syscall.ECONNRESET) {
		reset := fmt.Errorf("%v: %w", w.RemoteAddr(), syscall.ECONNRESET)
		w.reset.Store(&reset)
	}
	return n, err
}

func (w *watched) Read(p []byte) (int, error) {
	n, err := w.duplex.Read(p)
	if errors.Is(err, io.EOF) {
		patience := time.After(writePatience)
		if socket, ok := w.duplex.(syscall.Conn); ok && sys.Disconnected(socket) {
			patience = nil // no write can be waiting for room
		}
		select {
		case w.writing <- struct{}{}:
			<-w.writing
		case <-patience:
		}
		if reset := w.reset.Load(); reset != nil {
			err = *reset
		}
	}
	return n, err
}
