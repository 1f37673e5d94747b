package main

import (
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

// config returns the settings with the certificates as they are now. A command that serves calls service.config instead.
func (o *securityOptions) config() (weft.Config, error) {
	cfg, _, err := o.load()
	return cfg, err
}

// load also returns the files behind cfg.TLS, or nil if there is no TLS.
func (o *securityOptions) load() (cfg weft.Config, files *tlsFiles, err error) {
	cfg.Insecure = o.insecure
	if cfg.Secret, err = o.secret(); err == nil && (o.tls || o.cert+o.ca+o.serverName != "") {
		files, err = readTLSFiles(o)
	}
	if err != nil {
		return cfg, nil, err
	}
	if files != nil {
		cfg.TLS = files.config()
	}
	cfg.RDMA, err = o.rdma.driver()
	return cfg, files, err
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

func readCredential(flag, path string) ([]byte, error) {
	content, err := connect.ReadCredential(path)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", flag, err)
	}
	return content, nil
}
