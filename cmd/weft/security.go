package main

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/weft/weft"
	"github.com/weft/weft/internal/connect"
)

// secretVariable holds a secret. None is ever an argument, which every user of a host can see.
const secretVariable = "WEFT_SECRET"

// securityOptions are the flags of every command that listens or dials.
type securityOptions struct {
	secretFile                string
	cert, key, ca, serverName string
	tls, insecure             bool
	rdma                      rdmaOptions
}

var securityFlags = []string{"secret-file", "tls", "tls-cert", "tls-key", "tls-ca", "tls-server-name", "insecure"}

func (o *securityOptions) register(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.StringVar(&o.secretFile, "secret-file", "", "`file` with the secret that both ends must know (default: $"+secretVariable+")")
	flags.BoolVar(&o.tls, "tls", false, "use TLS; each of the next four implies it")
	flags.StringVar(&o.cert, "tls-cert", "", "PEM `file` with this end's certificate")
	flags.StringVar(&o.key, "tls-key", "", "PEM `file` with its key")
	flags.StringVar(&o.ca, "tls-ca", "", "PEM `file` with the authorities to trust; a listener then requires client certificates")
	flags.StringVar(&o.serverName, "tls-server-name", "", "the `name` that the listener's certificate must have (default: its host)")
	flags.BoolVar(&o.insecure, "insecure", false, "allow listening beyond loopback with neither a secret nor TLS")
	o.rdma.register(cmd)
	cmd.MarkFlagsRequiredTogether("tls-cert", "tls-key")
}

// checkTLSSwitch refuses --tls=false beside a flag that implies TLS, since one of the two would have to be ignored.
func checkTLSSwitch(flags *pflag.FlagSet) (err error) {
	if on, _ := flags.GetBool("tls"); on || !flags.Changed("tls") {
		return nil
	}
	flags.Visit(func(f *pflag.Flag) {
		if strings.HasPrefix(f.Name, "tls-") {
			err = fmt.Errorf("--tls=false contradicts --%s, which implies TLS", f.Name)
		}
	})
	return err
}

func (o *securityOptions) config() (cfg weft.Config, err error) {
	cfg.Insecure = o.insecure
	if cfg.Secret, err = o.secret(); err == nil && (o.tls || o.cert+o.ca+o.serverName != "") {
		cfg.TLS, err = o.tlsConfig()
	}
	if err == nil {
		cfg.RDMA, err = o.rdma.driver()
	}
	return cfg, err
}

// secret takes a line ending off the variable too, as Kubernetes fills one with the bytes of a file.
func (o *securityOptions) secret() ([]byte, error) {
	if o.secretFile != "" {
		return weft.ReadSecretFile(o.secretFile)
	}
	text, set := os.LookupEnv(secretVariable)
	if !set {
		return nil, nil
	}
	return []byte(strings.TrimRight(text, "\r\n")), nil
}

func (o *securityOptions) tlsConfig() (*tls.Config, error) {
	cfg := &tls.Config{ServerName: o.serverName, MinVersion: tls.VersionTLS13}
	if o.cert != "" {
		cert, certErr := readCredential("--tls-cert", o.cert)
		key, keyErr := readCredential("--tls-key", o.key)
		if err := errors.Join(certErr, keyErr); err != nil {
			return nil, err
		}
		pair, err := tls.X509KeyPair(cert, key)
		if err != nil {
			return nil, fmt.Errorf("--tls-cert and --tls-key: %w", err)
		}
		cfg.Certificates = []tls.Certificate{pair}
	}
	if o.ca != "" {
		roots, err := readCredential("--tls-ca", o.ca)
		if err != nil {
			return nil, err
		}
		if cfg.RootCAs = x509.NewCertPool(); !cfg.RootCAs.AppendCertsFromPEM(roots) {
			return nil, fmt.Errorf("--tls-ca: %q has no PEM certificate", o.ca)
		}
		cfg.ClientCAs, cfg.ClientAuth = cfg.RootCAs, tls.RequireAndVerifyClientCert
	}
	return cfg, nil
}

func readCredential(flag, path string) ([]byte, error) {
	content, err := connect.ReadCredential(path)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", flag, err)
	}
	return content, nil
}
