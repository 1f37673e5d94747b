//go:build linux && (amd64 || arm64)

package ibv

import (
	"errors"
	"fmt"

	"golang.org/x/sys/unix"
)

var errDestroyed = errors.New("the queue or protection domain is destroyed")

// unsupported is an error that says why this machine has no RDMA.
type unsupported string

func (u unsupported) Error() string { return string(u) }
func (unsupported) Unwrap() error   { return errors.ErrUnsupported }

// explain returns the error of a call that was to make something, with the limit that it may have met.
func explain(what string, errno unix.Errno) error {
	var limit unix.Rlimit
	switch errno {
	case 0:
		return fmt.Errorf("%s: the device's provider gave no reason", what)
	case unix.ENOMEM, unix.EPERM: // the second if the limit is 0
		if unix.Getrlimit(unix.RLIMIT_MEMLOCK, &limit) == nil && limit.Cur != unix.RLIM_INFINITY {
			return fmt.Errorf("%s: %w: this process may lock only %d KiB of memory (RLIMIT_MEMLOCK): raise that with "+
				"ulimit -l unlimited, systemd's LimitMEMLOCK=infinity or docker's --ulimit memlock=-1", what, errno, limit.Cur>>10)
		}
	case unix.EMFILE:
		if unix.Getrlimit(unix.RLIMIT_NOFILE, &limit) == nil {
			return fmt.Errorf("%s: %w: at the limit of %d descriptors (RLIMIT_NOFILE, ulimit -n)", what, errno, limit.Cur)
		}
	case unix.EFAULT:
		return fmt.Errorf("%s: %w: the memory is read-only, or of a kind that cannot be pinned", what, errno)
	}
	return fmt.Errorf("%s: %w", what, errno)
}

// A Status says how a work request ended. All but 0 are errors.
type Status uint32

// The statuses that callers tell apart.
const (
	LocalOperation  Status = 2
	LocalProtection Status = 4
	Flushed         Status = 5
	RemoteAccess    Status = 10
	RetriesExceeded Status = 12
)

var statusTexts = [...]string{
	0:               "success",
	1:               "local length error",
	LocalOperation:  "local queue pair operation error",
	LocalProtection: "local protection error",
	Flushed:         "flushed from a queue pair in the error state",
	6:               "a memory window could not be bound",
	7:               "bad response from the peer",
	8:               "local access error",
	9:               "the peer found the request invalid",
	RemoteAccess:    "the peer refused access to its memory",
	11:              "the operation failed at the peer",
	RetriesExceeded: "the peer did not answer (retries exceeded)",
	13:              "the peer had no receive buffer (retries exceeded)",
	16:              "the peer aborted the operation",
	19:              "fatal device error",
	20:              "response timeout",
	21:              "general error",
}

func (s Status) Error() string {
	text := "work request failed"
	if int(s) < len(statusTexts) && statusTexts[s] != "" {
		text = statusTexts[s]
	}
	return fmt.Sprintf("%s (RDMA status %d)", text, uint32(s))
}
