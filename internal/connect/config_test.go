package connect

import (
	"crypto/tls"
	"errors"
	"log/slog"
	"strings"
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

func TestSettingsThatCheckNothingAreWarnedOf(t *testing.T) {
	logOf := func(cfg Config) string {
		var log strings.Builder
		cfg.Logger = slog.New(slog.NewTextHandler(&log, nil))
		Must(NewConfig(&cfg))
		return log.String()
	}
	mutual := Authority("trusted").Mutual("peer")
	Equal(t, "the log of the defaults", logOf(Config{}), "")
	Equal(t, "the log of sound settings", logOf(Config{Secret: []byte("x"), TLS: mutual}), "")
	ErrorSays(t, errors.New(logOf(Config{Secret: []byte{}})), "WARN", "Config.Secret is empty")
	ErrorSays(t, errors.New(logOf(Config{TLS: &tls.Config{ClientCAs: mutual.ClientCAs}})), "WARN", "no ClientAuth")
}
