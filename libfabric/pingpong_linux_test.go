package libfabric_test

import (
	"fmt"
	"os"
	"strings"
	"testing"

	. "github.com/weft/weft/internal/testenv"
)

// awaitListener waits until the program's host has a TCP listener at a port.
func (p *program) awaitListener(port int) {
	Eventually(p.t, "the server listens", func() bool {
		sockets, _ := os.ReadFile(fmt.Sprintf("/proc/%d/net/tcp", p.cmd.Process.Pid))
		return strings.Contains(string(sockets), fmt.Sprintf(":%04X 00000000:0000 0A", port))
	})
}

func TestPingPongChecksEverySize(t *testing.T) {
	needTool(t, "fi_pingpong", "the package libfabric-bin")
	onBothVersions(t, func(t *testing.T, env []string) {
		for _, run := range [][2]string{{"shm", "tagged"}, {"shm", "msg"}, {"tcp", "tagged"}} {
			const rounds, sizes = 10, 40
			host, env := LoneHost(t), append(env, "FI_WEFT_TRANSPORTS="+run[0])
			args := strings.Fields(fmt.Sprint("fi_pingpong -p weft -e rdm -S all -c -I ", rounds, " -m ", run[1]))
			server := start(t, host, env, args...)
			server.awaitListener(47592)
			start(t, host, env, append(args, "127.0.0.1")...).wait().has("\n4m ").carried(run[0], rounds*sizes)
			server.wait().carried(run[0], rounds*sizes)
		}
	})
}

func TestFiInfoListsTheProviderAndItsParameters(t *testing.T) {
	needTool(t, "fi_info", "the package libfabric-bin")
	onBothVersions(t, func(t *testing.T, env []string) {
		host := LoneHost(t)
		start(t, host, env, "fi_info", "-p", "weft").wait().has("provider: weft", "FI_EP_RDM")
		listed := start(t, host, env, "fi_info", "-e").wait()
		manual := string(Must(os.ReadFile("../docs/libfabric.md")))
		for _, name := range strings.Fields("SECRET SECRET_FILE IFACE TRANSPORTS RDMA_DEVICE TIMEOUT BUDGET MAX_PENDING") {
			listed.has("# FI_WEFT_" + name + ":")
			Equal(t, "the manual has "+name, strings.Contains(manual, "`FI_WEFT_"+name+"`"), true)
		}
	})
}

func TestAProgramThatChoosesAnotherProviderDoesNotLoadGo(t *testing.T) {
	needTool(t, "fi_pingpong", "the package libfabric-bin")
	for name, loadsGo := range map[string]bool{"shm": false, "weft": true} {
		host, args := LoneHost(t), []string{"fi_pingpong", "-e", "rdm", "-p", name}
		server := start(t, host, nil, args...)
		server.awaitListener(47592)
		loaded := start(t, host, []string{"LD_DEBUG=files"}, append(args, "127.0.0.1")...).wait().has("libweft-fi.so")
		Equal(t, "Go is loaded for "+name, strings.Contains(loaded.text, "libweft-go.so"), loadsGo)
		server.wait()
	}
}
