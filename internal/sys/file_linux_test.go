package sys_test

import (
	"os"
	"path/filepath"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/weft/weft/internal/sys"
	. "github.com/weft/weft/internal/testenv"
)

func openFile(t *testing.T, f *os.File) *sys.File {
	file := Must(sys.OpenFile(f, true, true))
	t.Cleanup(func() {
		file.Close()
		NoError(t, f.Close())
	})
	return file
}

func TestAnotherUserGetsNoFileThatCanStillGrow(t *testing.T) {
	f := Must(os.OpenFile(filepath.Join(t.TempDir(), "file"), os.O_CREATE|os.O_RDWR, 0o444))
	file := openFile(t, f)
	Equal(t, "to this user", file.MayPass(os.Geteuid(), 0), true)
	Equal(t, "to another", file.MayPass(os.Geteuid()+1, 0), false)
	Equal(t, "to an unknown user", file.MayPass(-1, 0), false)
	Must(f.WriteString("the mode does not stop this"))
	Equal(t, "to this user, once it has grown", file.MayPass(os.Geteuid(), 0), false)
}

func TestAnotherUserGetsOnlyAFullySealedMemfd(t *testing.T) {
	const all = unix.F_SEAL_GROW | unix.F_SEAL_SHRINK | unix.F_SEAL_WRITE
	for _, missing := range []int{0, unix.F_SEAL_GROW, unix.F_SEAL_SHRINK, unix.F_SEAL_WRITE} {
		f := os.NewFile(uintptr(Must(unix.MemfdCreate("file", unix.MFD_CLOEXEC|unix.MFD_ALLOW_SEALING))), "memfd")
		Must(unix.FcntlInt(f.Fd(), unix.F_ADD_SEALS, all&^missing))
		Equal(t, "whether it may be passed", openFile(t, f).MayPass(os.Geteuid()+1, 0), missing == 0)
	}
}
