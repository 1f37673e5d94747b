package main

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"slices"
	"sync"
)

// tlsFiles has the last usable content of the files that the TLS flags name. The authorities are renewed apart from the
// certificate and its key, so that a fault in one does not hold up the other.
type tlsFiles struct {
	serverName string

	mu          sync.Mutex
	pair        pemValue[[]tls.Certificate]
	authorities pemValue[*x509.CertPool]
}

func readTLSFiles(o *securityOptions) (*tlsFiles, error) {
	f := &tlsFiles{serverName: o.serverName}
	if o.cert != "" {
		if err := f.pair.load(parsePair, pemFile{flag: "--tls-cert", path: o.cert}, pemFile{flag: "--tls-key", path: o.key}); err != nil {
			return nil, err
		}
	}
	if o.ca != "" {
		if err := f.authorities.load(parseAuthorities, pemFile{flag: "--tls-ca", path: o.ca}); err != nil {
			return nil, err
		}
	}
	return f, nil
}

func parsePair(files []pemFile) ([]tls.Certificate, error) {
	pair, err := tls.X509KeyPair(files[0].content, files[1].content)
	if err != nil {
		return nil, fmt.Errorf("--tls-cert and --tls-key: %w", err)
	}
	return []tls.Certificate{pair}, nil
}

func parseAuthorities(files []pemFile) (*x509.CertPool, error) {
	pool := x509.NewCertPool()
	if !pool.AppendCertsFromPEM(files[0].content) {
		return nil, fmt.Errorf("--tls-ca: %q has no PEM certificate", files[0].path)
	}
	return pool, nil
}

func (f *tlsFiles) config() *tls.Config {
	f.mu.Lock()
	defer f.mu.Unlock()
	cfg := &tls.Config{ServerName: f.serverName, MinVersion: tls.VersionTLS13, Certificates: f.pair.value}
	if pool := f.authorities.value; pool != nil {
		cfg.RootCAs, cfg.ClientCAs, cfg.ClientAuth = pool, pool, tls.RequireAndVerifyClientCert
	}
	return cfg
}

// reload compares contents, which costs little beside a handshake, and works however a file was replaced.
func (f *tlsFiles) reload(log *slog.Logger) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.pair.reload(log)
	f.authorities.reload(log)
}

// A pemValue is parsed from PEM files. The zero pemValue has no files, and never changes.
type pemValue[T any] struct {
	value   T
	files   []pemFile // with the contents that gave value
	parse   func([]pemFile) (T, error)
	problem string // why the files cannot be used now, as it was last logged
}

func (v *pemValue[T]) load(parse func([]pemFile) (T, error), files ...pemFile) (err error) {
	v.parse = parse
	if v.files, err = readAll(files); err == nil {
		v.value, err = parse(v.files)
	}
	return err
}

// reload keeps the value unless all its files are usable together. It logs each problem once.
func (v *pemValue[T]) reload(log *slog.Logger) {
	switch changed, err := v.renew(); {
	case err == nil:
		v.problem = ""
		if changed {
			log.Info("using renewed TLS files", "file", v.files[0].path)
		}
	case err.Error() != v.problem:
		v.problem = err.Error()
		log.Warn("cannot use the changed TLS files, so the previous ones stay in use", "err", err)
	}
}

func (v *pemValue[T]) renew() (changed bool, err error) {
	files, err := readAll(v.files)
	if err != nil || slices.EqualFunc(files, v.files, func(a, b pemFile) bool { return bytes.Equal(a.content, b.content) }) {
		return false, err
	}
	if i := slices.IndexFunc(files, pemFile.isCutShort); i >= 0 {
		return false, fmt.Errorf("%s: %q ends within a PEM block", files[i].flag, files[i].path)
	}
	value, err := v.parse(files)
	if err != nil {
		return false, err
	}
	v.value, v.files = value, files
	return true, nil
}

type pemFile struct {
	flag, path string
	content    []byte // nil until it has been read
}

// readAll returns the files with their present contents.
func readAll(files []pemFile) ([]pemFile, error) {
	files = slices.Clone(files)
	var failures error
	for i := range files {
		failures = errors.Join(failures, files[i].read())
	}
	return files, failures
}

// read reads a pipe or a device only once, since a second time would block or give nothing.
func (f *pemFile) read() error {
	info, err := os.Stat(f.path)
	if err == nil && !info.Mode().IsRegular() && f.content != nil {
		return nil
	}
	f.content, err = readCredential(f.flag, f.path)
	return err
}

// isCutShort finds a chain or a bundle that is half written, of which the parsers would take the whole blocks.
func (f pemFile) isCutShort() bool {
	block, rest := pem.Decode(f.content)
	for block != nil {
		block, rest = pem.Decode(rest)
	}
	begin, lastLine := []byte("-----BEGIN"), rest[bytes.LastIndexByte(rest, '\n')+1:]
	return bytes.Contains(rest, begin) || len(lastLine) > 0 && bytes.HasPrefix(begin, lastLine)
}
