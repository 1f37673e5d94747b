package shm

import (
	"syscall"

	"github.com/weft/weft/internal/sys"
)

// NewFile returns the descriptor of a new memfd for one link.
func NewFile() (int, error) { return sys.NewMemfd("weft", FileSize) }

// Open makes a link from a memfd and a socket, both of which the other end has too. It keeps neither:
// the caller closes them.
func Open(memfd int, socket syscall.Conn, dialler bool) (*Link, error) {
	mapping, err := sys.MapMemfd(memfd, FileSize)
	if err != nil {
		return nil, err
	}
	bell, err := sys.Dup(socket)
	if err != nil {
		_ = mapping.Unmap()
		return nil, err
	}
	return newLink(mapping.Bytes, mapping.Inode, dialler, &kernel{mapping, bell}), nil
}

// kernel is the real host.
type kernel struct {
	mapping sys.Mapping
	socket  int
}

func (k *kernel) descriptor() int { return k.socket }

func (k *kernel) ring() bool { return sys.SendByte(k.socket) }
func (k *kernel) answer()    { sys.DiscardBytes(k.socket) }

func (k *kernel) sendFile(fd int) bool { return sys.SendFile(k.socket, fd) }
func (k *kernel) answerForFile() int   { return sys.ReceiveFile(k.socket) }

// Where a sandbox refuses this, the pages just stay.
func (k *kernel) freePages(mem []byte) { _ = sys.FreePages(mem) }

func (k *kernel) hangup() {
	if k.socket >= 0 {
		sys.Hangup(k.socket)
		sys.CloseFD(k.socket)
		k.socket = -1
	}
}

func (k *kernel) close() error {
	k.hangup()
	return k.mapping.Unmap()
}
