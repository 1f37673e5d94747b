package main

import (
	"crypto/tls"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/weft/weft"
	. "github.com/weft/weft/internal/testenv"
	"github.com/weft/weft/queue"
	"github.com/weft/weft/stream"
)

const (
	oldAuthority Authority = "old"
	newAuthority Authority = "new"
)

// issue writes "ca", "cert" and "key" to a new directory, which has the certificate's name.
func issue(t *testing.T, a Authority, name string) {
	a.WriteFiles(t, name)
	NoError(t, os.Mkdir(name, 0o700))
	for _, file := range []string{"ca", "cert", "key"} {
		NoError(t, os.Rename(file, name+"/"+file))
	}
}

// link points the symbolic link "live" at a directory in one step, as Kubernetes does for a secret.
func link(t *testing.T, dir string) {
	NoError(t, errors.Join(os.Symlink(dir, "next"), os.Rename("next", "live")))
}

// presented dials with a certificate from an authority, and returns the name in the listener's certificate.
func presented(t *testing.T, addr string, from Authority) (string, error) {
	cfg := from.Mutual("client")
	cfg.RootCAs.AddCert(oldAuthority.Root())
	cfg.RootCAs.AddCert(newAuthority.Root())
	d := Must(weft.Open(&weft.Config{TLS: cfg}))
	defer func() { NoError(t, d.Close()) }()
	p, err := Must(d.NewEndpoint(nil)).Dial(Context(t), addr)
	if err != nil {
		return "", err
	}
	return p.Info().TLS.PeerCertificates[0].Subject.CommonName, nil
}

func TestAListenerUsesRenewedCertificates(t *testing.T) {
	t.Chdir(t.TempDir())
	issue(t, oldAuthority, "first")
	issue(t, oldAuthority, "second")
	issue(t, newAuthority, "third")
	link(t, "first")
	socket := HoldSocket(t, "tcp", "127.0.0.1:0")
	server := startService(t, weftCommand(t, "perf --listen fd://3 --tls-cert live/cert --tls-key live/key --tls-ca live/ca"), socket)
	expect := func(name string, from Authority) {
		t.Helper()
		got, err := presented(t, socket.Addr, from)
		NoError(t, err)
		Equal(t, "the certificate", got, name)
	}
	expect("first", oldAuthority)

	// The key comes after the certificate.
	NoError(t, os.Rename("second/cert", "live/cert"))
	expect("first", oldAuthority)
	expect("first", oldAuthority)
	Equal(t, "the warnings", strings.Count(server.logged(), "does not match"), 1)
	NoError(t, os.Remove("live/key"))
	expect("first", oldAuthority)
	NoError(t, os.Rename("second/key", "live/key"))
	server.signal(syscall.SIGHUP)
	server.awaitLog("using renewed")
	expect("second", oldAuthority)

	// A bundle is half written, so that it has the new authority and not yet the old one.
	bundle := append(Must(os.ReadFile("third/ca")), Must(os.ReadFile("live/ca"))...)
	for _, length := range []int{0, 100, len(Must(os.ReadFile("third/ca"))) + 3, len(bundle) - 100} {
		NoError(t, os.WriteFile("live/ca", bundle[:length], 0o600))
		expect("second", oldAuthority)
	}
	NoError(t, os.WriteFile("live/ca", bundle, 0o600))
	expect("second", newAuthority)

	link(t, "third")
	expect("third", newAuthority)
	_, err := presented(t, socket.Addr, oldAuthority)
	ErrorIs(t, err, weft.ErrDenied)
	server.stop()
}

func TestAKeyFromAPipeIsReadOnce(t *testing.T) {
	t.Chdir(t.TempDir())
	oldAuthority.WriteFiles(t, "first")
	NoError(t, syscall.Mkfifo("pipe", 0o600))
	written := Go(func() error { return os.WriteFile("pipe", Must(os.ReadFile("key")), 0o600) })
	socket := HoldSocket(t, "tcp", "127.0.0.1:0")
	host := startService(t, weftCommand(t, "queue serve --addr fd://3 --tls-cert cert --tls-key pipe"), socket)
	NoError(t, Await(t, written))
	chain := append(Must(os.ReadFile("cert")), pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: oldAuthority.Root().Raw})...)
	NoError(t, os.WriteFile("cert", chain, 0o600))
	succeeds(t, "", "ls --tls-ca ca --addr "+socket.Addr)
	host.awaitLog("using renewed")
}

func TestAProxyDialsWithRenewedCertificates(t *testing.T) {
	t.Chdir(t.TempDir())
	issue(t, oldAuthority, "first")
	issue(t, newAuthority, "second")
	link(t, "first")
	exit := HoldSocket(t, "tcp", "127.0.0.1:0")
	proxy := startService(t, weftCommand(t, "proxy plain://127.0.0.1:0 "+exit.Addr+" --tls-cert live/cert --tls-key live/key --tls-ca live/ca"))
	entrance := strings.TrimPrefix(proxy.Line(), "listening on ")
	for _, c := range []struct {
		dir    string
		server *tls.Config
	}{{"first", oldAuthority.Mutual("server")}, {"second", newAuthority.Mutual("server")}} {
		link(t, c.dir)
		l := Must(stream.Listen(fmt.Sprint("fd://", exit.FD), &stream.Config{Config: weft.Config{TLS: c.server}}))
		served := Go(func() error {
			conn, err := l.AcceptConn()
			if err != nil {
				return err
			}
			_, err = io.WriteString(conn, conn.Info().TLS.PeerCertificates[0].Subject.CommonName)
			return errors.Join(err, conn.Close())
		})
		name, err := io.ReadAll(dialOrdinary(t, entrance))
		NoError(t, errors.Join(err, l.Close(), Await(t, served)))
		Equal(t, "the proxy's certificate", string(name), c.dir)
	}
}

func TestAWorkerSurvivesSIGHUPAndReconnectsWithARenewedCertificate(t *testing.T) {
	t.Chdir(t.TempDir())
	issue(t, oldAuthority, "first")
	issue(t, oldAuthority, "second")
	link(t, "first")
	socket, names := HoldSocket(t, "tcp", "127.0.0.1:0"), make(chan string, 1)
	domain := Must(weft.Open(&weft.Config{TLS: oldAuthority.Mutual("server")}))
	defer func() { NoError(t, domain.Close()) }()
	serve := func() *queue.Host {
		host := Must(queue.NewHost(domain, &queue.HostConfig{StateFile: "state", Accept: func(info weft.PeerInfo) error {
			names <- info.TLS.PeerCertificates[0].Subject.CommonName
			return nil
		}}))
		Must(host.NewClient().Ensure(Context(t), "q", nil))
		Must(host.Listen(fmt.Sprint("fd://", socket.FD)))
		return host
	}
	host := serve()
	worker := startService(t, weftCommand(t, "queue work q --addr "+socket.Addr+" --tls-cert live/cert --tls-key live/key --tls-ca live/ca -- true"))
	Equal(t, "the worker's certificate", Await(t, names), "first")
	worker.signal(syscall.SIGHUP)
	link(t, "second")
	NoError(t, host.Close())
	host = serve()
	Equal(t, "the worker's certificate", Await(t, names), "second")
	worker.stop()
	NoError(t, host.Close())
}

func TestASessionIsNotResumedOnceItsAuthorityIsRemoved(t *testing.T) {
	t.Chdir(t.TempDir())
	issue(t, newAuthority, "next")
	oldAuthority.WriteFiles(t, "first")
	socket := HoldSocket(t, "tcp", "127.0.0.1:0")
	startService(t, weftCommand(t, "perf --listen fd://3 --tls-cert cert --tls-key key --tls-ca ca"), socket)
	cfg := oldAuthority.Mutual("client")
	cfg.ClientSessionCache = tls.NewLRUClientSessionCache(1)
	d := Must(weft.Open(&weft.Config{TLS: cfg}))
	defer func() { NoError(t, d.Close()) }()
	e := Must(d.NewEndpoint(nil))
	for _, resumed := range []bool{false, true} {
		Equal(t, "the session is resumed", Must(e.Dial(Context(t), socket.Addr)).Info().TLS.DidResume, resumed)
	}
	NoError(t, os.Rename("next/ca", "ca"))
	_, err := e.Dial(Context(t), socket.Addr)
	ErrorIs(t, err, weft.ErrDenied)
}

func TestAProxyWithholdsACertificateThatTheListenerWouldRefuse(t *testing.T) {
	t.Chdir(t.TempDir())
	issue(t, oldAuthority, "listener")
	issue(t, newAuthority, "proxy")
	cfg := oldAuthority.Mutual("server")
	cfg.ClientAuth = tls.VerifyClientCertIfGiven
	l := Must(stream.Listen("127.0.0.1:0", &stream.Config{Config: weft.Config{TLS: cfg}}))
	served := Go(func() error {
		conn, err := l.Accept()
		if err != nil {
			return err
		}
		_, err = io.WriteString(conn, "hello")
		return errors.Join(err, conn.Close())
	})
	flags := " --tls-cert proxy/cert --tls-key proxy/key --tls-ca listener/ca"
	proxy := startService(t, weftCommand(t, "proxy plain://127.0.0.1:0 "+l.Addr().String()+flags))
	greeting, err := io.ReadAll(dialOrdinary(t, strings.TrimPrefix(proxy.Line(), "listening on ")))
	NoError(t, errors.Join(err, l.Close(), Await(t, served)))
	Equal(t, "the greeting", string(greeting), "hello")
}

func TestOnlyAFileThatEndsWithinABlockIsCutShort(t *testing.T) {
	block := string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: oldAuthority.Root().Raw}))
	cutShort := func(text string) bool { return pemFile{content: []byte(text)}.isCutShort() }
	for _, between := range []string{"", "\n", "# a comment\n", "---\nServer certificate\n---\n"} { // the last is from openssl s_client
		Equal(t, fmt.Sprintf("a file that ends with %q is cut short", between), cutShort(block+between), false)
		for n := 1; n < len(block)-1; n++ {
			Equal(t, fmt.Sprintf("a file that ends with %q is cut short", between+block[:n]), cutShort(block+between+block[:n]), true)
		}
	}
}
