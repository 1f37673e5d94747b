package libfabric_test

import (
	"os/exec"
	"testing"

	. "github.com/weft/weft/internal/testenv"
)

func TestTheExampleInCTalksToTheOneInGo(t *testing.T) {
	client := compile(t, "client", "../examples/libfabric/client/client.c -lfabric")
	server := built.once(t, "server", func(path string) *exec.Cmd {
		return exec.Command("go", "build", "-C", "../examples", "-o", path, "./libfabric")
	})
	host := LoneHost(t)
	start(t, host, nil, server).awaitListener(7000)
	start(t, host, nil, client, "127.0.0.1", "7000", "hello", "libfabric").wait().
		has("tag 3, data 5: HELLO\n", "tag 4, data 9: LIBFABRIC\n").carried("shm", 2)
}
