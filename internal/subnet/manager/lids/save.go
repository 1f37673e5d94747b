package lids

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"slices"

	"github.com/weft/weft/internal/atomicfile"
)

// Save replaces the file with b, so that a crash leaves either the old or the new. It creates the directory, follows symbolic
// links, and keeps the file's mode. If two save to one path at once, one may fail, but the file is whole.
func (b Book) Save(path string) error {
	if err := ReplaceFile(path, b.text()); err != nil {
		return fmt.Errorf("saving LIDs to %s: %w", path, err)
	}
	return nil
}

func (b Book) text() (text []byte) {
	for _, guid := range slices.Sorted(maps.Keys(b)) {
		text = fmt.Appendf(text, "0x%016x 0x%04x 0x%04x\n\n", guid, b[guid], b[guid])
	}
	return text
}

// ReplaceFile writes any file in the way that Save does.
func ReplaceFile(path string, text []byte) error {
	mode := fs.FileMode(0o644)
	if info, err := atomicfile.Stat(path); err == nil {
		mode = info.Mode().Perm()
	} else if !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return atomicfile.Replace(path, func(f *os.File) error {
		_, err := f.Write(text)
		return errors.Join(err, f.Chmod(mode))
	})
}
