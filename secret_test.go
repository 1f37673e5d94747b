package weft_test

import (
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/weft/weft"
	. "github.com/weft/weft/internal/testenv"
)

func TestASecretFileLosesOnlyWhatEditorsAdd(t *testing.T) {
	path := filepath.Join(t.TempDir(), "secret")
	_, err := weft.ReadSecretFile(path)
	ErrorIs(t, err, fs.ErrNotExist)
	read := func(content string) ([]byte, error) {
		NoError(t, os.WriteFile(path, []byte(content), 0o600))
		return weft.ReadSecretFile(path)
	}
	for content, want := range map[string]string{
		"abc": "abc", "abc\n": "abc", "\ufeffabc\r\n\r\n": "abc", "\n a\nb\t\n": "\n a\nb\t", "\xff\xfe\x00": "\xff\xfe\x00",
	} {
		Equal(t, "the secret", string(Must(read(content))), want)
	}
	for _, content := range []string{"", "\n", "\ufeff\r\n", " \t\n"} {
		_, err := read(content)
		ErrorSays(t, err, "is empty")
	}
	_, err = read(strings.Repeat("x", 1<<20+1))
	ErrorSays(t, err, "more than")
}
