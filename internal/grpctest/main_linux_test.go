package grpctest

import (
	"math/bits"
	"net"
	"testing"
	"time"

	"github.com/weft/weft"
	. "github.com/weft/weft/internal/testenv"
	"github.com/weft/weft/rdma"
)

// A transport is one way for a weftgrpc client to reach its server.
type transport struct{ name, address string }

var (
	shm = transport{"shm", "shm://"}
	tcp = transport{"tcp", "tcp://127.0.0.1:0"}

	transports   = []transport{shm, tcp}
	domainConfig *weft.Config
)

func TestMain(m *testing.M) {
	driver := Must(rdma.New(nil))
	if bits.UintSize < 64 {
		transports = transports[1:] // there is no shared memory
	}
	if host := RDMAHost(); host != "" {
		transports = []transport{{"rdma", "rdma://" + net.JoinHostPort(host, "0")}}
		domainConfig = &weft.Config{RDMA: driver, Insecure: true}
	}
	Main(m, map[string]Role{"interop server": serveInterop, "interop client": callInterop}, driver)
}

// The whole package takes minutes in the guest, so this runs only the tests that depend most on the transport.
// WEFT_GUEST_ARGS=-test.v runs them all.
func TestOverRDMA(t *testing.T) {
	if RDMAHost() != "" {
		t.Skip("this run is over RDMA")
	}
	RunInGuest(t, 5*time.Minute, "-test.run=Interop|SendingBeforeReceiving|Cancelling|WithoutTLS")
}
