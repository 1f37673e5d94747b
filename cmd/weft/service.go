package main

import (
	"context"
	"crypto/tls"
	"log/slog"
	"os"
	"os/signal"
	"sync"
	"syscall"

	"github.com/coreos/go-systemd/v22/daemon"
	"github.com/spf13/cobra"

	"github.com/weft/weft"
)

// A service is what the commands that serve have in common: they survive SIGHUP, use renewed certificates, and tell
// systemd when they are ready and when they stop.
type service struct {
	log      *slog.Logger
	onHangup func() // may be replaced before ready; by default it reads the certificates again

	files   *tlsFiles // nil without TLS
	hangups chan os.Signal
	life    context.Context
	stop    context.CancelFunc
	running sync.WaitGroup
}

// newService comes first in a command. SIGHUP is then caught until the process exits, so that it cannot cut a slow start
// or stop short either.
func newService(cmd *cobra.Command) *service {
	s := &service{log: infoLog(cmd), hangups: make(chan os.Signal, 1)}
	s.onHangup = func() { s.currentTLS() }
	s.life, s.stop = context.WithCancel(cmd.Context())
	signal.Notify(s.hangups, syscall.SIGHUP)
	return s
}

// config returns settings with which a listener follows the certificate files.
func (s *service) config(o *securityOptions) (cfg weft.Config, err error) {
	cfg, s.files, err = o.load()
	if err == nil {
		cfg.TLS = s.currentTLS()
	}
	return cfg, err
}

// currentTLS returns the TLS settings as the files have them now, or nil without TLS. A listener that has them asks again
// for each connection, and so does a dialler for its own certificate. crypto/tls has no callback for a dialler's authorities.
func (s *service) currentTLS() *tls.Config {
	if s.files == nil {
		return nil
	}
	s.files.reload(s.log)
	cfg := s.files.config()
	if len(cfg.Certificates) > 0 { // without one, Listen must still refuse
		cfg.GetConfigForClient = func(*tls.ClientHelloInfo) (*tls.Config, error) { return s.currentTLS(), nil }
		cfg.GetClientCertificate = s.clientCertificate
	}
	return cfg
}

// clientCertificate sends none where the listener would refuse it, as crypto/tls does without a callback.
func (s *service) clientCertificate(request *tls.CertificateRequestInfo) (*tls.Certificate, error) {
	if cert := &s.currentTLS().Certificates[0]; request.SupportsCertificate(cert) == nil {
		return cert, nil
	}
	return new(tls.Certificate), nil
}

// ready tells systemd that the command serves. It is told of the stop when the command is interrupted, or at close.
func (s *service) ready() {
	s.notify(daemon.SdNotifyReady)
	s.running.Go(func() {
		for {
			select {
			case <-s.hangups:
				s.onHangup()
			case <-s.life.Done():
				s.notify(daemon.SdNotifyStopping)
				return
			}
		}
	})
}

func (s *service) notify(state string) {
	if _, err := daemon.SdNotify(false, state); err != nil {
		s.log.Warn("cannot notify the service manager", "state", state, "err", err)
	}
}

func (s *service) close() {
	s.stop()
	s.running.Wait()
}
