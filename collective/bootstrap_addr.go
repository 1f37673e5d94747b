package collective

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"os"
	"strconv"
	"strings"

	"github.com/weft/weft"
	"github.com/weft/weft/internal/launch"
)

// locateRankZero finds out where rank 0 waits for the others. There, it starts to listen.
func (m *bootstrap) locateRankZero(ctx context.Context) error {
	if m.Store != nil {
		defer func() { _ = m.Store.Close() }()
	}
	switch {
	case m.Size == 1:
		return nil
	case m.addrGiven:
	case m.OneHost && launch.Allows(nil, "shm"):
		m.Addr = "shm://weft-job-" + digest(m.Name, fmt.Sprint(os.Geteuid()))
	case m.Store != nil:
		return m.locateThroughStore(ctx)
	case m.Addr == "":
		return errors.New("the ranks cannot find each other: set WEFT_ADDR, or Config.Addr, to a host:port at which rank 0 can listen")
	}
	if err := checkAddr(m.Addr); err != nil {
		return err
	}
	if !m.OneHost && !m.secured() && m.Store != nil && m.Store.Private() {
		return m.locateThroughStore(ctx)
	}
	return m.open()
}

// locateThroughStore has rank 0 pass on its address, and a new secret if the job needs one and the store can keep it.
func (m *bootstrap) locateThroughStore(ctx context.Context) (err error) {
	var secret string
	if !m.secured() && m.Store.Private() {
		secret = rand.Text()
	}
	if m.Rank == 0 {
		if err := m.openWith(secret); err != nil {
			return err
		}
	} else if err := m.checkSecured(secret); err != nil {
		return err
	}
	shared, err := m.Store.Share(ctx, m.Addr+","+secret)
	if err != nil || m.Rank == 0 {
		return err
	}
	m.Addr, secret, _ = strings.Cut(shared, ",")
	return m.openWith(secret)
}

func (m *bootstrap) openWith(secret string) error {
	if secret != "" {
		m.domain.Secret = []byte(secret)
	}
	return m.open()
}

func (m *bootstrap) checkSecured(secret string) error {
	if m.OneHost || m.secured() || secret != "" {
		return nil
	}
	return fmt.Errorf("%w: a job of several hosts needs a secret: set WEFT_SECRET to the same long random text for all ranks, or "+
		"set Secret, TLS or Insecure in the Config", weft.ErrDenied)
}

// open opens the bootstrap's own domain, whose connections all end with it.
func (m *bootstrap) open() (err error) {
	if err := m.checkSecured(""); err != nil {
		return err
	}
	cfg := m.domain
	if strings.HasPrefix(m.Addr, "shm://") {
		cfg.Transports = nil // those are for the job's data
	}
	if m.allows("tcp") {
		cfg.RDMA = nil // a few messages are not worth a queue pair for each rank
	}
	if m.own, err = weft.Open(&cfg); err != nil {
		return err
	}
	if m.endpoint, err = m.own.NewEndpoint(&weft.EndpointConfig{MaxMessage: maxBootstrapMessage}); err != nil || m.Rank != 0 {
		return err
	}
	if m.Addr == "" {
		return m.listenAtFreePort()
	}
	at := m.Addr
	if host, port := splitAddr(at); !m.OneHost && host != m.host && net.ParseIP(host) == nil {
		at = ":" + port // a name can resolve to loopback here, or to nothing yet
	}
	m.listener, err = m.endpoint.Listen(at)
	return err
}

func (m *bootstrap) listenAtFreePort() (err error) {
	host := m.host
	if m.OneHost {
		host = "127.0.0.1"
	}
	if m.listener, err = m.endpoint.Listen(net.JoinHostPort(host, "0")); err == nil && host == "" {
		host, err = os.Hostname()
	}
	if err == nil {
		m.Addr = net.JoinHostPort(host, portOf(m.listener))
	}
	return err
}

// checkAddr refuses an address at which no rank could ever be found.
func checkAddr(addr string) error {
	host, port := splitAddr(addr)
	if n, err := strconv.ParseUint(port, 10, 16); host != "" && err == nil && n > 0 {
		return nil
	}
	if name, local := strings.CutPrefix(addr, "shm://"); local && name != "" {
		return nil
	}
	return fmt.Errorf("%w: the address of rank 0 is %q, which is neither host:port nor shm://name", weft.ErrOutOfRange, addr)
}
