package testenv

import (
	"bytes"
	"encoding/json"
	"fmt"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"sync/atomic"
	"testing"
)

// subnets numbers the devices that tests add, so that no two have a name or an address in common.
var subnets atomic.Int32

func nextSubnet(t *testing.T) int {
	t.Helper()
	if !InGuest() {
		t.Fatal("devices are added only in the guest")
	}
	return int(subnets.Add(1))
}

// A Cable is a veth pair with an RDMA device at each end. Only RDMA crosses it: TCP between its addresses goes by loopback.
type Cable struct {
	IPs, Devices [2]string

	t      *testing.T
	subnet int
	ends   [2]string
}

// NewCable adds two RDMA devices to the guest, whose ports have an MTU of 4096, on a cable that loses nothing.
func NewCable(t *testing.T) *Cable {
	t.Helper()
	n := nextSubnet(t)
	c := &Cable{
		IPs: [2]string{fmt.Sprintf("198.18.%d.1", n), fmt.Sprintf("198.18.%d.2", n)},
		t:   t, subnet: n, ends: [2]string{fmt.Sprintf("cable%da", n), fmt.Sprintf("cable%db", n)},
	}
	demoteLocalRoutes(t)
	execute(t, "", "ip", "link", "add", c.ends[0], "mtu", "4200", "type", "veth", "peer", "name", c.ends[1], "mtu", "4200")
	t.Cleanup(func() { execute(t, "", "ip", "link", "delete", c.ends[0]) })
	for i := range c.ends {
		c.configure(i)
	}
	for i, end := range c.ends {
		// A lost ARP packet would cost a second, and a queue pair cannot be connected without the answer.
		mac := bytes.TrimSpace(Must(os.ReadFile("/sys/class/net/" + c.ends[1-i] + "/address")))
		execute(t, "", "ip", "neighbour", "replace", c.IPs[1-i], "lladdr", string(mac), "dev", end)
		addSoftRoCE(t, end, c.IPs[i])
		c.Devices[i] = softRoCEName(end)
	}
	return c
}

// configure gives an end its address, and its route to the other end.
func (c *Cable) configure(i int) {
	t, end := c.t, c.ends[i]
	NoError(t, os.WriteFile("/proc/sys/net/ipv4/conf/"+end+"/accept_local", []byte("1"), 0))
	NoError(t, os.WriteFile("/proc/sys/net/ipv4/conf/"+end+"/rp_filter", []byte("0"), 0))
	// Both addresses are this machine's, so only a rule keeps the packets from going by loopback.
	rule := fmt.Sprintf("pref 10 iif lo from %s to %s ipproto udp lookup %d", c.IPs[i], c.IPs[1-i], c.table(i))
	execute(t, fmt.Sprintf("address add %s/24 dev %[2]s\nlink set %[2]s up\nroute add %s\nrule add %s\n", c.IPs[i], end, c.route(i), rule),
		"ip", "-batch", "-")
	t.Cleanup(func() { execute(t, "rule delete "+rule+"\n", "ip", "-batch", "-") })
}

func (c *Cable) table(i int) int { return 1000 + 2*c.subnet + i }

func (c *Cable) route(i int) string {
	return fmt.Sprintf("%s dev %s table %d", c.IPs[1-i], c.ends[i], c.table(i))
}

// SetRouteMTU limits the IP packets on the route, each way, and leaves the ports' MTU as it is.
func (c *Cable) SetRouteMTU(mtu int) {
	c.t.Helper()
	for i := range c.ends {
		execute(c.t, fmt.Sprintf("route replace %s mtu lock %d\n", c.route(i), mtu), "ip", "-batch", "-")
	}
}

// Lose has the cable lose so many packets in a hundred, each way.
func (c *Cable) Lose(percent int) {
	c.t.Helper()
	for _, end := range c.ends {
		execute(c.t, "", "tc", "qdisc", "add", "dev", end, "root", "netem", "limit", "100000", "loss", fmt.Sprint(percent, "%"))
	}
}

// LossyCable adds two RDMA devices to the guest, on a cable that loses so many packets in a hundred.
func LossyCable(t *testing.T, percent int) (ipA, ipB string, dropped func() int) {
	t.Helper()
	c := NewCable(t)
	c.Lose(percent)
	return c.IPs[0], c.IPs[1], func() int { return drops(t, c.ends[0]) + drops(t, c.ends[1]) }
}

// DeviceFile returns the file through which programs use a device of the guest.
func DeviceFile(t *testing.T, device string) string {
	t.Helper()
	for _, entry := range Must(filepath.Glob("/sys/class/infiniband_verbs/uverbs*")) {
		if string(bytes.TrimSpace(Must(os.ReadFile(entry+"/ibdev")))) == device {
			return "/dev/infiniband/" + filepath.Base(entry)
		}
	}
	t.Fatal("no file for the device", device)
	return ""
}

// demoteLocalRoutes makes room for rules before the one for this machine's own addresses.
func demoteLocalRoutes(t *testing.T) {
	if execute(t, "", "ip", "rule", "list", "pref", "0") != "" {
		execute(t, "rule add pref 100 lookup local\nrule delete pref 0\n", "ip", "-batch", "-")
	}
}

func drops(t *testing.T, netdev string) int {
	var queues []struct{ Drops int }
	NoError(t, json.Unmarshal([]byte(execute(t, "", "tc", "-json", "-statistics", "qdisc", "show", "dev", netdev)), &queues))
	return queues[0].Drops
}

// SpareDevice adds an RDMA device to the guest. Remove starts to delete it, which the kernel may not finish
// while a process has it open; its result waits for that, as the test's cleanup does. The address outlasts the device.
func SpareDevice(t *testing.T) (ip string, remove func() (wait func())) {
	t.Helper()
	n := nextSubnet(t)
	netdev, ip := fmt.Sprint("spare", n), fmt.Sprintf("198.18.%d.1", n)
	execute(t, fmt.Sprintf("link add %s mtu 4200 type dummy\naddress add %s/24 dev %[1]s\nlink set %[1]s up\n", netdev, ip),
		"ip", "-batch", "-")
	t.Cleanup(func() { execute(t, "", "ip", "link", "delete", netdev) })
	return ip, addSoftRoCE(t, netdev, ip)
}

func softRoCEName(netdev string) string { return "rxe_" + netdev }

func addSoftRoCE(t *testing.T, netdev, ip string) (remove func() (wait func())) {
	t.Helper()
	name := softRoCEName(netdev)
	execute(t, "", "rdma", "link", "add", name, "type", "rxe", "netdev", netdev)
	remove = sync.OnceValue(func() func() {
		deleted := Go(exec.Command("rdma", "link", "delete", name).Run)
		return sync.OnceFunc(func() { NoError(t, Await(t, deleted)) })
	})
	t.Cleanup(func() { remove()() })
	Eventually(t, name+" has a GID for "+ip, func() bool { return hasGID(name, netip.MustParseAddr(ip)) })
	return remove
}

func hasGID(device string, ip netip.Addr) bool {
	for index := range 32 {
		text, _ := os.ReadFile(filepath.Join("/sys/class/infiniband", device, "ports/1/gids", fmt.Sprint(index)))
		if gid, _ := netip.ParseAddr(string(bytes.TrimSpace(text))); gid.Unmap() == ip {
			return true
		}
	}
	return false
}
