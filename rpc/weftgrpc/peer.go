package weftgrpc

import (
	"crypto/tls"
	"net"
	"net/netip"
	"strings"

	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/peer"

	"github.com/weft/weft"
)

// describe returns a peer in gRPC's terms. Weft does not tell a dialler its own TCP address, so that is the zero address.
func describe(info weft.PeerInfo) *peer.Peer {
	if !info.RemoteAddr.IsValid() {
		addr := &net.UnixAddr{Net: "unix", Name: info.Addr}
		return &peer.Peer{Addr: addr, LocalAddr: addr, AuthInfo: authInfo(info)}
	}
	var local netip.AddrPort
	if info.Inbound {
		local, _ = netip.ParseAddrPort(withoutScheme(info.Addr)) // or it stays zero
	}
	return &peer.Peer{Addr: net.TCPAddrFromAddrPort(info.RemoteAddr), LocalAddr: net.TCPAddrFromAddrPort(local), AuthInfo: authInfo(info)}
}

func withoutScheme(addr string) string {
	if _, rest, ok := strings.Cut(addr, "://"); ok {
		return rest
	}
	return addr
}

// defaultAuthority is the host and port of an address, or localhost if it has none.
func defaultAuthority(addr string) string {
	host, port, err := net.SplitHostPort(withoutScheme(addr))
	if err != nil || strings.HasPrefix(addr, "shm://") {
		return "localhost"
	}
	if host == "" {
		host = "localhost"
	}
	return net.JoinHostPort(host, port)
}

// authInfo calls a connection private only if every later connection of its client would be, since package rpc may move a call to
// the next one. So shared memory that was reached through plain TCP is not: the next connection may stay on TCP.
func authInfo(info weft.PeerInfo) credentials.AuthInfo {
	private := credentials.CommonAuthInfo{SecurityLevel: credentials.PrivacyAndIntegrity}
	open := credentials.CommonAuthInfo{SecurityLevel: credentials.NoSecurity}
	switch {
	case info.TLS != nil && info.Transport == "rdma":
		return tlsInfo(info.TLS, open)
	case info.TLS != nil:
		return tlsInfo(info.TLS, private)
	case info.Transport != "shm":
		return plainInfo{open, "insecure"}
	case info.RemoteAddr.IsValid():
		return plainInfo{open, "local"}
	}
	return plainInfo{private, "local"}
}

func tlsInfo(state *tls.ConnectionState, common credentials.CommonAuthInfo) credentials.TLSInfo {
	info := credentials.TLSInfo{State: *state, CommonAuthInfo: common}
	if certs := state.PeerCertificates; len(certs) > 0 && len(certs[0].URIs) == 1 {
		if id := certs[0].URIs[0]; id.Scheme == "spiffe" && id.Host != "" && id.Path != "" && id.User == nil {
			info.SPIFFEID = id
		}
	}
	return info
}

// plainInfo is the AuthInfo of a connection without TLS. Its types are those of gRPC's local and insecure credentials.
type plainInfo struct {
	credentials.CommonAuthInfo
	authType string
}

func (p plainInfo) AuthType() string { return p.authType }
