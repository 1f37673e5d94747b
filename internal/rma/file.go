package rma

import (
	"context"
	"errors"
	"fmt"
	"os"
	"syscall"

	"github.com/weft/weft/internal/errs"
	"github.com/weft/weft/internal/sys"
	"github.com/weft/weft/internal/wire"
)

// A file region is read and written by system calls, and is neither pinned nor kept mapped: a mapping would show zeros behind the
// end of a file that has shrunk. A peer on this host may get a descriptor to read by itself. It then needs to see when the region
// is closed, so such a region also has a mapping of no bytes, for its closed word. A link passes one descriptor at a time, so the
// peer attaches twice: for that mapping, and then for the file.

// An extent is where in a file a region lies.
type extent struct {
	file *sys.File // nil for a region of memory
	base int64
}

// check returns why the file cannot give these rights.
func (e extent) check(a Access) error {
	switch {
	case e.file == nil:
	case a&Read != 0 && !e.file.Readable:
		return errs.Deniedf("RemoteRead needs a file that is open for reading")
	case a&Write != 0 && !e.file.Writable:
		return errs.Deniedf("RemoteWrite needs a file that is open for writing, and not for appending")
	}
	return nil
}

// RegisterFile makes r a region of size bytes of f, from off.
func (t *Table[P]) RegisterFile(r *Region[P], f *os.File, off, size int64, a Access) (err error) {
	file, err := sys.OpenFile(f, a&Read != 0, a&Write != 0)
	if err != nil {
		return err
	}
	r.extent, r.size, r.memfd = extent{file, off}, size, -1
	defer func() {
		if err != nil {
			r.free(r.mapping, file)
		}
	}()
	switch whole, err := file.Size(); {
	case err != nil:
		return err
	case !within(uint64(off), uint64(size), uint64(whole)) || size > maxSize:
		return fmt.Errorf("%w: %d bytes at offset %d of a file of %d", errs.ErrOutOfRange, size, off, whole)
	case size == whole && a == Read && file.Readable:
		r.prepareForPeers()
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.enter(r, a)
}

// prepareForPeers makes what a peer needs to read the file by itself. If it cannot, as at a limit, frames do the work.
func (r *Region[P]) prepareForPeers() {
	contents := r.file.ForPeers()
	if contents == nil {
		return
	}
	shared, fd, err := sys.NewShared(fileSize(0), false)
	if err != nil {
		contents.Close()
		return
	}
	r.mapping, r.memfd = newMapping(shared, 0), fd
	r.mapping.contents = contents
}

// SetUser tells l the user of the peer's process, as the kernel has named it, or -1. It precedes the start of the connection.
func (l *Link[P]) SetUser(uid int) { l.uid = uid }

// passable returns the descriptor of r that the peer wants and may have, or -1, and the bits that announce it.
func (l *Link[P]) passable(r *Region[P], wants uint64) (fd int, bits uint64) {
	switch {
	case l.ring == nil || !l.mappable(r):
	case r.file == nil && wants == wire.WantsFile:
		return r.memfd, wire.WithFile
	case r.file == nil || !l.conn.Has(wire.FileRegions) || !r.mapping.contents.MayPass(l.uid, r.size):
	case wants == wire.WantsFile:
		return r.memfd, wire.WithFile | wire.OfFile
	case wants == wire.WantsContents:
		return r.mapping.contents.Descriptor(), wire.WithFile | wire.OfFile
	}
	return -1, 0
}

// brokenFault returns the answer to a request that has failed because the memory of r faulted, or its file gave an error.
func (l *Link[P]) brokenFault(r *Region[P]) wire.Fault {
	if r.file != nil && l.conn.Has(wire.FileRegions) {
		return badFile
	}
	return badMemory
}

// doOnFile is Do for a file that this end reads by itself. It holds no lock, so it may wait for the disk.
func (r *Remote[P]) doOnFile(ctx context.Context, w *Work, m *mapping) error {
	if !m.serves(w) {
		return r.await(ctx, w, 0)
	}
	for at := 0; at < len(w.Old); at += uncachedStep {
		if err := ctx.Err(); err != nil {
			return err
		}
		buf := w.Old[at:][:min(len(w.Old)-at, uncachedStep)]
		if err := readInto(buf, func() error { return m.contents.Read(buf, w.Off+int64(at)) }); !r.intact(m) {
			return r.closedErr()
		} else if err != nil {
			return err
		}
	}
	r.link.unlocked.Add(gets, uint64(len(w.Old)))
	return nil
}

// readPart reads the next n bytes of a Get from a file, with the lock held.
func (o *op[P]) readPart(m *mapping, n int) error {
	buf := o.Old[o.done:][:n]
	err := readInto(buf, func() error { return o.reader.read(o.remote.link, m.contents, buf, o.Off+int64(o.done)) })
	if err == nil && m.closed.Load() != 0 { // the owner may have put the file to another use
		return errs.ErrNoRegion
	}
	return err
}

// readInto runs read, which fills the program's buffer from a peer's file, and gives its failure the error that frames would.
func readInto(buf []byte, read func() error) error {
	if err := sys.CheckOpen(buf); err != nil {
		return err
	}
	switch err := read(); {
	case err == nil:
		return sys.CheckOpen(buf)
	case errors.Is(err, sys.ErrUncached):
		return err
	case errors.Is(err, syscall.EFAULT):
		return errs.ErrBadMemory
	default:
		return fmt.Errorf("%w: %w", errOwnersFile, err)
	}
}

// A fileReader reads from files with the connection's lock held, and so without waiting for a disk. What is not in memory
// is read by a goroutine, to a buffer of its own, so a cancel or a Close need not wait for that either.
type fileReader[P any] struct{ started *diskRead[P] }

// waiting reports whether the goroutine is still reading. The connection gets a turn when it has finished.
func (r *fileReader[P]) waiting() bool { return r.started != nil && !r.started.done }

// read fills buf from off, or returns sys.ErrUncached. The same call is then repeated once r is not waiting, unless r is reset.
func (r *fileReader[P]) read(l *Link[P], file *sys.File, buf []byte, off int64) error {
	d := r.started
	if d == nil {
		err := file.ReadCached(buf, off)
		if errors.Is(err, sys.ErrUncached) {
			r.started = l.startDiskRead(file, off, len(buf))
		}
		return err
	}
	err := d.err
	if err == nil {
		err = sys.CopyTo(buf, d.buf)
	}
	r.started, d.link, d.file = nil, nil, nil
	l.ep.diskReads.Put(d)
	return err
}

func (r *fileReader[P]) reset() { r.started = nil }

// A diskRead belongs to its goroutine until done is set. The connection's lock guards done.
type diskRead[P any] struct {
	link *Link[P]
	file *sys.File
	off  int64
	buf  []byte
	err  error
	done bool

	start func() // run, bound once, since each go statement would allocate for that
}

func (l *Link[P]) startDiskRead(file *sys.File, off int64, n int) *diskRead[P] {
	d, _ := l.ep.diskReads.Get().(*diskRead[P])
	if d == nil {
		d = new(diskRead[P])
		d.start = d.run
	}
	if cap(d.buf) < n {
		d.buf = make([]byte, n)
	}
	d.link, d.file, d.off, d.buf, d.done = l, file, off, d.buf[:n], false
	go d.start()
	return d
}

func (d *diskRead[P]) run() {
	l, err := d.link, d.file.Read(d.buf, d.off)
	l.conn.Lock()
	defer l.conn.Unlock()
	d.err, d.done = err, true
	if l.link != nil {
		l.transmitLater()
	}
}
