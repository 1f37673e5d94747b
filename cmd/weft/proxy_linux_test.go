package main

import (
	"bytes"
	"errors"
	"io"
	"net"
	"os"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/weft/weft"
	. "github.com/weft/weft/internal/testenv"
	"github.com/weft/weft/stream"
)

func startProxy(t *testing.T, from, to string) (*Process, string) {
	p := Start(t, "weft", "proxy", from, to)
	return p, strings.TrimPrefix(p.Line(), "listening on ")
}

func dialOrdinary(t *testing.T, addr string) net.Conn {
	network, address, _ := strings.Cut(addr, "://")
	c := Must(new(net.Dialer).DialContext(t.Context(), strings.Replace(network, "plain", "tcp", 1), address))
	t.Cleanup(func() { _ = c.Close() })
	NoError(t, c.SetDeadline(time.Now().Add(Patience)))
	return c
}

func TestOrdinaryProgramsCrossAWeftLink(t *testing.T) {
	dir := Must(os.MkdirTemp("", "weft")) // t.TempDir can be too long for a socket
	defer func() { NoError(t, os.RemoveAll(dir)) }()
	for _, c := range []struct{ entrance, link, network, exit string }{
		{"plain://127.0.0.1:0", "shm://", "unix", dir + "/exit"},
		{"unix://" + dir + "/entrance", "tcp://127.0.0.1:0", "tcp", "127.0.0.1:0"},
	} {
		l := Must(new(net.ListenConfig).Listen(t.Context(), c.network, c.exit))
		far, link := startProxy(t, c.link, strings.Replace(c.network, "tcp", "plain", 1)+"://"+l.Addr().String())
		near, entrance := startProxy(t, c.entrance, link)
		for seed := range uint64(3) {
			// The server answers only at the end of the request, which so has to cross by itself.
			serving := Go(func() error {
				conn := Must(l.Accept())
				_, err := conn.Write(Must(io.ReadAll(conn)))
				return errors.Join(err, conn.Close())
			})
			client, data := dialOrdinary(t, entrance), Pattern(seed, 5<<20)
			Must(client.Write(data))
			NoError(t, client.(interface{ CloseWrite() error }).CloseWrite())
			Equal(t, "the echo is what was sent", bytes.Equal(Must(io.ReadAll(client)), data), true)
			NoError(t, Await(t, serving))
		}
		for _, p := range []*Process{near, far} {
			NoError(t, syscall.Kill(p.PID(), syscall.SIGTERM))
			p.Wait()
		}
		NoError(t, l.Close())
	}
}

func TestAProxyPassesAFailureOnAsOne(t *testing.T) {
	l := Must(stream.Listen("shm://", nil))
	_, entrance := startProxy(t, "plain://127.0.0.1:0", l.Addr().String())
	client, server := dialOrdinary(t, entrance), Must(l.AcceptConn())
	NoError(t, server.Abort())
	_, err := io.ReadAll(client)
	ErrorIs(t, err, syscall.ECONNRESET)

	client, server = dialOrdinary(t, entrance), Must(l.AcceptConn())
	NoError(t, errors.Join(client.(*net.TCPConn).SetLinger(0), client.Close()))
	_, err = io.ReadAll(server)
	ErrorIs(t, err, weft.ErrPeerLost)
	NoError(t, server.Close())

	// Both directions are full when the client goes, and the server reads only once its write has ended.
	client, server = dialOrdinary(t, entrance), Must(l.AcceptConn())
	flood := make([]byte, 64<<20)
	for _, c := range []net.Conn{client, server} {
		NoError(t, c.SetWriteDeadline(time.Now().Add(200*time.Millisecond)))
		_, err = c.Write(flood)
		ErrorIs(t, err, os.ErrDeadlineExceeded)
	}
	NoError(t, errors.Join(client.(*net.TCPConn).SetLinger(0), client.Close(), server.SetDeadline(time.Now().Add(Patience))))
	_, _ = server.Write(flood) // it is dropped, or fails
	_, err = io.ReadAll(server)
	ErrorIs(t, err, weft.ErrPeerLost)
	NoError(t, errors.Join(server.Close(), l.Close()))
}

func TestAnOrdinaryPeerThatKeepsTalkingGetsAllThatWasWrittenBeforeAClose(t *testing.T) {
	l := Must(stream.Listen("shm://", nil))
	_, entrance := startProxy(t, "plain://127.0.0.1:0", l.Addr().String())
	client, server, data := dialOrdinary(t, entrance), Must(l.AcceptConn()), Pattern(1, 8<<20)
	written := Go(func() error {
		_, err := server.Write(data)
		return errors.Join(err, server.Close())
	})
	var got bytes.Buffer
	for err := error(nil); err == nil; time.Sleep(time.Millisecond) { // only makes it a slow reader
		_, _ = client.Write([]byte("still here")) // which may fail once all has come
		_, err = io.CopyN(&got, client, 64<<10)
	}
	Equal(t, "the bytes that came", got.Len(), len(data))
	NoError(t, errors.Join(Await(t, written), l.Close()))
}
