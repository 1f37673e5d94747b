package connect

import (
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
)

// The limits come from the 108 bytes that a Unix socket's address has.
const (
	// MaxName is the longest name in shm://name, in bytes.
	MaxName = 100
	// MaxPath is the longest path in shm:///path, in bytes.
	MaxPath = 107
)

// ErrAddress is wrapped by the error for an address that is not well formed.
var ErrAddress = errors.New("bad address")

// An Addr is a parsed address. It is a net.Addr.
type Addr struct {
	Transport string
	Target    string // for shm a name, a path that starts with a slash, or nothing
}

// Network returns the transport.
func (a Addr) Network() string { return a.Transport }

// String returns the address as Dial takes it.
func (a Addr) String() string { return a.Transport + "://" + a.Target }

func (a Addr) isFile() bool { return strings.HasPrefix(a.Target, "/") }

// ParseAddr parses an address. A plain host:port has the transport tcp.
func ParseAddr(address string) (Addr, error) {
	scheme, target, ok := strings.Cut(address, "://")
	a := Addr{scheme, target}
	switch {
	case !ok && isHostPort(address):
		return Addr{"tcp", address}, nil
	case !ok:
		return Addr{}, badAddress("it names no transport")
	case scheme == "tcp" || scheme == "rdma":
		return a, nil
	case scheme != "shm":
		return Addr{}, badAddress(fmt.Sprintf("there is no transport %q", scheme))
	}
	if problem := a.shmProblem(); problem != "" {
		return Addr{}, badAddress(problem)
	}
	return a, nil
}

func isHostPort(address string) bool {
	_, port, err := net.SplitHostPort(address)
	if err == nil {
		_, err = strconv.ParseUint(port, 10, 16)
	}
	return err == nil
}

func (a Addr) shmProblem() string {
	switch t := a.Target; {
	case !utf8.ValidString(t) || strings.ContainsFunc(t, unicode.IsControl):
		return "it has a control character, or is not UTF-8"
	case a.isFile() && len(t) > MaxPath:
		return fmt.Sprintf("the path has %d bytes, and the limit is %d", len(t), MaxPath)
	case a.isFile() && strings.HasSuffix(t, "/"):
		return "the path names no file"
	case a.isFile():
		return ""
	case len(t) > MaxName:
		return fmt.Sprintf("the name has %d bytes, and the limit is %d", len(t), MaxName)
	case strings.Contains(t, "/"):
		return "a name has no slash, and a path is absolute"
	case strings.ContainsFunc(t, unicode.IsSpace):
		return "a name has no spaces"
	}
	return ""
}

func badAddress(problem string) error {
	return fmt.Errorf("%w: %s; write shm://name or shm:///run/app/name.sock", ErrAddress, problem)
}

func randomName() string { return strings.ToLower(rand.Text()[:20]) }
