package launch

import (
	"fmt"
	"math/bits"
	"os"
	"runtime"
	"slices"
	"strings"
)

// Allows reports whether a domain with these Transports may use one, on this system and in this environment.
func Allows(transports []string, transport string) bool {
	lists := func(list []string) bool { return len(list) == 0 || slices.Contains(list, transport) }
	return lists(transports) && lists(strings.Fields(strings.ReplaceAll(os.Getenv("WEFT_TRANSPORTS"), ",", " "))) &&
		(transport != "shm" || runtime.GOOS == "linux" && bits.UintSize == 64)
}

// MemoryKey returns a text that two processes have in common if Weft lets them share memory: they run on one kernel, in one
// network namespace and as one user. It is empty if that is unknown.
func MemoryKey() string {
	boot, err := os.ReadFile("/proc/sys/kernel/random/boot_id")
	if err != nil {
		return ""
	}
	network, err := os.Readlink("/proc/thread-self/ns/net")
	if err != nil {
		return ""
	}
	return fmt.Sprint(strings.TrimSpace(string(boot)), " ", network, " ", os.Geteuid())
}
