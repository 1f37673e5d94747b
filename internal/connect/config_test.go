package connect

import (
	"log/slog"
	"testing"

	. "github.com/weft/weft/internal/testenv"
	"github.com/weft/weft/internal/transport"
)

func TestAZeroLoggerIsSilent(t *testing.T) {
	cfg := Must(NewConfig(&Config{Logger: &slog.Logger{}}))
	Equal(t, "the handler", cfg.Logger.Handler(), slog.DiscardHandler)
}

func TestANilOrZeroDriverIsNone(t *testing.T) {
	type driver struct{ transport.Provision } // as in package rdma
	for _, d := range []*driver{nil, {}} {
		ErrorSays(t, Must(NewConfig(&Config{RDMA: d})).Probe("rdma"), "no RDMA driver")
	}
}
