package libfabric_test

import (
	"slices"
	"strings"
	"sync"
	"testing"

	. "github.com/weft/weft/internal/testenv"
)

func compileSuite(t *testing.T) string {
	return compile(t, "suite", sanitizers+" testdata/suite/*.c -lfabric -pthread")
}

// runSuite runs each case of the C program in testdata/suite as a subtest, on a host of its own.
func runSuite(t *testing.T, transport string, env ...string) {
	suite := compileSuite(t)
	env = slices.Concat(env, []string{
		"FI_PROVIDER_PATH=" + sanitizedProvider(t), "FI_PROVIDER=weft", "FI_WEFT_TRANSPORTS=" + transport, "FI_WEFT_SECRET=", "WEFT_SECRET=",
	})
	const mainCase = "messages_arrive_in_every_form_and_size"
	// The cases mostly sleep, as libfabric does while it loads, so more run at once than t.Parallel would allow.
	running := make(chan struct{}, 8)
	var cases sync.WaitGroup
	for name := range strings.FieldsSeq(start(t, LoneHost(t), env, suite).wait().has(mainCase).text) {
		running <- struct{}{}
		cases.Go(func() {
			defer func() { <-running }()
			t.Run(name, func(t *testing.T) {
				out := start(t, LoneHost(t), env, suite, name).wait()
				if name == mainCase {
					out.carried(transport, 200)
				}
			})
		})
	}
	cases.Wait()
}

func TestConformanceOverSharedMemory(t *testing.T) {
	onBothVersions(t, func(t *testing.T, env []string) { runSuite(t, "shm", env...) })
}

func TestConformanceOverTCP(t *testing.T) { runSuite(t, "tcp") }

func TestConformanceWithAutomaticProgress(t *testing.T) { runSuite(t, "shm", "SUITE_AUTO_PROGRESS=1") }
