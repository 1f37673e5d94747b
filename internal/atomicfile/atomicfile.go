// Package atomicfile replaces files so that a crash leaves either the old contents or the new.
package atomicfile

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"strings"
)

// Stat refuses anything but a plain file: opening a pipe would block, and saving would replace a device.
func Stat(path string) (fs.FileInfo, error) {
	info, err := os.Stat(path)
	switch {
	case err != nil:
		return nil, err
	case info.IsDir():
		return nil, fmt.Errorf("%s is a directory, not a file", path)
	case !info.Mode().IsRegular():
		return nil, fmt.Errorf("%s is not a regular file", path)
	}
	return info, nil
}

// Replace has write fill a new file, which only its owner can read unless write changes that, and then puts it in the place
// of path. It creates the directory and follows symbolic links. If two replace one path at once, one may fail, but the file
// is whole.
func Replace(path string, write func(*os.File) error) error {
	path, err := Locate(path)
	if err != nil {
		return err
	}
	dir, prefix := filepath.Dir(path), "."+filepath.Base(path)+".saving-"
	removeLeftovers(dir, prefix)
	f, err := os.CreateTemp(dir, prefix+"*")
	if err != nil {
		return err
	}
	if err = write(f); err == nil {
		err = f.Sync()
	}
	if err = errors.Join(err, f.Close()); err == nil {
		err = os.Rename(f.Name(), path)
	}
	if err != nil {
		_ = os.Remove(f.Name())
		return err
	}
	return syncDir(dir)
}

// Locate returns where the file is or will be, and creates that directory. Unlike filepath.EvalSymlinks it follows a link to a
// file that does not exist yet.
func Locate(path string) (string, error) {
	const maxLinks = 40
	for range maxLinks {
		dir, name := filepath.Split(path) // not cleaned, since ".." after a link is the parent of its target
		if name == "" {
			return "", errors.New("the path has no file name")
		}
		if dir == "" {
			dir = "."
		}
		if err := os.MkdirAll(dir, 0o755); err != nil {
			return "", err
		}
		dir, err := filepath.EvalSymlinks(dir)
		if err != nil {
			return "", err
		}
		if path, _ = os.Readlink(filepath.Join(dir, name)); path == "" {
			return filepath.Join(dir, name), nil
		}
		if !filepath.IsAbs(path) {
			path = dir + string(filepath.Separator) + path
		}
	}
	return "", errors.New("too many symbolic links")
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
