package collective

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"net/netip"
	"os"
	"strings"

	"github.com/weft/weft"
	"github.com/weft/weft/internal/launch"
)

// Config is the settings of [Join]. A nil Config, and each zero field, means the default.
type Config struct {
	_ struct{}

	// Config is that of the group's domain. Without a Secret, that in the environment variable WEFT_SECRET is used. A job of several
	// hosts needs a Secret, TLS or Insecure, unless its launcher speaks PMI.
	weft.Config

	// Rank and Size, unless Size is 0, say who this process is, in the place of a launcher.
	Rank, Size int
	// Job is added to the launcher's name for the job. Ranks meet only those with the same. With Size and without Addr, the job is
	// on this host, and meets under that name.
	Job string
	// Addr is where rank 0 waits for the others: "host:port", or "shm://name" on one host. If the host is a name other than Host,
	// it listens on all its addresses. The default is WEFT_ADDR, or else comes from the launcher.
	Addr string
	// Host is the name or IP address at which this rank listens for other hosts, and so selects a network. The default is
	// WEFT_HOST, or else it listens on all, and is dialled at the address from which it reaches rank 0.
	Host string
}

// A plan is a Config with what the environment adds.
type plan struct {
	launch.Job
	domain weft.Config
	host   string
	// addrGiven is true if the user has chosen where to meet.
	addrGiven bool
}

func newPlan(ctx context.Context, cfg *Config) (p *plan, err error) {
	cfg = cmp.Or(cfg, &Config{})
	p = &plan{domain: cfg.Config, host: cmp.Or(cfg.Host, os.Getenv("WEFT_HOST"))}
	if net.ParseIP(p.host).IsUnspecified() {
		p.host = ""
	}
	if secret := strings.TrimRight(os.Getenv("WEFT_SECRET"), "\r\n"); secret != "" && len(cfg.Secret) == 0 {
		p.domain.Secret = []byte(secret)
	}
	switch {
	case cfg.Size == 0 && cfg.Rank == 0:
		if p.Job, err = launch.Find(ctx, os.Getenv); err != nil {
			return nil, err
		}
	case cfg.Size < 1 || cfg.Size > launch.MaxSize || cfg.Rank < 0 || cfg.Rank >= cfg.Size:
		return nil, fmt.Errorf("%w: Config has rank %d of %d, and a job has 1 to %d ranks, which count from 0", weft.ErrOutOfRange,
			cfg.Rank, cfg.Size, launch.MaxSize)
	default:
		p.Job = launch.Job{Rank: cfg.Rank, Size: cfg.Size, OneHost: cfg.Job != ""}
	}
	if cfg.Job != "" {
		p.Name = strings.TrimSpace(p.Name + " " + cfg.Job)
	}
	addr := cfg.Addr
	if addr == "" && (cfg.Size == 0 || cfg.Job == "") {
		addr = os.Getenv("WEFT_ADDR")
	}
	if addr != "" {
		p.Addr, p.addrGiven, p.OneHost = addr, true, isLocal(addr)
	}
	p.OneHost = p.OneHost || p.Size == 1
	return p, nil
}

// isLocal reports whether only this host can reach an address.
func isLocal(addr string) bool {
	host, _ := splitAddr(addr)
	ip, err := netip.ParseAddr(host)
	return strings.HasPrefix(addr, "shm://") || host == "localhost" || err == nil && ip.IsLoopback()
}

// splitAddr returns the host and port of an address, or nothing if it has none.
func splitAddr(addr string) (host, port string) {
	scheme, rest, found := strings.Cut(addr, "://")
	if found && scheme != "shm" {
		addr = rest
	} else if found {
		return "", ""
	}
	host, port, _ = net.SplitHostPort(addr)
	return host, port
}

// allows reports whether the job's domain may use a transport.
func (p *plan) allows(transport string) bool { return launch.Allows(p.domain.Transports, transport) }

// secured reports whether the user has said who may connect from other hosts.
func (p *plan) secured() bool {
	return len(p.domain.Secret) > 0 || p.domain.TLS != nil || p.domain.Insecure
}

// listenAddr returns where the rank's endpoints listen.
func (p *plan) listenAddr() string {
	switch {
	case !p.OneHost:
		return net.JoinHostPort(p.host, "0")
	case p.allows("shm"):
		return "shm://"
	}
	return "127.0.0.1:0"
}
