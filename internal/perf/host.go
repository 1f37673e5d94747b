package perf

import (
	"context"
	"fmt"
	"runtime"
	"runtime/debug"
	"strconv"
	"strings"

	"github.com/weft/weft"
)

// A HostInfo describes one end of a connection, for a bug report.
type HostInfo struct {
	Version  string `json:"version"`
	Platform string `json:"platform"`
	Kernel   string `json:"kernel"`
	// LockedMemory is the limit as a size, such as "8 MiB", or else "unlimited" or "unknown".
	LockedMemory string `json:"locked_memory"`
	// Route is PeerInfo.Route at that end, and empty if there was no connection.
	Route string `json:"route"`
}

const unknown = "unknown"

// Version returns that of this program.
func Version() string {
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" {
		return info.Main.Version
	}
	return "(devel)"
}

func thisHost(info weft.PeerInfo) *HostInfo {
	return &HostInfo{
		Version: Version(), Platform: runtime.GOOS + "/" + runtime.GOARCH,
		Kernel: kernelRelease(), LockedMemory: lockedMemoryLimit(), Route: printable(info.Route),
	}
}

// serverHost asks the server to describe itself. The result is nil for a server that is too old to do so.
func (c *Client) serverHost(ctx context.Context) (*HostInfo, error) {
	if !c.serverHasOperations {
		return nil, nil
	}
	ctx, cancel := context.WithTimeout(ctx, checkLimit)
	defer cancel()
	var a answer
	err := tell(ctx, c.weft, request{Describe: true})
	if err == nil {
		a, err = c.answer(ctx)
	}
	if err != nil {
		return nil, fmt.Errorf("asking the other end to describe itself: %w", err)
	}
	return a.Host.printable(), nil
}

func (h HostInfo) printable() *HostInfo {
	return &HostInfo{printable(h.Version), printable(h.Platform), printable(h.Kernel), printable(h.LockedMemory), printable(h.Route)}
}

// printable returns text as one line that cannot control a terminal.
func printable(text string) string {
	return strings.Map(func(r rune) rune {
		if !strconv.IsPrint(r) {
			return '\uFFFD'
		}
		return r
	}, strings.ReplaceAll(text, "\n", "; "))
}
