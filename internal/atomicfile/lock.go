package atomicfile

import (
	"errors"
	"io"
	"os"
)

// ErrLocked means that somebody else has the lock.
var ErrLocked = errors.New("it is in use")

// Lock takes the lock of a file, without waiting, until the result is closed or the process ends. A replaced file is a new one,
// so the lock is on a file beside it. That file stays, since removing it would let two processes lock different ones.
func Lock(path string) (io.Closer, error) {
	f, err := os.OpenFile(path+".lock", os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return nil, err
	}
	if err := tryLock(f); err != nil {
		return nil, errors.Join(err, f.Close())
	}
	return heldLock{f}, nil
}

type heldLock struct{ file *os.File }

// Close unlocks first: closing is not enough while a child that has yet to exec has a copy of the descriptor.
func (l heldLock) Close() error { return errors.Join(unlock(l.file), l.file.Close()) }
