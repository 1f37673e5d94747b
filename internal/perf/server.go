package perf

import (
	"context"
	"crypto/rand"
	"errors"
	"io"
	"net"
	"strings"
	"sync"

	"github.com/weft/weft"
)

// A welcome is the server's first message.
type welcome struct {
	// Where it awaits the client for the baseline, if it can.
	Socket string // the name of an abstract Unix socket
	Port   int    // over TCP, on loopback only: it has no authentication

	// It has these tests, which the first release does not. With Operations, it also describes itself.
	Callers, Operations bool
}

// An answer comes before a request's traffic, to say that the server is ready, and again after it.
type answer struct {
	Problem string
	Key     []byte   // of the region for a trial of remote memory
	Ending  string   // of the address for a stream
	Host    HostInfo `json:",omitzero"`
}

// Serve is the far end of trials, for any number of clients, until ctx ends. It calls listening with the
// address once that can be dialled.
func Serve(ctx context.Context, cfg *weft.Config, addr string, listening func(addr string)) error {
	d, err := weft.Open(cfg)
	if err != nil {
		return err
	}
	var clients sync.WaitGroup
	defer clients.Wait()
	defer func() { _ = d.Close() }() // what clients miss now, they report
	peers := make(chan *weft.Peer)
	e, err := d.NewEndpoint(&weft.EndpointConfig{Name: serverName, Accept: func(p *weft.Peer) error {
		select {
		case peers <- p:
		case <-ctx.Done():
		}
		return ctx.Err()
	}})
	if err != nil {
		return err
	}
	l, err := e.Listen(addr)
	if err != nil {
		return err
	}
	listening(l.Addr().String())
	for {
		select {
		case p := <-peers:
			if p.Info().Name == clientName { // any other peer is a bystander
				clients.Go(func() { serveClient(ctx, cfg, d, e, p) })
			}
		case <-ctx.Done():
			return nil
		}
	}
}

const (
	serverName = "weft perf server"
	clientName = "weft perf client"
)

// A session is the server's state for one client.
type session struct {
	domain   *weft.Domain
	weft     *weftPath
	listener net.Listener
	socket   net.Conn
	cfg      *weft.Config
	stream   net.Conn
	trial    Trial
	in, out  *payloads
}

func serveClient(ctx context.Context, cfg *weft.Config, d *weft.Domain, e *weft.Endpoint, p *weft.Peer) {
	defer dismiss(e, p)
	w, err := newWeftPath(d, e, p)
	if err != nil {
		return
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	go func() { // a client that dies must end the calls on the socket too
		<-p.Done()
		cancel()
	}()

	s := session{cfg: cfg, domain: d, weft: w}
	err = s.serve(ctx)
	if !errors.Is(err, io.EOF) {
		_ = tell(ctx, w, answer{Problem: err.Error()})
	}
}

// dismiss closes a client's connection, and drops the messages that it has left. They would count against the
// endpoint's budget for ever.
func dismiss(e *weft.Endpoint, p *weft.Peer) {
	_ = p.Close()
	for {
		claim, ok := e.TryClaim(weft.AnyFrom(p))
		if !ok {
			return
		}
		claim.Discard()
	}
}

func (s *session) serve(ctx context.Context) error {
	hello := s.listen(ctx)
	hello.Callers, hello.Operations = true, true
	err := tell(ctx, s.weft, hello)
	for err == nil {
		var r request
		if r, err = hear[request](ctx, s.weft); err == nil {
			err = s.answer(ctx, r)
		}
	}
	return err
}

// listen opens the socket for the baseline.
func (s *session) listen(ctx context.Context) (hello welcome) {
	network, addr := "unix", socketPrefix+rand.Text()
	if info := s.weft.peer.Info(); info.Transport != "shm" {
		if !info.RemoteAddr.Addr().IsLoopback() {
			return hello
		}
		network, addr = "tcp", "127.0.0.1:0"
	}
	var config net.ListenConfig
	config.SetMultipathTCP(false)
	l, err := config.Listen(ctx, network, addr)
	if err != nil {
		return hello
	}
	s.listener = l
	closeWith(ctx, l)
	if tcp, ok := l.Addr().(*net.TCPAddr); ok {
		return welcome{Port: tcp.Port}
	}
	return welcome{Socket: strings.TrimPrefix(addr, socketPrefix)}
}

const socketPrefix = "@weft-perf/"

func closeWith(ctx context.Context, c io.Closer) { context.AfterFunc(ctx, func() { _ = c.Close() }) }

func (s *session) answer(ctx context.Context, r request) error {
	switch {
	case r.OpenStream:
		return s.openStream(ctx)
	case r.Describe:
		return tell(ctx, s.weft, answer{Host: *thisHost(s.weft.peer.Info())})
	case r.Test == Operations:
		return s.serveCheck(ctx, r)
	}
	if err := r.check(); err != nil {
		return err
	}
	if r.Test.Remote() {
		return s.expose(ctx, r.Trial)
	}
	if r.Test == Callers {
		return s.serveCalls(ctx, r.Trial)
	}
	via, err := s.path(ctx, r.Trial)
	if err != nil {
		return err
	}
	if s.trial != r.Trial {
		s.trial, s.in, s.out = r.Trial, newPayloads(r.Trial), nil
		if r.Test == Latency {
			s.out = newPayloads(r.Trial)
		}
	}
	if err := tell(ctx, s.weft, answer{}); err != nil {
		return err
	}
	if r.Test == Latency {
		err = via.echo(ctx, s.in, s.out, r.Count)
	} else {
		err = via.receiveAll(ctx, s.in, r.Count)
	}
	if err != nil {
		return err
	}
	return tell(ctx, s.weft, answer{})
}

func (s *session) path(ctx context.Context, t Trial) (_ path, err error) {
	switch {
	case !t.Baseline && t.Stream && s.stream != nil:
		return socketPath{s.stream}, nil
	case !t.Baseline:
		return s.weft, nil
	case s.listener == nil:
		return nil, errNoSocket
	case s.socket == nil:
		if s.socket, err = s.listener.Accept(); err != nil {
			return nil, err
		}
		closeWith(ctx, s.socket)
	}
	return socketPath{s.socket}, nil
}
