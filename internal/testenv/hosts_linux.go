package testenv

import (
	"fmt"
	"os/exec"
	"runtime"
	"strconv"
	"strings"
	"testing"

	"golang.org/x/sys/unix"
)

// A Host is a network namespace of the test's own.
type Host struct {
	IP string

	tb   testing.TB
	jobs chan func()
	tid  int
}

// TwoHosts returns two hosts that are joined by a cable, and to nothing else.
func TwoHosts(tb testing.TB) (a, b *Host) {
	tb.Helper()
	for _, tool := range []string{"ip", "nft"} {
		_, err := exec.LookPath(tool)
		Need(tb, err == nil, tool+", from the packages iproute2 and nftables")
	}
	a, b = newHost(tb, "192.0.2.1"), newHost(tb, "192.0.2.2")
	a.run("", "ip", "link", "add", "cable", "type", "veth", "peer", "name", "cable", "netns", strconv.Itoa(b.tid))
	for _, h := range []*Host{a, b} {
		// With one segment to a packet, a rule that drops packets drops what a network would.
		h.run("link set lo up\naddress add "+h.IP+"/24 dev cable\nlink set cable gso_max_segs 1 up\n", "ip", "-batch", "-")
	}
	return a, b
}

// LoneHost returns a host that has only loopback, for programs that listen on every interface.
func LoneHost(tb testing.TB) *Host {
	tb.Helper()
	_, err := exec.LookPath("ip")
	Need(tb, err == nil, "ip, from the package iproute2")
	h := newHost(tb, "127.0.0.1")
	h.run("", "ip", "link", "set", "lo", "up")
	return h
}

func newHost(tb testing.TB, ip string) *Host {
	tb.Helper()
	h, made := &Host{IP: ip, tb: tb, jobs: make(chan func())}, make(chan error)
	go func() {
		runtime.LockOSThread() // the thread, and so the namespace, ends with the goroutine
		h.tid = unix.Gettid()
		made <- unix.Unshare(unix.CLONE_NEWNET)
		for job := range h.jobs {
			job()
		}
	}()
	tb.Cleanup(func() { close(h.jobs) })
	Need(tb, <-made == nil, "the right to make network namespaces")
	return h
}

// On returns what f does on the host: the sockets that it opens and the processes that it starts are there.
func On[T any](h *Host, f func() (T, error)) (v T, err error) {
	done := make(chan struct{})
	h.jobs <- func() {
		defer close(done)
		v, err = f()
	}
	<-done
	return v, err
}

// Start starts a process on the host.
func (h *Host) Start(role string, args ...string) *Process {
	return Must(On(h, func() (*Process, error) { return Start(h.tb, role, args...), nil }))
}

// Filter has the host treat what comes over the cable by an nftables rule, in the place of any earlier one.
func (h *Host) Filter(rule string) {
	h.tb.Helper()
	h.run(fmt.Sprintf("flush ruleset\ntable inet test { chain input { type filter hook input priority 0; iifname cable %s; }; }\n", rule), "nft", "-f", "-")
}

// Rules returns the rule with its counter, if it has one.
func (h *Host) Rules() string { return h.run("", "nft", "list", "ruleset") }

func (h *Host) run(input string, command ...string) string {
	h.tb.Helper()
	cmd := exec.CommandContext(h.tb.Context(), command[0], command[1:]...)
	cmd.Stdin = strings.NewReader(input)
	out, err := On(h, cmd.CombinedOutput)
	if err != nil {
		h.tb.Fatalf("%q: %v: %s", command, err, out)
	}
	return string(out)
}
