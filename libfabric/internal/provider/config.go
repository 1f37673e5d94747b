//go:build linux

package provider

import (
	"cmp"
	"fmt"
	"log/slog"
	"math"
	"time"

	"github.com/weft/weft"
)

// LevelAlways is the level of the lines that the user must see, whatever FI_LOG_LEVEL says.
const LevelAlways = slog.LevelError

// The defaults let a message pass 100,000 unreceived ones of any length, twice over. They are limits, and reserve no memory.
const (
	defaultBudget     = min(4<<30, math.MaxInt)
	defaultMaxPending = 1 << 20
	defaultTimeout    = 30 * time.Second

	maxOperations = 1 << 24 // of a domain: the greatest depth of a CQ
)

// Config is the settings of a Domain. Each zero field means the default.
type Config struct {
	// These are the provider's parameters. loader/provider.c describes them.
	Secret             []byte
	Interface          string
	Transports         []string
	RDMADevice         string
	Timeout            time.Duration
	Budget, MaxPending int

	// These come from the domain's fi_info.
	IPv6             bool // addresses are sockaddr_in6
	ProviderKeys     bool // FI_MR_PROV_KEY
	VirtualAddresses bool // FI_MR_VIRT_ADDR

	Logger   *slog.Logger
	Deferred Deferred
}

func (c *Config) complete() error {
	c.Timeout = cmp.Or(c.Timeout, defaultTimeout)
	c.Budget = cmp.Or(c.Budget, defaultBudget)
	c.MaxPending = cmp.Or(c.MaxPending, defaultMaxPending)
	c.Logger = cmp.Or(c.Logger, slog.New(slog.DiscardHandler))
	const minBudget = 256 << 10
	switch {
	case c.Timeout < 0:
		return fmt.Errorf("%w: FI_WEFT_TIMEOUT is negative", weft.ErrOutOfRange)
	case c.Budget < minBudget:
		return fmt.Errorf("%w: FI_WEFT_BUDGET is at least %d bytes, not %d", weft.ErrOutOfRange, minBudget, c.Budget)
	case c.MaxPending < 1 || c.MaxPending > maxOperations:
		return fmt.Errorf("%w: FI_WEFT_MAX_PENDING is from 1 to %d, not %d", weft.ErrOutOfRange, maxOperations, c.MaxPending)
	}
	return nil
}

func (c *Config) weftConfig() *weft.Config {
	return &weft.Config{Secret: c.Secret, Transports: c.Transports, PeerTimeout: c.Timeout, Logger: c.Logger}
}
