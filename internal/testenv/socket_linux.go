package testenv

import (
	"crypto/rand"
	"net"
	"os"
	"testing"

	"golang.org/x/sys/unix"
)

// A HeldSocket is a listening socket on which the test does not accept, as a service manager holds one for its services.
type HeldSocket struct {
	File *os.File // for Cmd.ExtraFiles
	FD   int      // that of File, whose Fd method would make the socket block
	Addr string   // as package net writes it
}

// HoldSocket listens until the test ends.
func HoldSocket(tb testing.TB, network, address string) HeldSocket {
	var config net.ListenConfig
	config.SetMultipathTCP(false)
	l := Must(config.Listen(tb.Context(), network, address))
	file := Must(l.(interface{ File() (*os.File, error) }).File())
	tb.Cleanup(func() { _, _ = l.Close(), file.Close() })
	return HeldSocket{File: file, FD: int(file.Fd()), Addr: l.Addr().String()}
}

// HoldAbstractSocket holds the socket behind a new shm://name, and also returns that address.
func HoldAbstractSocket(tb testing.TB) (s HeldSocket, addr string) {
	name := rand.Text()
	return HoldSocket(tb, "unix", "@weft/"+name), "shm://" + name
}

// HasDialler reports whether a connection waits to be accepted.
func (s HeldSocket) HasDialler() bool {
	n, _ := unix.Poll([]unix.PollFd{{Fd: int32(s.FD), Events: unix.POLLIN}}, 0)
	return n > 0
}
