package main

import (
	"fmt"
	"testing"

	. "github.com/weft/weft/internal/testenv"
)

func TestMain(m *testing.M) { Main(m, map[string]Role{"http": func([]string) { main() }}) }

func TestBothVersionsOfHTTP(t *testing.T) {
	for _, addr := range []string{"shm://", "tcp://127.0.0.1:0"} {
		addr = Start(t, "http", "serve", addr).Line()
		getter := Start(t, "http", "get", addr)
		getter.Expect(`"HTTP/1.1 hello"`)
		getter.Expect(`"HTTP/2.0 hello"`)

		for protocol, http2 := range map[string]bool{"HTTP/1.1": false, "HTTP/2.0": true} {
			client, ctx := newClient(addr, http2), Context(t)
			var callers []<-chan error
			for i := range 20 {
				callers = append(callers, Go(func() error {
					for round := range uint64(5) {
						body := string(Pattern(round, 4<<i))
						if answer, err := post(ctx, client, body); err != nil || answer != protocol+" "+body {
							return fmt.Errorf("%s, %d bytes: a wrong answer, or %w", protocol, len(body), err)
						}
					}
					return nil
				}))
			}
			for _, result := range callers {
				NoError(t, Await(t, result))
			}
			client.CloseIdleConnections()
		}
	}
}
