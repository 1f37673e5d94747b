//go:build linux

package provider

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"strconv"
	"strings"
	"syscall"

	"github.com/weft/weft"
)

// A name is what an endpoint tells its peers, as its Weft name: "10.0.0.1:7000", and after a space the port of its key server if it
// has one. So the end that was dialled knows who has come, without dialling back.
type name struct {
	addr    netip.AddrPort
	keyPort uint16
}

func (n name) String() string {
	if n.keyPort == 0 {
		return n.addr.String()
	}
	return fmt.Sprint(n.addr, " ", n.keyPort)
}

// nameOf returns the zero name for a peer that has some other, as a Go program may.
func nameOf(p *weft.Peer) name {
	addr, port, _ := strings.Cut(p.Info().Name, " ")
	parsed, _ := netip.ParseAddrPort(addr)
	keyPort, err := strconv.ParseUint(port, 10, 16)
	if err != nil {
		keyPort = 0
	}
	return name{parsed, uint16(keyPort)}
}

// hosts returns the address at which an endpoint listens, and the one that it gives out. want is the program's choice, if it has one.
func (c *Config) hosts(want netip.Addr) (listen, public netip.Addr, err error) {
	loopback, all := netip.AddrFrom4([4]byte{127, 0, 0, 1}), netip.IPv4Unspecified()
	if c.IPv6 {
		loopback, all = netip.IPv6Loopback(), netip.IPv6Unspecified()
	}
	switch {
	case want.IsValid() && !want.IsUnspecified():
		listen, public = want, want
	case c.Interface != "":
		listen, err = c.interfaceAddr()
		public = listen
	case c.Secret == nil:
		listen, public = loopback, loopback
	default:
		listen, public = all, c.firstAddr(loopback)
	}
	if err == nil && c.Secret == nil && !listen.IsLoopback() {
		err = fmt.Errorf("%w: listening at %v, beyond loopback, needs a secret in FI_WEFT_SECRET", weft.ErrDenied, listen)
	}
	return listen, public, err
}

func (c *Config) interfaceAddr() (netip.Addr, error) {
	if iface, err := net.InterfaceByName(c.Interface); err == nil {
		if addr, ok := c.addrOf(iface); ok {
			return addr, nil
		}
	}
	return netip.Addr{}, fmt.Errorf("FI_WEFT_IFACE: %q is no interface with an address: %w", c.Interface, syscall.EADDRNOTAVAIL)
}

// firstAddr returns the address of the first interface that is up and is not loopback, or else the fallback. It prefers one with a
// carrier, but the kernel takes up to a second to report that of a new one.
func (c *Config) firstAddr(fallback netip.Addr) netip.Addr {
	ifaces, _ := net.Interfaces() // without them, only the fallback is known to work
	for _, state := range [...]net.Flags{net.FlagRunning, net.FlagUp} {
		for _, iface := range ifaces {
			if iface.Flags&(state|net.FlagLoopback) != state {
				continue
			}
			if addr, ok := c.addrOf(&iface); ok {
				return addr
			}
		}
	}
	return fallback
}

func (c *Config) addrOf(iface *net.Interface) (netip.Addr, bool) {
	addrs, _ := iface.Addrs()
	for _, a := range addrs {
		prefix, err := netip.ParsePrefix(a.String())
		if addr := prefix.Addr(); err == nil && addr.Is6() == c.IPv6 && (addr.Is4() || !addr.IsLinkLocalUnicast()) {
			return addr, true
		}
	}
	return netip.Addr{}, false
}

// withPort calls listen with a port. Port 0 stands for a free one, which is found first, since an endpoint needs its name before it
// can listen. Another process may take that port in between.
func withPort(at netip.AddrPort, listen func(port uint16) error) (err error) {
	if at.Port() != 0 {
		return listen(at.Port())
	}
	for range 16 {
		var probe *net.TCPListener
		if probe, err = net.ListenTCP("tcp", net.TCPAddrFromAddrPort(at)); err != nil {
			return err
		}
		port := uint16(probe.Addr().(*net.TCPAddr).Port)
		if err = errors.Join(probe.Close(), listen(port)); !errors.Is(err, syscall.EADDRINUSE) {
			return err
		}
	}
	return err
}
