package sys

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"slices"
	"sync"
	"sync/atomic"
)

// A File is a regular file that is read and written at offsets, and only within its present size. Its methods may be called
// from any goroutine. Close waits for none of them: the last to return closes the descriptor.
type File struct {
	Readable, Writable bool

	handle
	users atomic.Int64

	mu      sync.Mutex
	writes  []int64 // for each write in progress, the size that the file had before it
	regrown bool    // a write may have extended the file after a truncation, and so left a hole
}

var (
	// ErrUncached is the error of ReadCached for bytes that it might have to wait for.
	ErrUncached = errors.New("the bytes are not in memory")

	errFileCut     = errors.New("the file has been cut short")
	errFileRegrown = errors.New("the file was cut short during a write, which may have left a hole in it")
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

// sizeAtLeast returns the size, and an error if the bytes before end are not all there, or may have a hole among them.
func (f *File) sizeAtLeast(end int64) (int64, error) {
	f.mu.Lock()
	regrown := f.regrown
	for _, before := range f.writes { // if the file has shrunk since, that write may have left a hole and not noticed yet
		end = max(end, before)
	}
	f.mu.Unlock()
	size, err := f.size() // last, or a file that grows would seem to have shrunk
	switch {
	case err != nil:
	case regrown:
		err = errFileRegrown
	case size < end:
		err = errFileCut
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

// Write writes buf at off, or fails.
//
// No system call writes only within a file's size. If a truncation comes just before a write, the write extends the file again,
// and the hole would be read as data. The file then ends within the write, which shows what has happened, unless it ended there
// before. So the last byte of the file is written separately, in a way that cannot extend it.
func (f *File) Write(buf []byte, off int64) error {
	if err := f.use(); err != nil {
		return err
	}
	defer f.Close()
	if len(buf) == 0 {
		return nil
	}
	end := off + int64(len(buf))
	size, err := f.sizeAtLeast(end)
	if err != nil {
		return err
	}
	n := len(buf)
	if end == size {
		n--
	}
	err = f.writeInside(buf[:n], off, size)
	if err == nil && end == size {
		err = f.transferAll(buf[n:], end-1, handle.writeLastByte)
	}
	if err == nil {
		_, err = f.sizeAtLeast(end)
	}
	return err
}

// writeInside writes bytes that end before the last one of a file of this size, and notes if that may have left a hole.
func (f *File) writeInside(buf []byte, off, size int64) error {
	f.mu.Lock()
	f.writes = append(f.writes, size)
	f.mu.Unlock()

	err := f.transferAll(buf, off, handle.writeAt)
	after, sizeErr := f.size()

	f.mu.Lock()
	defer f.mu.Unlock()
	i := slices.Index(f.writes, size)
	f.writes = slices.Delete(f.writes, i, i+1)
	if sizeErr == nil && off < after && after <= off+int64(len(buf)) {
		f.regrown = true
	}
	return cmp.Or(err, sizeErr)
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
