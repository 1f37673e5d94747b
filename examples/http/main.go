// Command http serves and fetches HTTP/1.1 and HTTP/2 over a Weft stream.
//
//	go run ./examples/http serve shm://web
//	go run ./examples/http get shm://web
//
// For curl, put `weft proxy plain://localhost:8080 shm://web` in between.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"os"
	"strings"
	"time"

	"github.com/weft/weft/stream"
)

func main() {
	log.SetFlags(0)
	err := errors.New("usage: http serve|get ADDRESS")
	if len(os.Args) == 3 && os.Args[1] == "serve" {
		err = serve(os.Args[2])
	} else if len(os.Args) == 3 && os.Args[1] == "get" {
		err = errors.Join(greet(newClient(os.Args[2], false)), greet(newClient(os.Args[2], true)))
	}
	if err != nil {
		log.Fatal(err)
	}
}

func serve(addr string) error {
	l, err := stream.Listen(addr, nil) // in the place of net.Listen
	if err != nil {
		return err
	}
	fmt.Println(l.Addr())
	server := &http.Server{Handler: http.HandlerFunc(echo), Protocols: new(http.Protocols), ReadHeaderTimeout: 10 * time.Second}
	server.Protocols.SetHTTP1(true)
	server.Protocols.SetUnencryptedHTTP2(true)
	return server.Serve(l)
}

// echo answers with the protocol and the request's body.
func echo(w http.ResponseWriter, r *http.Request) {
	body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, 16<<20))
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	w.Header().Set("Content-Type", "text/plain")
	_, _ = fmt.Fprintf(w, "%s %s", r.Proto, body) // a client that has gone needs no answer
}

// newClient returns a client that sends every request to addr, whatever the host of its URL.
func newClient(addr string, http2 bool) *http.Client {
	transport := &http.Transport{DialContext: (&stream.Dialer{Addr: addr}).DialContext, Protocols: new(http.Protocols)}
	transport.Protocols.SetHTTP1(!http2)
	transport.Protocols.SetUnencryptedHTTP2(http2)
	return &http.Client{Transport: transport}
}

func greet(client *http.Client) error {
	answer, err := post(context.Background(), client, "hello")
	if err == nil {
		_, err = fmt.Printf("%q\n", answer)
	}
	return err
}

func post(ctx context.Context, client *http.Client, text string) (string, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, "http://web/", strings.NewReader(text))
	if err != nil {
		return "", err
	}
	response, err := client.Do(request)
	if err != nil {
		return "", err
	}
	answer, err := io.ReadAll(response.Body)
	return string(answer), errors.Join(err, response.Body.Close())
}
