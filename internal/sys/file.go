package sys

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"sync/atomic"
)

// A File is a regular file that is read and written at offsets, and only within its present size. Its methods may be called
// from any goroutine. Close waits for none of them: the last to return closes the descriptor.
type File struct {
	Readable, Writable bool

	handle
	users   atomic.Int64
	regrown atomic.Bool
}

var (
	// ErrUncached is the error of ReadCached for bytes that it might have to wait for.
	ErrUncached = errors.New("the bytes are not in memory")

	errFileCut     = errors.New("the file has been cut short")
	errFileRegrown = errors.New("the file was cut short during a write, which has left a hole in it")
)

func newFile(h handle, readable, writable bool) *File {
	f := &File{Readable: readable, Writable: writable, handle: h}
	f.users.Store(1)
	return f
}

// checkRegular returns the error for a file that is a directory, a pipe, a socket or a device.
func checkRegular(f *os.File) (fs.FileInfo, error) {
	info, err := f.Stat()
	if err == nil && !info.Mode().IsRegular() {
		err = fmt.Errorf("%w: %s is not a regular file", errors.ErrUnsupported, f.Name())
	}
	return info, err
}

// use keeps the descriptor open until Close is called once more.
func (f *File) use() error {
	for n := f.users.Load(); n > 0; n = f.users.Load() {
		if f.users.CompareAndSwap(n, n+1) {
			return nil
		}
	}
	return fs.ErrClosed
}

// Close must be called once. f may be nil.
func (f *File) Close() {
	if f != nil && f.users.Add(-1) == 0 {
		f.close()
	}
}

// Size returns the present size of f, which the caller keeps open.
func (f *File) Size() (int64, error) { return f.size() }

// sizeAtLeast returns the size, and an error if the bytes before end are not all there.
func (f *File) sizeAtLeast(end int64) (int64, error) {
	size, err := f.size()
	switch {
	case err != nil:
	case size < end:
		err = errFileCut
	case f.regrown.Load():
		err = errFileRegrown
	}
	return size, err
}

// Read fills buf from off, or fails.
func (f *File) Read(buf []byte, off int64) error { return f.read(buf, off, handle.readAt) }

// ReadCached is Read that returns ErrUncached rather than wait for a disk or a network.
func (f *File) ReadCached(buf []byte, off int64) error { return f.read(buf, off, handle.readCachedAt) }

func (f *File) read(buf []byte, off int64, readAt fileCall) error {
	if err := f.use(); err != nil {
		return err
	}
	defer f.Close()
	if err := f.transferAll(buf, off, readAt); err != nil || len(buf) == 0 {
		return err
	}
	// A truncation zeroes the rest of its last page, even while a read is copying that page. It sets the size first.
	_, err := f.sizeAtLeast(off + int64(len(buf)))
	return err
}

// Write writes buf at off, or fails. No system call writes only within a file's size, so the size is checked before and after.
func (f *File) Write(buf []byte, off int64) error {
	if err := f.use(); err != nil {
		return err
	}
	defer f.Close()
	if len(buf) == 0 {
		return nil
	}
	end := off + int64(len(buf))
	before, err := f.sizeAtLeast(end)
	if err != nil {
		return err
	}
	if err := f.transferAll(buf, off, handle.writeAt); err != nil {
		return err
	}
	after, err := f.sizeAtLeast(end)
	if err == nil && after == end && before > end {
		f.regrown.Store(true) // or the hole would be read as data
		return errFileRegrown
	}
	return err
}

// A fileCall is one positioned read or write. It returns 0 at the end of the file.
type fileCall func(h handle, buf []byte, off int64) (int, error)

func (f *File) transferAll(buf []byte, off int64, step fileCall) error {
	for len(buf) > 0 {
		n, err := step(f.handle, buf, off)
		if n == 0 && err == nil || errors.Is(err, io.EOF) {
			return errFileCut
		} else if err != nil {
			return err
		}
		buf, off = buf[n:], off+int64(n)
	}
	return nil
}
