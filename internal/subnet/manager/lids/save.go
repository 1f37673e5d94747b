package lids

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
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
	if info, err := statRegular(path); err == nil {
		mode = info.Mode().Perm()
	} else if !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	dir, name, err := locate(path)
	if err != nil {
		return err
	}
	prefix := "." + name + ".saving-"
	removeLeftovers(dir, prefix)
	f, err := os.CreateTemp(dir, prefix+"*")
	if err != nil {
		return err
	}
	_, err = f.Write(text)
	if err = errors.Join(err, f.Chmod(mode), f.Sync(), f.Close()); err == nil {
		err = os.Rename(f.Name(), filepath.Join(dir, name))
	}
	if err != nil {
		_ = os.Remove(f.Name())
		return err
	}
	return syncDir(dir)
}

// locate returns where the file is or will be, and creates that directory. Unlike filepath.EvalSymlinks it follows a link to a
// file that does not exist yet.
func locate(path string) (dir, name string, err error) {
	const maxLinks = 40
	for range maxLinks {
		dir, name = filepath.Split(path) // not cleaned, since ".." after a link is the parent of its target
		if name == "" {
			return "", "", errors.New("the path has no file name")
		}
		if dir == "" {
			dir = "."
		}
		if err = os.MkdirAll(dir, 0o755); err != nil {
			return "", "", err
		}
		if dir, err = filepath.EvalSymlinks(dir); err != nil {
			return "", "", err
		}
		if path, _ = os.Readlink(filepath.Join(dir, name)); path == "" {
			return dir, name, nil
		}
		if !filepath.IsAbs(path) {
			path = dir + string(filepath.Separator) + path
		}
	}
	return "", "", errors.New("too many symbolic links")
}

// removeLeftovers removes what a process left that was killed while saving. Failing to is no reason not to save.
func removeLeftovers(dir, prefix string) {
	entries, _ := os.ReadDir(dir)
	for _, e := range entries {
		if strings.HasPrefix(e.Name(), prefix) {
			_ = os.Remove(filepath.Join(dir, e.Name()))
		}
	}
}

// syncDir makes a rename outlast a power cut. Windows cannot sync a directory.
func syncDir(dir string) error {
	if runtime.GOOS == "windows" {
		return nil
	}
	d, err := os.Open(dir)
	if err != nil {
		return err
	}
	return errors.Join(d.Sync(), d.Close())
}
