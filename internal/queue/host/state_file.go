package host

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/weft/weft/internal/atomicfile"
	"github.com/weft/weft/internal/queue/codec"
)

// A stateFile is where a host keeps its queues between runs.
type stateFile struct {
	path string // absolute, since the program may change its directory
	lock io.Closer
}

func lockStateFile(path string) (*stateFile, error) {
	if _, err := atomicfile.Stat(path); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	path, err := atomicfile.Locate(path)
	if err == nil {
		path, err = filepath.Abs(path)
	}
	if err != nil {
		return nil, err
	}
	lock, err := atomicfile.Lock(path)
	if errors.Is(err, atomicfile.ErrLocked) {
		err = fmt.Errorf("%w by another host, which may still be saving", err)
	}
	return &stateFile{path, lock}, err
}

// openState takes the state file for this host, and loads it if it exists.
func (h *Host) openState() (err error) {
	if h.state, err = lockStateFile(h.cfg.StateFile); err != nil {
		return err
	}
	err = h.state.probe()
	if err == nil {
		err = h.load()
	}
	if err != nil {
		return errors.Join(err, h.state.lock.Close())
	}
	return nil
}

// probe begins a save and abandons it. A host that cannot save should find that out before it takes any item.
func (s *stateFile) probe() error {
	abandoned := errors.New("abandoned")
	err := atomicfile.Replace(s.path, func(f *os.File) error {
		_, err := f.WriteString(stateMagic)
		return cmp.Or(err, abandoned)
	})
	if errors.Is(err, abandoned) {
		return nil
	}
	return fmt.Errorf("it could not be saved: %w", err)
}

func (h *Host) load() error {
	f, err := os.Open(h.state.path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	defer func() { _ = f.Close() }()
	h.mu.Lock()
	savedAt, err := h.readState(f, time.Now())
	loaded := h.totals()
	h.mu.Unlock()
	if err == nil {
		h.cfg.Logger.Info("queue: state loaded", "file", h.state.path, "queues", loaded.queues, "items", loaded.items, "saved", savedAt)
	}
	return err
}

// Save replaces the state file. Requests wait while the host writes the file, but not while it is synced.
func (h *Host) Save() error {
	if h.state == nil {
		return codec.Because(codec.ErrInvalid, "the host has no StateFile")
	}
	h.saveMu.Lock()
	defer h.saveMu.Unlock()
	if h.closed {
		return codec.ErrClosed
	}
	return h.state.replace(func(f *os.File) error {
		h.mu.Lock()
		defer h.mu.Unlock()
		start := time.Now()
		err := h.writeState(f, start)
		paused := time.Since(start)
		for _, q := range h.queues {
			q.postponeTimers(paused)
		}
		return err
	})
}

// saveAndReleaseFile needs mu, which keeps every request out until the file is on disk. It releases the file for the next host.
func (h *Host) saveAndReleaseFile() error {
	err := h.state.replace(func(f *os.File) error { return h.writeState(f, time.Now()) })
	_ = h.state.lock.Close() // nothing was written to it
	return err
}

func (s *stateFile) replace(write func(*os.File) error) error {
	if err := atomicfile.Replace(s.path, write); err != nil {
		return fmt.Errorf("queue: saving the state to %s: %w", s.path, err)
	}
	return nil
}
