package libfabric_test

import (
	"flag"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	. "github.com/weft/weft/internal/testenv"
)

var builtOutside = flag.String("built", "", "the `directory` with what the host has compiled for a guest")

// The guest has one device, so its endpoints are kept from shared memory.
func TestConformanceOverRDMA(t *testing.T) {
	if !InGuest() {
		compileSuite(t)
		RunInGuest(t, 5*time.Minute, "-test.run=^"+t.Name()+"$", "-built="+filepath.Dir(sanitizedProvider(t)))
		return
	}
	for _, name := range []string{
		"messages_arrive_in_every_form_and_size", "rma_works_in_every_form_with_the_programs_keys", "a_closed_key_can_name_another_region",
		"a_refused_access_is_an_error_entry_and_changes_nothing", "a_write_precedes_a_later_send",
	} {
		cmd := exec.CommandContext(t.Context(), filepath.Join(*builtOutside, "suite"), name)
		cmd.Env = append(os.Environ(), "FI_PROVIDER_PATH="+filepath.Join(*builtOutside, "sanitized"), "FI_PROVIDER=weft", "FI_LOG_LEVEL=info",
			"FI_WEFT_TRANSPORTS=rdma,tcp", "FI_WEFT_SECRET=the secret of a guest")
		out, err := cmd.CombinedOutput()
		if err != nil {
			t.Fatalf("%s: %v\n%s", name, err, out)
		}
		output{t, string(out)}.has("transport=rdma")
	}
}
