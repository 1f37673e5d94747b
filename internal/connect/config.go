package connect

import (
	"cmp"
	"crypto/tls"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"math/bits"
	"os"
	"reflect"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/weft/weft/internal/errs"
	"github.com/weft/weft/internal/transport"
)

const (
	defaultPeerTimeout = 10 * time.Second
	defaultLinger      = 3 * time.Second
)

// Config has the fields of weft.Config, which documents them, with the defaults filled in.
type Config struct {
	Secret               []byte
	TLS                  *tls.Config
	Insecure             bool
	AllowUIDs, AllowGIDs []int
	SocketMode           fs.FileMode
	Transports           []string
	RDMA                 transport.Provider
	PeerTimeout, Linger  time.Duration
	MaxSpin              time.Duration
	Logger               *slog.Logger

	fromEnvironment []string // the transports that transportsVariable names
}

// Transports lists every transport that an address can name, the fastest first.
var Transports = []string{"shm", "rdma", "tcp"}

// transportsVariable restricts the transports from the environment.
const transportsVariable = "WEFT_TRANSPORTS"

// NewConfig returns a checked copy of a weft.Config, which may be nil. The blank field of that type, which forbids
// unkeyed literals, forbids a conversion too.
func NewConfig[Public any](public *Public) (*Config, error) {
	c := &Config{fromEnvironment: strings.Fields(strings.ReplaceAll(os.Getenv(transportsVariable), ",", " "))}
	if public != nil {
		for field, value := range reflect.ValueOf(public).Elem().Fields() {
			if field.IsExported() && !value.IsZero() {
				reflect.ValueOf(c).Elem().FieldByName(field.Name).Set(value)
			}
		}
	}
	if err := c.check(); err != nil {
		return nil, err
	}
	c.Secret, c.Transports = slices.Clone(c.Secret), slices.Clone(c.Transports)
	c.AllowUIDs, c.AllowGIDs = slices.Clone(c.AllowUIDs), slices.Clone(c.AllowGIDs)
	if len(c.AllowUIDs)+len(c.AllowGIDs) > 0 {
		c.SocketMode = cmp.Or(c.SocketMode, 0o666)
	}
	c.SocketMode = cmp.Or(c.SocketMode, 0o600)
	c.PeerTimeout = cmp.Or(c.PeerTimeout, defaultPeerTimeout)
	c.Linger = cmp.Or(c.Linger, defaultLinger)
	if isBlank(c.Logger) {
		c.Logger = slog.New(slog.DiscardHandler)
	}
	if isBlank(c.RDMA) {
		c.RDMA = nil
	}
	c.warnOfOpenSettings()
	return c, nil
}

// warnOfOpenSettings logs the settings that look like a check, and are none. Programs that run with them must keep
// working, so they are no errors.
func (cfg *Config) warnOfOpenSettings() {
	if cfg.Secret != nil && len(cfg.Secret) == 0 {
		cfg.Logger.Warn("weft: Config.Secret is empty, so no secret is asked for; set it to nil if that is meant")
	}
	if t := cfg.TLS; t != nil && t.ClientCAs != nil && t.ClientAuth == tls.NoClientCert && t.GetConfigForClient == nil {
		cfg.Logger.Warn("weft: Config.TLS has ClientCAs and no ClientAuth, so a listener asks for no certificate")
	}
}

// isBlank reports whether v is nil, a nil pointer or a pointer to a zero value, none of which can be used.
func isBlank[T any](v T) bool {
	value := reflect.Indirect(reflect.ValueOf(v))
	return !value.IsValid() || value.IsZero()
}

func (cfg *Config) check() error {
	switch {
	case cfg.PeerTimeout < 0 || cfg.Linger < 0:
		return fmt.Errorf("%w: Config.PeerTimeout and Config.Linger cannot be negative", errs.ErrOutOfRange)
	case cfg.SocketMode != cfg.SocketMode.Perm():
		return fmt.Errorf("%w: Config.SocketMode is %v, but takes only permission bits", errs.ErrOutOfRange, cfg.SocketMode)
	}
	return cmp.Or(checkTransports("Config.Transports", cfg.Transports), checkTransports(transportsVariable, cfg.fromEnvironment))
}

func checkTransports(setting string, names []string) error {
	for _, name := range names {
		if !slices.Contains(Transports, name) {
			return fmt.Errorf("weft: %s names %q, which is none of %q", setting, name, Transports)
		}
	}
	return nil
}

// permits reports why cfg rules out a transport.
func (cfg *Config) permits(name string) error {
	leftOut := func(names []string) bool { return len(names) > 0 && !slices.Contains(names, name) }
	switch {
	case leftOut(cfg.Transports):
		return fmt.Errorf("%w: Config.Transports leaves out %s", errors.ErrUnsupported, name)
	case leftOut(cfg.fromEnvironment):
		return fmt.Errorf("%w: %s leaves out %s", errors.ErrUnsupported, transportsVariable, name)
	case name == "shm" && bits.UintSize < 64:
		return fmt.Errorf("%w: shared memory needs a 64-bit program, and this one is built for %s", errors.ErrUnsupported, runtime.GOARCH)
	case name == "rdma" && cfg.RDMA == nil:
		return fmt.Errorf("%w: this program has no RDMA driver; Config.RDMA takes one from package rdma", errors.ErrUnsupported)
	}
	return nil
}
