package weft_test

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"io"
	"net"
	"net/http"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/weft/weft"
	"github.com/weft/weft/internal/connect"
	. "github.com/weft/weft/internal/testenv"
	"github.com/weft/weft/internal/wire"
)

const (
	loopback = "tcp://127.0.0.1:0"

	trusted, stranger Authority = "trusted", "stranger"
)

var secret = []byte("a secret that is long enough")

func changed(cfg *tls.Config, change func(*tls.Config)) *tls.Config {
	change(cfg)
	return cfg
}

func TestEachWayToFailAuthenticationHasItsOwnError(t *testing.T) {
	server, client := trusted.Mutual("server"), func() *tls.Config { return trusted.Mutual("client") }
	for says, c := range map[string]struct{ listener, dialler weft.Config }{
		"the dialler has the wrong secret":                    {weft.Config{Secret: secret}, weft.Config{Secret: []byte("a guess")}},
		"the listener has a secret, and the dialler has none": {weft.Config{Secret: secret}, weft.Config{}},
		"the dialler has a secret, and the listener has none": {weft.Config{}, weft.Config{Secret: secret}},
		"the listener uses TLS, and the dialler does not":     {weft.Config{TLS: server}, weft.Config{}},
		"the dialler uses TLS, and the listener does not":     {weft.Config{}, weft.Config{TLS: client()}},
		"wrong secret":                 {weft.Config{TLS: server, Secret: secret}, weft.Config{TLS: client(), Secret: []byte("a guess")}},
		"signed by unknown authority":  {weft.Config{TLS: stranger.Mutual("server")}, weft.Config{TLS: client()}},
		"valid for server, not a.test": {weft.Config{TLS: server}, weft.Config{TLS: changed(client(), func(c *tls.Config) { c.ServerName = "a.test" })}},
		"certificate required":         {weft.Config{TLS: server}, weft.Config{TLS: changed(client(), func(c *tls.Config) { c.Certificates = nil })}},
		"unknown certificate authority": {weft.Config{TLS: server}, weft.Config{TLS: changed(client(), func(c *tls.Config) {
			forged := stranger.Issue("client")
			c.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return &forged, nil }
		})}},
	} {
		for _, form := range []string{loopback, "127.0.0.1:0"} {
			listener := newEndpoint(t, &c.listener)
			_, err := newEndpoint(t, &c.dialler).Dial(Context(t), Must(listener.Listen(form)).Addr().String())
			ErrorSays(t, err, says)
			ErrorIs(t, err, weft.ErrDenied)
			Equal(t, "peers admitted", len(listener.Peers()), 0)
		}
	}
	_, err := newEndpoint(t, &weft.Config{TLS: client()}).Dial(Context(t), echoServer(t, &weft.Config{TLS: stranger.Mutual("s")}, loopback))
	_, ok := errors.AsType[x509.UnknownAuthorityError](err)
	Equal(t, "the cause can be had", ok, true)
}

func TestTLSTellsWhoThePeerIs(t *testing.T) {
	for _, version := range []uint16{tls.VersionTLS12, tls.VersionTLS13} {
		cfg := func(name string) *weft.Config {
			return &weft.Config{Secret: secret, TLS: changed(trusted.Mutual(name), func(c *tls.Config) { c.MaxVersion = version })}
		}
		server, client := newEndpoint(t, cfg("server")), newEndpoint(t, cfg("client"))
		go echo(server)
		addr := Must(server.Listen(loopback)).Addr().String()
		Equal(t, "the server", Must(client.Dial(Context(t), addr)).Info().TLS.PeerCertificates[0].Subject.CommonName, "server")
		Equal(t, "the client, printed", server.Peers()[0].String(), `"" from `+server.Peers()[0].Info().RemoteAddr.String())
		Equal(t, "the server, printed", client.Peers()[0].String(), `"" at `+addr)
		Equal(t, "the client", server.Peers()[0].Info().TLS.PeerCertificates[0].Subject.CommonName, "client")
		NoError(t, exchange(Context(t), client, addr))
	}
}

func TestListeningBeyondLoopbackNeedsAWord(t *testing.T) {
	host, _ := TwoHosts(t)
	listen := func(cfg *weft.Config, addr string) error {
		e := newEndpoint(t, cfg)
		_, err := On(host, func() (*weft.Listener, error) { return e.Listen(addr) })
		return err
	}
	for _, addr := range []string{":0", "0.0.0.0:0", "tcp://[::]:0", host.IP + ":0"} {
		err := listen(nil, addr)
		ErrorIs(t, err, weft.ErrDenied)
		ErrorSays(t, err, "Config.Secret", "Config.TLS", "Config.Insecure")
		for _, cfg := range []*weft.Config{{Secret: secret}, {TLS: trusted.Mutual("server")}, {Insecure: true}} {
			NoError(t, listen(cfg, addr))
		}
	}
	ErrorSays(t, listen(&weft.Config{TLS: &tls.Config{}}, ":0"), "no certificate")
	NoError(t, listen(nil, "localhost:0"))
}

func dialTCP(t *testing.T, addr string) *net.TCPConn {
	c := Must(new(net.Dialer).DialContext(t.Context(), "tcp", strings.TrimPrefix(addr, "tcp://"))).(*net.TCPConn)
	t.Cleanup(func() { _ = c.Close() })
	NoError(t, c.SetDeadline(time.Now().Add(Patience)))
	return c
}

// pretend serves one connection by hand, and returns the address to dial and the end of serve.
func pretend(serve func(*net.TCPConn)) (addr string, served <-chan error) {
	l := Must(net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)}))
	return "tcp://" + l.Addr().String(), Go(func() error {
		c := Must(l.AcceptTCP())
		serve(c)
		return errors.Join(c.Close(), l.Close())
	})
}

func TestTheSecretStaysOffTheWireAndARecordingIsWorthless(t *testing.T) {
	cfg := &weft.Config{Secret: secret}
	server := newEndpoint(t, cfg)
	addr := Must(server.Listen(loopback)).Addr().String()
	var up, down bytes.Buffer
	onward := dialTCP(t, addr)
	tapped, tapping := pretend(func(c *net.TCPConn) {
		back := Go(func() error { _, err := io.Copy(io.MultiWriter(&down, c), onward); return err })
		_, _ = io.Copy(io.MultiWriter(&up, onward), c)
		_ = Await(t, back) // the recording is complete either way
	})
	p := Must(newEndpoint(t, cfg).Dial(Context(t), tapped))
	NoError(t, errors.Join(p.Send(Context(t), 1, []byte("once")), p.Close(), Await(t, tapping)))
	Equal(t, "the secret is in the recording", bytes.Contains(up.Bytes(), secret) || bytes.Contains(down.Bytes(), secret), false)

	replay := dialTCP(t, addr)
	Must(replay.Write(up.Bytes()))
	Must(wire.ReadHello(replay))
	ErrorSays(t, errors.New(Must(wire.ReadHello(replay)).Reason), "wrong secret")
	Equal(t, "messages received", server.Stats().MessagesReceived, 1)

	replaying, _ := pretend(func(c *net.TCPConn) {
		Must(c.Write(down.Bytes()))
		_, _ = io.Copy(io.Discard, c)
	})
	_, err := newEndpoint(t, cfg).Dial(Context(t), replaying)
	ErrorSays(t, err, "the listener has the wrong secret")
}

func TestOtherProtocolsAtThePort(t *testing.T) {
	addr := echoServer(t, &weft.Config{Secret: secret}, loopback)
	web := http.Client{Transport: &http.Transport{DisableKeepAlives: true}}
	response := Must(web.Do(Must(http.NewRequestWithContext(Context(t), http.MethodGet, strings.Replace(addr, "tcp", "http", 1), nil))))
	Equal(t, "the answer to HTTP", response.Status+": "+string(Must(io.ReadAll(response.Body))), "400 Bad Request: This port speaks Weft, not HTTP.\n")
	NoError(t, response.Body.Close())

	otherVersion := goodHello()
	otherVersion[4] = 9
	for says, greeting := range map[string][]byte{
		"version 9, this end has version 1": otherVersion,
		"not Weft":                          []byte("SSH-2.0-\x1b[2J\r\n"),
		"over the limit":                    []byte("WEFT\x01\x00\xff\xff"),
	} {
		c := dialTCP(t, addr)
		Must(c.Write(greeting))
		ErrorSays(t, errors.New(Must(wire.ReadHello(c)).Reason), says)

		other, served := pretend(func(c *net.TCPConn) {
			Must(c.Write(greeting))
			_, _ = io.Copy(io.Discard, c)
		})
		_, err := newEndpoint(t, nil).Dial(Context(t), other)
		ErrorIs(t, err, weft.ErrProtocol)
		ErrorSays(t, err, says)
		NoError(t, Await(t, served))
	}
}

func TestAThousandSilentConnections(t *testing.T) {
	for _, cfg := range []*weft.Config{{Secret: secret}, {TLS: trusted.Mutual("peer")}} {
		cfg.PeerTimeout = 2 * time.Second
		addr, honest := echoServer(t, cfg, loopback), newEndpoint(t, cfg)
		NoError(t, exchange(Context(t), honest, addr))
		goroutines, files := runtime.NumGoroutine(), openFiles()
		var silent []*net.TCPConn
		for i := range 1000 {
			silent = append(silent, dialTCP(t, addr))
			Must(silent[i].Write([]byte("WEFT\x01")[:i%6]))
		}
		NoError(t, exchange(Context(t), honest, addr))
		// They are still open at this end.
		Eventually(t, "the listener has let go of them", func() bool {
			return runtime.NumGoroutine() <= goroutines && openFiles() <= files+len(silent)
		})
	}
}

func TestTheRouteOfAPlainAddress(t *testing.T) {
	const plain = "127.0.0.1:0"
	only := func(name string) *weft.Config { return &weft.Config{Transports: []string{name}} }
	for _, c := range []struct {
		listen, scheme    string
		listener, dialler *weft.Config
		transport, why    string
	}{
		{plain, "", nil, nil, "shm", "share a kernel"},
		{plain, "", only("shm"), only("shm"), "shm", "share a kernel"},
		{plain, "tcp://", nil, nil, "tcp", "address asks for TCP"},
		{loopback, "", nil, nil, "tcp", "address asks for TCP"},
		{plain, "", only("tcp"), nil, "tcp", "Config.Transports leaves out shm"},
		{plain, "", nil, only("tcp"), "tcp", "Config.Transports leaves out shm"},
		{plain, "", only("tcp"), only("shm"), "", "rules out tcp"},
		{plain, "", only("shm"), only("tcp"), "", "leaves out tcp"},
	} {
		server := newEndpoint(t, c.listener)
		addr := c.scheme + strings.TrimPrefix(Must(server.Listen(c.listen)).Addr().String(), "tcp://")
		p, err := newEndpoint(t, c.dialler).Dial(Context(t), addr)
		if c.transport == "" {
			ErrorIs(t, err, errors.ErrUnsupported)
			ErrorSays(t, err, c.why, "leaves out shm")
			continue
		}
		for _, info := range []weft.PeerInfo{Must(p, err).Info(), server.Peers()[0].Info()} {
			Equal(t, "the transport", info.Transport, c.transport)
			ErrorSays(t, errors.New(info.Route), c.why)
		}
	}
}

func TestTheEnvironmentRestrictsTheTransports(t *testing.T) {
	addr := echoServer(t, nil, "127.0.0.1:0")
	t.Setenv("WEFT_TRANSPORTS", "tcp, rdma")
	e := newEndpoint(t, nil)
	ErrorSays(t, errors.New(Must(e.Dial(Context(t), addr)).Info().Route), "WEFT_TRANSPORTS leaves out shm")
	_, err := e.Listen("shm://")
	ErrorSays(t, err, "WEFT_TRANSPORTS")
	t.Setenv("WEFT_TRANSPORTS", "udp")
	_, err = weft.Open(nil)
	ErrorSays(t, err, `WEFT_TRANSPORTS names "udp"`)
}

func TestAnotherUserStaysOnTCP(t *testing.T) {
	needRoot(t)
	addr := asOtherUser(t, "serve", "127.0.0.1:0").Line()
	for transport, cfg := range map[string]*weft.Config{"tcp": nil, "shm": {AllowUIDs: []int{otherUser}}} {
		e := newEndpoint(t, cfg)
		info := Must(e.Dial(Context(t), addr)).Info()
		Equal(t, "the transport", info.Transport, transport)
		Equal(t, "the route names the user", strings.Contains(info.Route, "uid 54321"), transport == "tcp")
		Equal(t, "the user is known", info.UID == otherUser, transport == "shm")
		NoError(t, exchange(Context(t), e, addr))
	}
}

// An endpoint's ID is its own word, so one that borrows another's must not take that one's place.
func TestVectorsShareAPeerOnlyWithinOneIdentity(t *testing.T) {
	for range 8 { // whichever end decides
		victim, friend := newEndpoint(t, &weft.Config{TLS: trusted.Mutual("victim")}), newEndpoint(t, &weft.Config{TLS: trusted.Mutual("friend")})
		friendsAddr := Must(friend.Listen(loopback)).Addr().String()
		id := Must(newEndpoint(t, &weft.Config{TLS: trusted.Mutual("mallory")}).Dial(Context(t), friendsAddr)).Info().ID

		link := Must(connect.Dial(Context(t), &connect.Config{TLS: trusted.Mutual("mallory"), PeerTimeout: Patience},
			Must(victim.Listen(loopback)).Addr().String(), wire.Hello{ID: id, Flags: wire.Shared})).Link
		link.Write(wire.Header{Kind: wire.Credit, A: 0}, nil)
		_, _ = link.Flush()
		Eventually(t, "the impostor is admitted", func() bool { return len(victim.Peers()) == 1 })

		vector := victim.NewAddressVector()
		Must(vector.Insert(friendsAddr))
		Equal(t, "the vector's peer", Must(vector.Peer(Context(t), 0)).Info().TLS.PeerCertificates[0].Subject.CommonName, "friend")
		NoError(t, link.Close())
	}
}

func TestVectorsShareAPeerUnderTLSWithOnlyASecretFromDiallers(t *testing.T) {
	var ends [2]*weft.Endpoint
	var addrs [2]string
	for i, name := range []string{"a", "b"} {
		ends[i] = newEndpoint(t, &weft.Config{Secret: secret, TLS: changed(trusted.Mutual(name), func(c *tls.Config) { c.ClientAuth = tls.NoClientCert })})
		addrs[i] = Must(ends[i].Listen(loopback)).Addr().String()
	}
	for i, e := range ends {
		vector := e.NewAddressVector()
		Must(vector.Insert(addrs[1-i]))
		Must(vector.Peer(Context(t), 0))
	}
	Equal(t, "the peers", [2]int{len(ends[0].Peers()), len(ends[1].Peers())}, [2]int{1, 1})
}
