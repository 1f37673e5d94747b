package connect

import (
	"cmp"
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
	Transport string // nothing for the fastest
	Target    string // host:port, or for shm a name, a path that starts with a slash, or nothing
}

// Network returns the transport on which the two ends meet.
func (a Addr) Network() string { return cmp.Or(a.Transport, "tcp") }

// String returns the address as Dial takes it.
func (a Addr) String() string {
	if a.Transport == "" {
		return a.Target
	}
	return a.Transport + "://" + a.Target
}

func (a Addr) isFile() bool { return strings.HasPrefix(a.Target, "/") }

// abstractPrefix starts the name of the abstract socket behind shm://name.
const abstractPrefix = "@weft/"

// socketName returns the Unix socket on which the two ends of a meet.
func socketName(a Addr) string {
	if a.isFile() {
		return a.Target
	}
	return abstractPrefix + a.Target
}

// ParseAddr parses an address.
func ParseAddr(address string) (Addr, error) {
	scheme, target, ok := strings.Cut(address, "://")
	a := Addr{scheme, target}
	switch {
	case !ok && isHostPort(address):
		return Addr{"", address}, nil
	case !ok:
		return Addr{}, badAddress("it names no transport, and is no host:port")
	case (scheme == "tcp" || scheme == "rdma") && isHostPort(target):
		return a, nil
	case scheme == "tcp" || scheme == "rdma":
		return Addr{}, badAddress("it needs a host and a port from 0 to 65535, with an IPv6 address in brackets")
	case IsInherited(address):
		return Addr{}, badAddress("only a listener can take an inherited socket, and diallers use the address that it is bound to")
	case scheme != "shm":
		return Addr{}, badAddress(fmt.Sprintf("there is no transport %q", scheme))
	}
	if problem := a.shmProblem(); problem != "" {
		return Addr{}, badAddress(problem)
	}
	return a, nil
}

func isHostPort(address string) bool {
	host, port, err := net.SplitHostPort(address)
	if err == nil {
		_, err = strconv.ParseUint(port, 10, 16)
	}
	return err == nil && !strings.ContainsFunc(host, func(r rune) bool { return r == '/' || !unicode.IsGraphic(r) || unicode.IsSpace(r) })
}

// host returns the host of a network address. Leaving it out means this one.
func (a Addr) host() string {
	host, _, _ := net.SplitHostPort(a.Target)
	return cmp.Or(host, "localhost")
}

func (a Addr) withPort(port int) Addr {
	host, _, _ := net.SplitHostPort(a.Target)
	return Addr{a.Transport, net.JoinHostPort(host, strconv.Itoa(port))}
}

func (a Addr) dialable() error {
	if a.Target == "" {
		return badAddress("only a listener can leave out the name")
	}
	if a.Transport != "shm" && a.withPort(0) == a {
		return badAddress("only a listener can have port 0")
	}
	return nil
}

// CheckDialable reports why an address is none that could be dialled.
func CheckDialable(address string) error {
	addr, err := ParseAddr(address)
	if err != nil {
		return err
	}
	return addr.dialable()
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
	return fmt.Errorf("%w: %s; write host:port, tcp://host:port, rdma://host:port, shm://name or shm:///run/app/name.sock", ErrAddress, problem)
}
