package sys

import (
	"errors"
	"fmt"
	"os"
	"strconv"
	"unsafe"

	"golang.org/x/sys/unix"
)

type handle struct {
	fd      int
	storage storage
}

// storage is what a file system keeps its files on.
type storage uint8

const (
	elsewhere storage = iota // or unknown: a server or another process may have to answer any call
	onDisk
	inImage // on a disk, in a format that cannot be written
	inMemory
)

const zfsMagic = 0x2fc12fc1

func storageOf(fd int) storage {
	var fs unix.Statfs_t
	if unix.Fstatfs(fd, &fs) != nil {
		return elsewhere
	}
	switch uint32(fs.Type) {
	case unix.TMPFS_MAGIC, unix.RAMFS_MAGIC:
		return inMemory
	case unix.EXT4_SUPER_MAGIC, unix.XFS_SUPER_MAGIC, unix.BTRFS_SUPER_MAGIC, unix.F2FS_SUPER_MAGIC, unix.BCACHEFS_SUPER_MAGIC,
		unix.OVERLAYFS_SUPER_MAGIC, zfsMagic:
		return onDisk
	case unix.SQUASHFS_MAGIC, unix.EROFS_SUPER_MAGIC_V1:
		return inImage
	}
	return elsewhere
}

// OpenFile returns a File for f that outlives it, and can do what f was opened for, whatever the caller needs. A file in
// append mode is not Writable.
func OpenFile(f *os.File, _, _ bool) (file *File, err error) {
	if _, err := checkRegular(f); err != nil {
		return nil, err
	}
	err = WithFD(f, func(fd int) error {
		file, err = ownFile(fd)
		return err
	})
	return file, err
}

// ownFile opens the file of fd again, so that the two share no flags or locks. If that is refused, it duplicates fd.
func ownFile(fd int) (*File, error) {
	flags, err := unix.FcntlInt(uintptr(fd), unix.F_GETFL, 0)
	if err != nil {
		return nil, os.NewSyscallError("fcntl", err)
	}
	mode := flags & unix.O_ACCMODE
	if flags&unix.O_PATH != 0 || mode == unix.O_ACCMODE {
		return nil, fmt.Errorf("%w: the file is open for neither reading nor writing", errors.ErrUnsupported)
	}
	own, err := reopen(fd, flags&(unix.O_ACCMODE|unix.O_SYNC|unix.O_DSYNC|unix.O_NOATIME))
	if err != nil && flags&unix.O_DIRECT != 0 {
		return nil, fmt.Errorf("the file has O_DIRECT, and cannot be opened again without it: %w", err)
	} else if err != nil {
		own, err = unix.FcntlInt(uintptr(fd), unix.F_DUPFD_CLOEXEC, 0)
		if own, err = OutsideReserve("dup", own, err); err != nil {
			return nil, err
		}
	}
	return newFile(handle{own, storageOf(own)}, mode != unix.O_WRONLY, mode != unix.O_RDONLY && flags&unix.O_APPEND == 0), nil
}

func reopen(fd, flags int) (int, error) {
	own, err := unix.Open("/proc/self/fd/"+strconv.Itoa(fd), flags|unix.O_CLOEXEC|unix.O_LARGEFILE, 0)
	return OutsideReserve("open", own, err)
}

// ForPeers opens f again, for reading only. It returns nil if it cannot, or if AdoptFile would refuse the result.
func (f *File) ForPeers() *File {
	if f.storage == elsewhere {
		return nil
	}
	fd, err := reopen(f.fd, unix.O_RDONLY)
	if err != nil {
		return nil
	}
	return newFile(handle{fd, f.storage}, true, false)
}

// Descriptor returns the descriptor of f, which the caller keeps open.
func (f *File) Descriptor() int { return f.fd }

// MayPass reports whether a process of this user may have the descriptor of f, which the caller keeps open, for a region of its
// first size bytes. The holder of a descriptor can read whatever is appended, and open the file again with the rights that its
// mode gives. This user and root can take any descriptor of this process anyway. Other users get only a file that is frozen.
func (f *File) MayPass(uid int, size int64) bool {
	if uid < 0 || uid != os.Geteuid() && uid != 0 && !f.frozen() {
		return false
	}
	now, err := f.size() // last, or the file could grow before it is frozen
	return err == nil && now == size
}

// frozen reports whether the kernel refuses, for good, to resize the file or write to it. A mode or the immutable attribute
// is not enough: either can be changed back, and neither is sure to stop a writer that has the file open.
func (h handle) frozen() bool {
	const resizing, writing = unix.F_SEAL_GROW | unix.F_SEAL_SHRINK, unix.F_SEAL_WRITE | unix.F_SEAL_FUTURE_WRITE
	switch h.storage {
	case inMemory:
		seals, err := unix.FcntlInt(uintptr(h.fd), unix.F_GET_SEALS, 0)
		return err == nil && seals&resizing == resizing && seals&writing != 0
	case inImage:
		return true
	}
	return false
}

// AdoptFile returns a File that owns fd, which may come from anyone, if that is a regular file on a local file system and
// leaves the program its reserve. Otherwise it returns nil. Finding out can block.
func AdoptFile(fd int) *File {
	var st unix.Stat_t
	flags, err := unix.FcntlInt(uintptr(fd), unix.F_GETFL, 0)
	if err != nil || flags&(unix.O_ACCMODE|unix.O_PATH|unix.O_DIRECT) != unix.O_RDONLY || CheckDescriptor(fd) != nil {
		return nil
	}
	h := handle{fd, storageOf(fd)}
	if h.storage == elsewhere || unix.Fstat(fd, &st) != nil || st.Mode&unix.S_IFMT != unix.S_IFREG {
		return nil
	}
	return newFile(h, true, false)
}

func (h handle) close() { CloseFD(h.fd) }

func (h handle) size() (int64, error) {
	var st unix.Stat_t
	_, err := uninterrupted("fstat", func() (int, error) { return 0, unix.Fstat(h.fd, &st) })
	return st.Size, err
}

func (h handle) readAt(buf []byte, off int64) (int, error) {
	return uninterrupted("pread", func() (int, error) { return unix.Pread(h.fd, buf, off) })
}

func (h handle) writeAt(buf []byte, off int64) (int, error) {
	return uninterrupted("pwrite", func() (int, error) { return unix.Pwrite(h.fd, buf, off) })
}

// writeLastByte is writeAt for one byte, through a mapping, which cannot extend the file. It falls back to writeAt if the file
// cannot be mapped, or if a page fault could wait for a server: unlike a system call, that would hold up the garbage collector.
func (h handle) writeLastByte(buf []byte, off int64) (int, error) {
	flags, err := unix.FcntlInt(uintptr(h.fd), unix.F_GETFL, 0)
	if err != nil || h.storage == elsewhere {
		return h.writeAt(buf, off)
	}
	at := off % int64(os.Getpagesize())
	start, err := unix.MmapPtr(h.fd, off-at, nil, uintptr(at+1), unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
	if err != nil {
		return h.writeAt(buf, off)
	}
	mem := unsafe.Slice((*byte)(start), at+1)
	defer func() { _ = unix.MunmapPtr(start, uintptr(len(mem))) }() // it is mapped
	_ = unix.Madvise(mem, unix.MADV_POPULATE_WRITE)                 // waits for the disk in a system call, since Linux 5.14
	if Guard(func() { mem[at] = buf[0] }) != nil {
		return 0, errLastByte
	}
	if flags&unix.O_DSYNC != 0 { // O_SYNC includes it
		return 1, os.NewSyscallError("msync", unix.Msync(mem, unix.MS_SYNC))
	}
	return 1, nil
}

var errLastByte = errors.New("the file has been cut short, or its last byte cannot be written")

// readCachedAt leaves every failure to readAt, since not all kernels and file systems have RWF_NOWAIT.
func (h handle) readCachedAt(buf []byte, off int64) (int, error) {
	switch h.storage {
	case inMemory:
		return h.readAt(buf, off)
	case onDisk, inImage:
		if n, _ := unix.Preadv2(h.fd, [][]byte{buf}, off, unix.RWF_NOWAIT); n > 0 {
			return n, nil
		}
	}
	return 0, ErrUncached
}

func uninterrupted(name string, call func() (int, error)) (int, error) {
	for {
		if n, err := call(); !errors.Is(err, unix.EINTR) {
			return n, os.NewSyscallError(name, err)
		}
	}
}
