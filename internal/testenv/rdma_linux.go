package testenv

import (
	"testing"
	"time"
)

// OverRDMA runs all of the package's tests again in a guest, where they use RDMA.
func OverRDMA(t *testing.T, timeout time.Duration) {
	t.Helper()
	if RDMAHost() != "" {
		t.Skip("this run is over RDMA")
	}
	if repeatedBuild || testing.Short() {
		t.Skip("the guest is slow, and only the ordinary build without -short runs it")
	}
	RunInGuest(t, timeout)
}

// repeatedBuild is set in the builds that run the tests a second time.
var repeatedBuild bool
