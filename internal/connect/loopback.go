package connect

import (
	"log/slog"
	"net"
	"net/netip"
	"strings"
)

// WarnOfLoopback warns if a listener was asked for a host name that does not look like loopback, and is bound to that
// all the same. Debian gives the host's own name the address 127.0.1.1. Both addresses are host:port, but
// the first may also be that of an inherited socket, which has no host name.
func WarnOfLoopback(log *slog.Logger, asked, bound string) {
	name, _, _ := net.SplitHostPort(asked)
	if at, _ := netip.ParseAddrPort(bound); at.Addr().IsLoopback() && !meansLoopback(name) && !IsInherited(asked) {
		log.Warn("weft: the name resolves to loopback, so no other host can connect; "+
			"listen on an IP address, leave out the host, or correct /etc/hosts", "addr", asked, "bound", bound)
	}
}

// meansLoopback reports whether a host that resolves to loopback says so itself.
func meansLoopback(host string) bool {
	_, notLiteral := netip.ParseAddr(host)
	host = strings.ToLower(host)
	return notLiteral == nil || strings.Contains(host, "localhost") || strings.Contains(host, "loopback")
}
