package sys_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/weft/weft/internal/sys"
	. "github.com/weft/weft/internal/testenv"
)

func TestAnotherUserGetsOnlyAFileThatNobodyMayWrite(t *testing.T) {
	f := Must(os.Create(filepath.Join(t.TempDir(), "file")))
	defer func() { NoError(t, f.Close()) }()
	file := Must(sys.OpenFile(f, true, false))
	defer file.Close()
	self, other := os.Geteuid(), os.Geteuid()+1
	Equal(t, "to this user", file.MayPass(self, 0), true)
	Equal(t, "to another", file.MayPass(other, 0), false)
	NoError(t, f.Chmod(0o400))
	Equal(t, "to another, once it is read-only", file.MayPass(other, 0), true)
	Equal(t, "to an unknown user", file.MayPass(-1, 0), false)
	if self == 0 {
		NoError(t, f.Chown(other, -1))
		Equal(t, "to its owner, who can change its mode", file.MayPass(other, 0), false)
	}
}
