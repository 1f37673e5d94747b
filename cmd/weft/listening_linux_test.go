package main

import (
	"bufio"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	. "github.com/weft/weft/internal/testenv"
)

// weftWithHosts is the command, in a mount namespace where the file "hosts" is /etc/hosts.
func weftWithHosts([]string) {
	Must(0, unix.Mount("hosts", "/etc/hosts", "", unix.MS_BIND, ""))
	os.Stdout = os.Stderr // so that the test sees in one stream what comes before the announcement
	main()
}

func TestEveryListenerWarnsOfANameThatIsLoopback(t *testing.T) {
	namespaces := &syscall.SysProcAttr{Unshareflags: unix.CLONE_NEWNS}
	probe := exec.CommandContext(t.Context(), "/bin/sh", "-c", ":")
	probe.SysProcAttr = namespaces
	Need(t, probe.Run() == nil, "the right to make namespaces")
	credentials(t)
	NoError(t, os.WriteFile("hosts", []byte("127.0.0.1 localhost\n127.0.1.1 node1\n"), 0o600))
	for args, warns := range map[string]bool{
		"cat --listen node1:0 --secret-file secret":                true,
		"perf --listen tcp://node1:0 --insecure":                   true,
		"proxy node1:0 plain://127.0.0.1:1 --insecure":             true,
		"proxy plain://node1:0 127.0.0.1:1 --insecure":             true,
		"queue serve --addr node1:0 --tls-cert cert --tls-key key": true,
		"queue serve --addr 127.0.0.1:0 --metrics node1:0":         true,
		"cat --listen localhost:0 --secret-file secret":            false,
		"cat --listen node1:0":                                     false,
	} {
		cmd := Command(t, "weft with hosts", strings.Fields(args)...)
		cmd.SysProcAttr, cmd.Stderr = namespaces, nil
		said := bufio.NewReader(Must(cmd.StderrPipe()))
		p := Run(t, cmd)
		first := Must(said.ReadString('\n'))
		if want := map[bool]string{true: "resolves to loopback", false: "listening on"}[warns]; !strings.Contains(first, want) {
			t.Errorf("weft %s: it says %q first, want %q", args, first, want)
		}
		p.Kill()
	}
}
