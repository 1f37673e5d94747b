package connect

import (
	"log/slog"
	"strings"
	"testing"

	. "github.com/weft/weft/internal/testenv"
)

func TestOnlyLoopbackThatWasNotAskedForIsWarnedOf(t *testing.T) {
	for _, c := range []struct {
		asked, bound string
		warns        bool
	}{
		{"node1:0", "127.0.1.1:7", true},
		{"node1.example:7", "[::1]:7", true},
		{"node1:7", "192.0.2.1:7", false},
		{":7", "[::]:7", false},
		{"127.0.1.1:7", "127.0.1.1:7", false},
		{"[::1]:7", "[::1]:7", false},
		{"LocalHost.:7", "127.0.0.1:7", false},
		{"ip6-loopback:7", "[::1]:7", false},
	} {
		var log strings.Builder
		WarnOfLoopback(slog.New(slog.NewTextHandler(&log, nil)), c.asked, c.bound)
		Equal(t, "a warning for "+c.asked+" at "+c.bound, strings.Contains(log.String(), "level=WARN"), c.warns)
	}
}
