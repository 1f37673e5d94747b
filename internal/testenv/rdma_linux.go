package testenv

import (
	"os"
	"strconv"
	"strings"
	"testing"
	"time"
)

// OverRDMA runs all of the package's tests again in a guest, where they use RDMA.
func OverRDMA(t *testing.T, timeout time.Duration) {
	t.Helper()
	if RDMAHost() != "" {
		t.Skip("this run is over RDMA")
	}
	RunInGuest(t, timeout)
}

// DeviceCount returns one of the counters of the guest's device, such as sent_pkts.
func DeviceCount(name string) int {
	text := Must(os.ReadFile("/sys/class/infiniband/rxe0/ports/1/hw_counters/" + name))
	return Must(strconv.Atoi(strings.TrimSpace(string(text))))
}

// CrossesDevice checks by the counters of the guest's device that f moves so many bytes through it.
func CrossesDevice(t *testing.T, bytes int, f func()) {
	t.Helper()
	if !InGuest() {
		t.Skip("this test reads the counters of Soft-RoCE, and runs in the guest")
	}
	const mtu = 4096
	Must(0, os.WriteFile("/sys/class/infiniband/rxe0/ports/1/hw_counters/lifespan", []byte("0"), 0))
	before := DeviceCount("rcvd_pkts")
	if f(); DeviceCount("rcvd_pkts")-before < bytes/mtu {
		t.Fatalf("%d bytes have moved, but the device has received only %d packets", bytes, DeviceCount("rcvd_pkts")-before)
	}
}
