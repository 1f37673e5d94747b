package sys

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"

	"github.com/weft/weft/internal/errs"
)

// sizeSeals fix a file's size for good, so that no access to its mapping can raise SIGBUS.
const sizeSeals = unix.F_SEAL_SHRINK | unix.F_SEAL_GROW | unix.F_SEAL_SEAL

// NewMemfd returns the descriptor of an anonymous file of size bytes that can never change its size.
func NewMemfd(name string, size int) (int, error) {
	fd, err := sizedMemfd(name, size)
	if err != nil {
		return -1, err
	}
	if err := seal(fd, sizeSeals); err != nil {
		CloseFD(fd)
		return -1, err
	}
	return fd, nil
}

func sizedMemfd(name string, size int) (int, error) {
	fd, err := unix.MemfdCreate(name, unix.MFD_CLOEXEC|unix.MFD_ALLOW_SEALING)
	if err != nil {
		return -1, NameLimit(os.NewSyscallError("memfd_create", err))
	}
	if err := unix.Ftruncate(fd, int64(size)); err != nil {
		CloseFD(fd)
		return -1, os.NewSyscallError("size memfd", err)
	}
	return fd, nil
}

func seal(fd, seals int) error {
	_, err := unix.FcntlInt(uintptr(fd), unix.F_ADD_SEALS, seals)
	return os.NewSyscallError("seal memfd", err)
}

// A Mapping is a memfd mapped for reading and writing. It needs no open descriptor.
type Mapping struct {
	Bytes []byte
	Inode uint64 // the same in every mapping of the file
}

// MapMemfd maps the file behind fd, which may come from anyone. Unless it is what NewMemfd makes for
// this size, the error is an ErrProtocol.
func MapMemfd(fd, size int) (Mapping, error) {
	inode, err := checkMemfd(fd, size)
	if err != nil {
		return Mapping{}, err
	}
	mem, err := mapFile(fd, size, true, required)
	switch {
	case errors.Is(err, os.ErrPermission):
		return Mapping{}, errs.Protocolf("the shared memory is not writable")
	case err != nil:
		return Mapping{}, err
	}
	// One touched byte must not cost a huge page. A kernel without them refuses the advice.
	_ = unix.Madvise(mem, unix.MADV_NOHUGEPAGE)
	return Mapping{Bytes: mem, Inode: inode}, nil
}

// checkMemfd asks for the seals first: that touches no file system, which might be the peer's and hang,
// and once they are there the size cannot change.
func checkMemfd(fd, size int) (inode uint64, err error) {
	seals, err := unix.FcntlInt(uintptr(fd), unix.F_GET_SEALS, 0)
	if err != nil || seals&sizeSeals != sizeSeals {
		return 0, errs.Protocolf("the shared memory is not a memfd sealed against resizing")
	}
	// A hugetlb memfd can be sealed, yet faults when the pool of huge pages is empty.
	var fs unix.Statfs_t
	if err := unix.Fstatfs(fd, &fs); err != nil || fs.Type != unix.TMPFS_MAGIC {
		return 0, errs.Protocolf("the shared memory is not on tmpfs")
	}
	var st unix.Stat_t
	if err := unix.Fstat(fd, &st); err != nil || st.Size != int64(size) {
		return 0, errs.Protocolf("the shared memory has %d bytes, not %d", st.Size, size)
	}
	return st.Ino, nil
}

// Unmap ends the mapping. Any later access to it faults.
func (m Mapping) Unmap() error { return unmap(m.Bytes) }

// FreePages gives the pages of mem, a page-aligned part of a Mapping, back to the system. They read as
// zeros afterwards. MADV_DONTNEED would only hide them from this process.
func FreePages(mem []byte) error {
	return os.NewSyscallError("madvise", unix.Madvise(mem, unix.MADV_REMOVE))
}
