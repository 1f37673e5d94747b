package mad

import (
	"cmp"
	"errors"
	"net"
	"syscall"

	"golang.org/x/sys/unix"
)

// A lossyWriter drops what a socket has no room for, as a network would. Waiting for a simulator that is stopped would
// keep requests from timing out.
type lossyWriter struct {
	socket  syscall.RawConn
	send    func(fd uintptr)
	message []byte
	err     error
}

// connectTo connects a socket that is bound already, which package net cannot.
func connectTo(socket *net.UnixConn, peer *net.UnixAddr) (*lossyWriter, error) {
	raw, err := socket.SyscallConn()
	if err != nil {
		return nil, err
	}
	w := &lossyWriter{socket: raw}
	w.send = func(fd uintptr) { _, w.err = unix.Write(int(fd), w.message) }
	err = raw.Control(func(fd uintptr) { w.err = unix.Connect(int(fd), &unix.SockaddrUnix{Name: peer.Name}) })
	return w, cmp.Or(err, w.err)
}

func (w *lossyWriter) write(message []byte) error {
	w.message = message
	if err := w.socket.Control(w.send); err != nil || errors.Is(w.err, unix.EAGAIN) {
		return err
	}
	return w.err
}
