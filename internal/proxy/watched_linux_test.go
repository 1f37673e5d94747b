package proxy

import (
	"io"
	"net"
	"syscall"
	"testing"
	"time"

	"github.com/weft/weft/internal/testenv"
)

// A tardy is a socket whose failed write takes long to return, as on a busy machine.
type tardy struct {
	*net.TCPConn
	failed chan struct{}
}

func (c tardy) Write(p []byte) (int, error) {
	n, err := c.TCPConn.Write(p)
	if err != nil {
		close(c.failed)
		time.Sleep(3 * writePatience)
	}
	return n, err
}

func TestAResetThatASlowWriteHasTakenIsNoCleanEnd(t *testing.T) {
	l := testenv.Must(net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)}))
	defer func() { _ = l.Close() }()
	c := tardy{testenv.Must(net.DialTCP("tcp", nil, l.Addr().(*net.TCPAddr))), make(chan struct{})}
	defer func() { _ = c.Close() }()
	w := &watched{duplex: c, writing: make(chan struct{}, 1)}
	abort(testenv.Must(l.AcceptTCP()))
	written := testenv.Go(func() error {
		_, err := w.Write(make([]byte, 64<<20))
		return err
	})
	testenv.Await(t, c.failed)
	_, err := w.Read(make([]byte, 1))
	testenv.ErrorIs(t, err, syscall.ECONNRESET)
	testenv.ErrorIs(t, testenv.Await(t, written), syscall.ECONNRESET)
}

// A vanished is a socket whose write has taken the kernel's one word that the peer is gone.
type vanished struct {
	*net.TCPConn
	errno syscall.Errno
}

func (c vanished) Write([]byte) (int, error) { return 0, &net.OpError{Op: "write", Err: c.errno} }
func (vanished) Read([]byte) (int, error)    { return 0, io.EOF }

func TestOnlyAPeerThatHadClosedEndsCleanlyAfterAFailedWrite(t *testing.T) {
	l := testenv.Must(net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)}))
	defer func() { _ = l.Close() }()
	c := testenv.Must(net.DialTCP("tcp", nil, l.Addr().(*net.TCPAddr)))
	defer func() { _ = c.Close() }()
	for errno, want := range map[syscall.Errno]error{
		syscall.ETIMEDOUT: syscall.ETIMEDOUT, syscall.EHOSTUNREACH: syscall.EHOSTUNREACH, syscall.EPIPE: io.EOF,
	} {
		w := &watched{duplex: vanished{c, errno}, writing: make(chan struct{}, 1)}
		_, err := w.Write(nil)
		testenv.ErrorIs(t, err, errno)
		_, err = w.Read(nil)
		testenv.ErrorIs(t, err, want)
	}
}
