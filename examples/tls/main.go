// Command tls runs crypto/tls on top of a Weft stream, as on any net.Conn. That encrypts on shared memory too, for
// programs whose own protocol expects TLS; weft.Config.TLS secures only what meets over TCP.
//
//	go run ./examples/tls serve shm://secure cert.pem key.pem
//	echo hello | go run ./examples/tls send shm://secure ca.pem name
package main

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"os"

	"github.com/weft/weft/stream"
)

func main() {
	log.SetFlags(0)
	err := errors.New("usage: tls serve ADDRESS CERT KEY, or tls send ADDRESS CA NAME")
	if args := os.Args[1:]; len(args) == 4 && args[0] == "serve" {
		err = serve(args[1], args[2], args[3])
	} else if len(args) == 4 && args[0] == "send" {
		err = send(args[1], args[2], args[3], os.Stdin, os.Stdout)
	}
	if err != nil {
		log.Fatal(err)
	}
}

// serve echoes.
func serve(addr, certFile, keyFile string) error {
	cert, err := tls.LoadX509KeyPair(certFile, keyFile)
	if err != nil {
		return err
	}
	inner, err := stream.Listen(addr, nil)
	if err != nil {
		return err
	}
	fmt.Println(inner.Addr())
	for l := tls.NewListener(inner, &tls.Config{Certificates: []tls.Certificate{cert}}); ; {
		conn, err := l.Accept()
		if err != nil {
			return err
		}
		go echo(conn)
	}
}

func echo(conn net.Conn) {
	_, _ = io.Copy(conn, conn) // the client sees a failure too
	_ = conn.Close()
}

func send(addr, caFile, name string, in io.Reader, out io.Writer) error {
	ca, err := os.ReadFile(caFile)
	if err != nil {
		return err
	}
	cfg := &tls.Config{ServerName: name, RootCAs: x509.NewCertPool()}
	cfg.RootCAs.AppendCertsFromPEM(ca)
	inner, err := stream.Dial(context.Background(), addr, nil)
	if err != nil {
		return err
	}
	conn := tls.Client(inner, cfg)
	defer func() { _ = conn.Close() }()
	sent := make(chan error, 1)
	go func() {
		_, err := io.Copy(conn, in)
		sent <- errors.Join(err, conn.CloseWrite())
	}()
	if _, err := io.Copy(out, conn); err != nil {
		return err
	}
	return <-sent
}
