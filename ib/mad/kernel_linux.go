package mad

import (
	"cmp"
	"os"
	"syscall"

	"github.com/weft/weft/internal/sys"
)

type characterDevice struct{ *os.File }

func openDevice(name string) (deviceFile, error) {
	file, err := os.OpenFile("/dev/infiniband/"+name, os.O_RDWR|syscall.O_NONBLOCK, 0)
	if err != nil {
		return nil, err
	}
	return characterDevice{file}, nil
}

func (d characterDevice) registerAgent(request []byte) error {
	const registerAgent2 = 0xc0281b04
	raw, err := d.SyscallConn()
	if err != nil {
		return err
	}
	var refused error
	err = raw.Control(func(fd uintptr) { refused = sys.Ioctl(int(fd), registerAgent2, request) })
	return cmp.Or(err, refused)
}
