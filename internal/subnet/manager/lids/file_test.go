package lids

import (
	"bytes"
	"maps"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"unicode"

	. "github.com/weft/weft/internal/testenv"
)

// sample is a file as the first release writes it, which every later one has to read.
const sample = "0x0002c90300a1b2c3 0x001a 0x001a\n\n0xe41d2d0300000001 0x0004 0x0004\n\n"

var sampleBook = Book{0x0002c90300a1b2c3: 0x1a, 0xe41d2d0300000001: 4}

func utf16Of(text string) string { return strings.Join(strings.Split(text, ""), "\x00") + "\x00" }

var spellings = map[string]string{
	"as written":       sample,
	"from Windows":     "\ufeff" + strings.ReplaceAll(sample, "\n", "\r\n"),
	"marked as UTF-16": "\xff\xfe" + utf16Of(sample),
	"upper case":       strings.ToUpper(sample),
	"no final newline": strings.TrimSpace(sample),
	"twice":            sample + sample,
	"typed":            "# rack 1\n  0x2c90300a1b2c3\t26   26 # head node\n0xe41d2d0300000001 0x4 0x4",
	"with an LMC":      strings.Replace(sample, "0x0004\n", "0x0007\n", 1),
}

var damage = map[string]string{
	"0x1 0x0002":                  "want a GUID, a first LID and a last LID",
	"0x1 0x2 0x2 0x2":             "want a GUID",
	"0x1 0x0012 0x001":            "below the first",
	"0x1 0x0012 0x":               `"0x" is no LID`,
	"0x1 010 010":                 `"010" is no LID`,
	"0x1 0 0":                     "0x0000 is not in",
	"0x1 0xbfff 0xc000":           "0xc000 is not in",
	"0x1 0x10001 0x10001":         "0x10001 is not in",
	"1234 0x1 0x1":                `"1234" is no GUID`,
	"0x10000000000000000 0x1 0x1": "is no GUID",
	"\x1b[2J 0x1 0x1":             `"\x1b[2J" is no GUID`,
	"0xe41d2d0300000001 0x5 0x5":  "0x0005 here and 0x0004 on an earlier line",
	utf16Of("0x1 0x1 0x1"):        "UTF-16",
}

func write(t *testing.T, path, text string) string {
	t.Helper()
	NoError(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

func scratch(t *testing.T) string { return filepath.Join(t.TempDir(), "guid2lid") }

func holds(t *testing.T, path string, want Book) {
	t.Helper()
	got, err := Load(path)
	NoError(t, err)
	if got == nil || !maps.Equal(got, want) {
		t.Fatalf("got %#v, want %#v", got, want)
	}
}

func TestLoad(t *testing.T) {
	for name, text := range spellings {
		t.Run(name, func(t *testing.T) { holds(t, write(t, scratch(t), text), sampleBook) })
	}
	holds(t, scratch(t), Book{})
	holds(t, write(t, scratch(t), ""), Book{})
	holds(t, write(t, scratch(t), "0x1 0x5 0x5\n0x2 0x5 0x5\n"), Book{1: 5, 2: 5})
}

func TestLoadDamaged(t *testing.T) {
	path := scratch(t)
	for line, cause := range damage {
		_, err := Load(write(t, path, sample+line))
		ErrorSays(t, err, path+":5: ", cause)
	}
	_, err := Load(write(t, path, sample+strings.Repeat("0", 2<<20)))
	ErrorSays(t, err, path+":5: ", "longer than")
	_, err = Load(filepath.Dir(path))
	ErrorSays(t, err, filepath.Dir(path), "is a directory")
}

func TestSave(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "cache", "weft")
	path := filepath.Join(dir, "guid2lid")
	NoError(t, Book{1: 1}.Save(path))
	write(t, filepath.Join(dir, ".guid2lid.saving-123"), "0x")
	write(t, filepath.Join(dir, "guid2lid.old"), "")

	NoError(t, sampleBook.Save(path))
	Equal(t, "text", string(Must(os.ReadFile(path))), sample)
	entries := Must(os.ReadDir(dir))
	Equal(t, "files", len(entries), 2)
	Equal(t, "the other file", entries[1].Name(), "guid2lid.old")

	ErrorSays(t, sampleBook.Save(dir), dir, "is a directory")
	ErrorSays(t, sampleBook.Save(filepath.Join(path, "below")), "saving LIDs to "+path)
}

func TestSaveThroughLink(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("links and modes are Unix's")
	}
	t.Chdir(t.TempDir())
	const target = "elsewhere/lids"
	NoError(t, os.Symlink(target, "link"))
	NoError(t, Book{1: 1}.Save("link"))
	NoError(t, os.Chmod(target, 0o660))
	NoError(t, sampleBook.Save("link"))
	holds(t, target, sampleBook)
	Equal(t, "link", Must(os.Readlink("link")), target)
	Equal(t, "mode", Must(os.Stat(target)).Mode(), 0o660)

	NoError(t, os.Symlink("loop", "loop"))
	ErrorSays(t, sampleBook.Save("loop"), "symbolic links")
}

func FuzzRead(f *testing.F) {
	for _, text := range spellings {
		f.Add([]byte(text))
	}
	for line := range damage {
		f.Add([]byte(line))
	}
	f.Fuzz(func(t *testing.T, text []byte) {
		book, err := read("file", bytes.NewReader(text))
		if err != nil {
			if s := err.Error(); !strings.HasPrefix(s, "file:") || len(s) > 1000 || strings.ContainsFunc(s, unicode.IsControl) {
				t.Fatalf("the error is %q", s)
			}
			return
		}
		again, err := read("file", bytes.NewReader(book.text()))
		NoError(t, err)
		Equal(t, "the same when saved", maps.Equal(book, again), true)
	})
}
