package sys

import (
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// MaxDescriptors returns how many descriptors this process may have open, or 0 if that is unknown.
func MaxDescriptors() uint64 {
	var limit unix.Rlimit
	if unix.Getrlimit(unix.RLIMIT_NOFILE, &limit) != nil {
		return 0
	}
	return limit.Cur
}

// MaxMappings returns how many mappings this process may have, or 0 if that is unknown.
func MaxMappings() uint64 {
	text, _ := os.ReadFile("/proc/sys/vm/max_map_count")
	n, _ := strconv.ParseUint(strings.TrimSpace(string(text)), 10, 64)
	return n
}

// OutOfDescriptors reports whether err comes from a limit on open descriptors.
func OutOfDescriptors(err error) bool {
	return errors.Is(err, unix.EMFILE) || errors.Is(err, unix.ENFILE)
}

// NameLimit adds, to an error that comes from a limit on descriptors, which limit that is.
func NameLimit(err error) error {
	switch {
	case errors.Is(err, unix.EMFILE), errors.Is(err, unix.ETOOMANYREFS):
		return fmt.Errorf("%w: at the limit of %d descriptors (RLIMIT_NOFILE, ulimit -n)", err, MaxDescriptors())
	case errors.Is(err, unix.ENFILE):
		return fmt.Errorf("%w: at the system's limit on descriptors (sysctl fs.file-max)", err)
	case errors.Is(err, unix.ENOSPC):
		return fmt.Errorf("%w: at the limit on watched descriptors (sysctl fs.epoll.max_user_watches)", err)
	}
	return err
}

func nameMappingLimit(err error) error {
	if !errors.Is(err, unix.ENOMEM) {
		return err
	}
	return fmt.Errorf("%w: at the limit of %d mappings (sysctl vm.max_map_count), of which Weft leaves a sixteenth free, "+
		"or of address space (ulimit -v)",
		err, MaxMappings())
}
