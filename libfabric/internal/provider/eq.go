//go:build linux

package provider

import (
	"slices"
	"sync"
	"time"

	"github.com/weft/weft/libfabric/internal/fi"
)

// An EQ is a fid_eq. The provider has no events of its own, so it holds only those that the program writes.
type EQ struct {
	writable, blocking bool

	mu         sync.Mutex
	events     []event
	written    chan struct{} // closed by the next write
	descriptor descriptor
}

type event struct {
	kind uint32
	data []byte
}

// OpenEQ is fi_eq_open. Unless blocking is set, its wait object is FI_WAIT_NONE.
func OpenEQ(writable, blocking bool) *EQ {
	return &EQ{writable: writable, blocking: blocking, written: make(chan struct{})}
}

// Close is fi_close.
func (q *EQ) Close() error { return q.descriptor.close() }

// Write is fi_eq_write.
func (q *EQ) Write(kind uint32, data []byte) error {
	if !q.writable {
		return fi.EINVAL
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	q.events = append(q.events, event{kind, slices.Clone(data)})
	q.descriptor.raise()
	close(q.written)
	q.written = make(chan struct{})
	return nil
}

// Read is fi_eq_read. If peek is set, the event stays.
func (q *EQ) Read(buf []byte, peek bool) (kind uint32, n int, err error) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if len(q.events) == 0 {
		return 0, 0, fi.EAGAIN
	}
	e := q.events[0]
	if len(e.data) > len(buf) {
		return 0, 0, fi.ETOOSMALL
	}
	if !peek {
		q.events = q.events[1:]
	}
	if len(q.events) == 0 {
		q.descriptor.lower()
	}
	return e.kind, copy(buf, e.data), nil
}

// Wait is fi_eq_sread. A negative timeout is none.
func (q *EQ) Wait(buf []byte, peek bool, timeout time.Duration) (kind uint32, n int, err error) {
	if !q.blocking {
		return 0, 0, fi.ENOSYS
	}
	ctx, cancel := within(timeout)
	defer cancel()
	for {
		q.mu.Lock()
		written := q.written
		q.mu.Unlock()
		if kind, n, err = q.Read(buf, peek); Errno(err) != fi.EAGAIN || ctx.Err() != nil {
			return kind, n, err
		}
		select {
		case <-written:
		case <-ctx.Done():
		}
	}
}

// Blocking reports whether it has a wait object.
func (q *EQ) Blocking() bool { return q.blocking }

// Descriptor is fi_control's FI_GETWAIT.
func (q *EQ) Descriptor() (int, error) {
	if !q.blocking {
		return 0, fi.ENOSYS
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	fd, err := q.descriptor.open()
	if len(q.events) > 0 {
		q.descriptor.raise()
	}
	return fd, err
}

// TryWait is fi_trywait.
func (q *EQ) TryWait() error {
	q.mu.Lock()
	defer q.mu.Unlock()
	switch {
	case !q.blocking:
		return fi.EINVAL
	case len(q.events) > 0:
		return fi.EAGAIN
	}
	return nil
}
