package connect

import (
	"errors"
	"fmt"
	"net"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/weft/weft/internal/wire"
)

// inheritedPrefix starts the address of a socket that already listens: fd://3 is descriptor 3, and fd://NAME is the
// descriptor of that name in the variables of sd_listen_fds(3).
const inheritedPrefix = "fd://"

// firstPassed is the descriptor that LISTEN_FDS and LISTEN_FDNAMES count from.
const firstPassed = 3

// IsInherited reports whether an address names an inherited socket.
func IsInherited(address string) bool { return strings.HasPrefix(address, inheritedPrefix) }

// ListenInherited listens on the TCP or Unix socket that an fd:// address names, if check accepts the address to which
// that is bound. A descriptor that is refused is left as it was. The listener works on a duplicate, so closing it leaves
// the socket listening and its file in place.
func ListenInherited(address string, check func(bound net.Addr) error) (net.Listener, error) {
	fd, err := findDescriptor(strings.TrimPrefix(address, inheritedPrefix))
	if err != nil {
		return nil, err
	}
	bound, err := listeningAddr(fd)
	if err != nil {
		return nil, fmt.Errorf("descriptor %d: %w", fd, err)
	}
	if err := check(bound); err != nil {
		return nil, fmt.Errorf("descriptor %d is bound to %q: %w", fd, bound, err)
	}
	return adopt(fd)
}

// findDescriptor takes a number or a name. LISTEN_PID may be unset, since a parent that is written in Go cannot know it.
func findDescriptor(target string) (int, error) {
	if target == "" {
		return 0, fmt.Errorf("%w: write fd://3 for a descriptor's number, or fd://NAME for a name in LISTEN_FDNAMES", ErrAddress)
	}
	if pid := os.Getenv("LISTEN_PID"); pid != "" && pid != strconv.Itoa(os.Getpid()) {
		return 0, fmt.Errorf("the sockets were passed to another process: LISTEN_PID is %q, and this is process %d; "+
			"start the program directly or with exec, or unset LISTEN_PID", pid, os.Getpid())
	}
	if fd, err := strconv.ParseUint(target, 10, 31); err == nil {
		return int(fd), nil
	}
	return findNamed(target)
}

func findNamed(name string) (int, error) {
	list, count := os.Getenv("LISTEN_FDNAMES"), os.Getenv("LISTEN_FDS")
	names := strings.Split(list, ":")
	i := slices.Index(names, name)
	switch {
	case list == "":
		return 0, errors.New("no socket was passed by name: LISTEN_FDNAMES is not set")
	case count != strconv.Itoa(len(names)):
		return 0, fmt.Errorf("LISTEN_FDS is %q, which is not the number of names in LISTEN_FDNAMES, %q", count, list)
	case i < 0:
		return 0, fmt.Errorf("no socket has that name: LISTEN_FDNAMES is %q", list)
	case slices.Contains(names[i+1:], name):
		return 0, fmt.Errorf("several sockets have that name: LISTEN_FDNAMES is %q; give each its own name, or use a number, such as fd://%d",
			list, firstPassed+i)
	}
	return firstPassed + i, nil
}

// inheritDoor applies the rules of the address that diallers will use.
func inheritDoor(cfg *Config, address string, hello wire.Hello) (*door, error) {
	var addr Addr
	l, err := ListenInherited(address, func(bound net.Addr) (err error) {
		if bound.Network() == "unix" {
			addr, err = cfg.addrOfUnixSocket(bound.String())
			return err
		}
		if addr, err = cfg.parse(bound.String()); err == nil {
			_, err = cfg.resolveListening(addr)
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	newDoor := networkDoor
	if addr.Transport == "shm" {
		newDoor = localDoor
	}
	d := newDoor(cfg, l, addr, hello)
	d.inherited = true
	return d, nil
}

// addrOfUnixSocket is the inverse of socketName.
func (cfg *Config) addrOfUnixSocket(name string) (Addr, error) {
	addr := Addr{"shm", strings.TrimPrefix(name, abstractPrefix)}
	if addr.Target == "" || addr.shmProblem() != "" || socketName(addr) != name {
		return Addr{}, errors.New("no address leads there; bind it to " + abstractPrefix + "NAME for shm://NAME, or to an absolute path")
	}
	return addr, cfg.Probe("shm")
}
