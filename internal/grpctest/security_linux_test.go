package grpctest

import (
	"slices"
	"strings"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/peer"

	. "github.com/weft/weft/internal/testenv"
)

func secret(w *world) credentials.PerRPCCredentials {
	return testCredentials{w: w, metadata: map[string]string{"key": "secret"}, secure: true}
}

func sendSecret(w *world) { w.invoke("request", grpc.PerRPCCredentials(secret(w))) }

func TestANetworkWithoutTLSIsAsOnGRPCGo(t *testing.T) {
	networks := slices.DeleteFunc(slices.Clone(transports), func(tr transport) bool { return tr == shm })
	pairing{transports: networks}.compare(t, scenarios{"credentials that need transport security": sendSecret})
}

func TestTLSIsAsOnGRPCGo(t *testing.T) {
	if !slices.Contains(transports, tcp) {
		t.Skip("this run is over RDMA")
	}
	pairing{transports: []transport{tcp}, tls: true}.compare(t, scenarios{
		"credentials that need transport security by option": sendSecret,
		"credentials that need transport security by config": func(w *world) {
			w.clientConfig.PerRPCCredentials = []credentials.PerRPCCredentials{secret(w)}
			w.call(bidiStream, "request")
		},
		"the certificates of the peers": func(w *world) {
			var p peer.Peer
			w.invoke("request", grpc.Peer(&p))
			w.clientSees("Peer", &p)
		},
		"CallAuthority": func(w *world) {
			w.invoke("request", grpc.CallAuthority("127.0.0.1"))
			w.invoke("request", grpc.CallAuthority("other.test"))
		},
	})
}

// grpc-go has no such transport. Its local credentials give a Unix socket the same level.
func TestSharedMemoryHasTransportSecurity(t *testing.T) {
	if !slices.Contains(transports, shm) {
		t.Skip("this run has no shared memory")
	}
	seen := strings.Join(play(t, weftStack{transport: shm}, sendSecret), "\n")
	Equal(t, "the secret has arrived", strings.Contains(seen, `key="secret"`), true)
}
