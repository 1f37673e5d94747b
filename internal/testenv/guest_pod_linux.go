package testenv

import (
	"fmt"
	"net"
	"net/netip"
	"os/exec"
	"strconv"
	"testing"
)

// A Pod is a network namespace of the guest that shares rxe0 with it, as a container with a macvlan interface does.
// Its IP is on a veth pair to the guest, which has no RDMA device and is for TCP.
type Pod struct {
	*Host
	GuestIP string // the other end of the veth pair
	RDMAIP  string // of the macvlan interface, and among rxe0's GIDs
}

// NewPod adds a pod to the guest. RDMA passes between its RDMAIP and itself, RDMAHost and the RDMAIP of other pods.
func NewPod(t *testing.T) *Pod {
	t.Helper()
	n := nextSubnet(t)
	p := &Pod{
		Host:    newHost(t, fmt.Sprintf("198.18.%d.2", n)),
		GuestIP: fmt.Sprintf("198.18.%d.1", n), RDMAIP: fmt.Sprint("192.0.2.", 1+n),
	}
	p.addMacvlan(t)
	veth := fmt.Sprint("pod", n)
	execute(t, fmt.Sprintf("link add %s type veth peer name eth0 netns %d\naddress add %s/24 dev %[1]s\nlink set %[1]s up\n",
		veth, p.tid, p.GuestIP), "ip", "-batch", "-")
	t.Cleanup(func() { execute(t, "", "ip", "link", "delete", veth) })
	p.run("link set lo up\naddress add "+p.IP+"/24 dev eth0\nlink set eth0 up\n", "ip", "-batch", "-")
	return p
}

// addMacvlan works around Soft-RoCE's ignorance of namespaces. It looks up every route in the guest's own namespace, by
// the source address and the index of the GID's interface, so both must be valid there. It receives only on dummy0, but
// loops a packet back if the destination's MAC address is the sender's, as all are on an interface without ARP.
func (p *Pod) addMacvlan(t *testing.T) {
	execute(t, "", "ip", "link", "add", "link", "dummy0", "name", "net1", "netns", strconv.Itoa(p.tid), "type", "macvlan")
	listed := func() bool { return hasGID("rxe0", netip.MustParseAddr(p.RDMAIP)) }
	t.Cleanup(func() {
		Must(On(p.Host, exec.Command("ip", "link", "delete", "net1").Output))
		Eventually(t, "rxe0 has lost the pod's GID", func() bool { return !listed() })
	})
	macvlan := Must(On(p.Host, func() (*net.Interface, error) { return net.InterfaceByName("net1") }))
	Equal(t, "the index of the pod's interface", macvlan.Index, Must(net.InterfaceByName("dummy0")).Index)
	execute(t, "", "ip", "route", "add", "local", p.RDMAIP, "dev", "dummy0")
	t.Cleanup(func() { execute(t, "", "ip", "route", "delete", "local", p.RDMAIP, "dev", "dummy0") })
	p.run("link set net1 arp off up\naddress add "+p.RDMAIP+"/24 dev net1\n", "ip", "-batch", "-")
	Eventually(t, "rxe0 has the pod's GID", listed)
}
