package testenv

import (
	"crypto/ed25519"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"math/big"
	"net"
	"os"
	"testing"
	"time"
)

// An Authority issues certificates. Its keys follow from its name, so that every process of a test has the same.
type Authority string

func keyOf(name string) ed25519.PrivateKey {
	seed := sha256.Sum256([]byte(name))
	return ed25519.NewKeyFromSeed(seed[:])
}

func template(name string) *x509.Certificate {
	return &x509.Certificate{
		SerialNumber: big.NewInt(1), Subject: pkix.Name{CommonName: name},
		NotBefore: time.Date(2020, 1, 1, 0, 0, 0, 0, time.UTC), NotAfter: time.Date(2120, 1, 1, 0, 0, 0, 0, time.UTC),
	}
}

// Root returns the authority's own certificate.
func (a Authority) Root() *x509.Certificate {
	root, key := template(string(a)), keyOf(string(a))
	root.IsCA, root.BasicConstraintsValid, root.KeyUsage = true, true, x509.KeyUsageCertSign
	return Must(x509.ParseCertificate(Must(x509.CreateCertificate(nil, root, root, key.Public(), key))))
}

// Issue returns a certificate for a name, which is also good for 127.0.0.1 and ::1.
func (a Authority) Issue(name string) tls.Certificate {
	leaf, key := template(name), keyOf(string(a)+"/"+name)
	leaf.DNSNames, leaf.IPAddresses = []string{name}, []net.IP{net.IPv4(127, 0, 0, 1), net.IPv6loopback}
	der := Must(x509.CreateCertificate(nil, leaf, a.Root(), key.Public(), keyOf(string(a))))
	return tls.Certificate{Certificate: [][]byte{der}, PrivateKey: key}
}

// Mutual returns the settings of an end with a name, which trusts only this authority, dialling and listening.
func (a Authority) Mutual(name string) *tls.Config {
	roots := x509.NewCertPool()
	roots.AddCert(a.Root())
	return &tls.Config{
		Certificates: []tls.Certificate{a.Issue(name)}, RootCAs: roots, ClientCAs: roots, ClientAuth: tls.RequireAndVerifyClientCert,
		CurvePreferences: []tls.CurveID{tls.X25519}, // tests make many connections
	}
}

// WriteFiles writes "ca", and the "cert" and "key" for a name, to the working directory.
func (a Authority) WriteFiles(tb testing.TB, name string) {
	cert := a.Issue(name)
	for file, block := range map[string]*pem.Block{
		"ca": {Type: "CERTIFICATE", Bytes: a.Root().Raw}, "cert": {Type: "CERTIFICATE", Bytes: cert.Certificate[0]},
		"key": {Type: "PRIVATE KEY", Bytes: Must(x509.MarshalPKCS8PrivateKey(cert.PrivateKey))},
	} {
		NoError(tb, os.WriteFile(file, pem.EncodeToMemory(block), 0o600))
	}
}
