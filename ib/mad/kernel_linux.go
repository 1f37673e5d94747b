package mad

import (
	"cmp"
	"os"

	"github.com/weft/weft/internal/sys"
)

func registerAgent(device *os.File, request []byte) error {
	const registerAgent2 = 0xc0281b04
	raw, err := device.SyscallConn()
	if err != nil {
		return err
	}
	var refused error
	err = raw.Control(func(fd uintptr) { refused = sys.Ioctl(int(fd), registerAgent2, request) })
	return cmp.Or(err, refused)
}
