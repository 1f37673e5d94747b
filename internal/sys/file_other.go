//go:build !linux

package sys

import (
	"fmt"
	"os"
)

type handle struct{ file *os.File }

// OpenFile returns a File for f that outlives it, and can do what the caller needs. It opens f again by its name.
func OpenFile(f *os.File, read, write bool) (*File, error) {
	info, err := checkRegular(f)
	if err != nil {
		return nil, err
	}
	mode := os.O_RDONLY
	if write && read {
		mode = os.O_RDWR
	} else if write {
		mode = os.O_WRONLY
	}
	own, err := os.OpenFile(f.Name(), mode, 0)
	if err != nil {
		return nil, err
	}
	if now, err := own.Stat(); err != nil || !os.SameFile(info, now) {
		_ = own.Close() // nothing was written
		return nil, fmt.Errorf("%s now names another file: %w", f.Name(), os.ErrNotExist)
	}
	return newFile(handle{own}, mode != os.O_WRONLY, write), nil
}

// ForPeers returns nil: no descriptor is passed here.
func (*File) ForPeers() *File { return nil }

// Descriptor returns -1, likewise.
func (*File) Descriptor() int { return -1 }

// MayPass reports false, likewise.
func (*File) MayPass(int, int64) bool { return false }

// AdoptFile returns nil, likewise.
func AdoptFile(int) *File { return nil }

func (h handle) close() { _ = h.file.Close() }

func (h handle) size() (int64, error) {
	info, err := h.file.Stat()
	if err != nil {
		return 0, err
	}
	return info.Size(), nil
}

func (h handle) readAt(buf []byte, off int64) (int, error)  { return h.file.ReadAt(buf, off) }
func (h handle) writeAt(buf []byte, off int64) (int, error) { return h.file.WriteAt(buf, off) }

func (h handle) writeLastByte(buf []byte, off int64) (int, error) { return h.writeAt(buf, off) }

func (handle) readCachedAt([]byte, int64) (int, error) { return 0, ErrUncached }
