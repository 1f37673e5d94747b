package proxy

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/weft/weft/internal/sys"
)

// A watched is an ordinary socket. The kernel tells of a reset or a timeout only once, and if a write gets it, reading just ends.
type watched struct {
	duplex
	writing chan struct{} // holds a token during a write
	reset   atomic.Pointer[error]
	silent  atomic.Bool // reading has ended
}

// writePatience is how long a write that has been told of a reset may take to return, where the system does not say that
// there was one.
const writePatience = 100 * time.Millisecond

func (w *watched) Write(p []byte) (int, error) {
	w.writing <- struct{}{}
	defer func() { <-w.writing }()
	n, err := w.duplex.Write(p)
	// EPIPE comes after a FIN, or after a read has had the error.
	if errno, ok := errors.AsType[syscall.Errno](err); ok && errno != syscall.EPIPE {
		reset := fmt.Errorf("%v: %w", w.RemoteAddr(), errno)
		w.reset.Store(&reset)
	}
	return n, err
}

func (w *watched) Read(p []byte) (int, error) {
	n, err := w.duplex.Read(p)
	if w.silent.Store(err != nil); errors.Is(err, io.EOF) {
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

// deliveryPatience is how long a peer that is still writing has to take what was written to it.
const deliveryPatience = 2 * time.Minute

// awaitDelivery comes before Close, after which the peer's next byte would have the kernel drop what it has not yet sent.
func (w *watched) awaitDelivery(ctx context.Context) error {
	socket, ok := w.duplex.(*net.TCPConn)
	ctx, cancel := context.WithTimeout(ctx, deliveryPatience)
	defer cancel()
	for pause := time.Millisecond; ok && !w.silent.Load() && sys.Undelivered(socket); pause = min(pause*5/4, time.Second/2) {
		select {
		case <-ctx.Done():
			return fmt.Errorf("%v has not taken the last bytes: %w", w.RemoteAddr(), ctx.Err())
		case <-time.After(pause):
		}
	}
	return nil
}
