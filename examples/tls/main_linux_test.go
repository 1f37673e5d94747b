package main

import (
	"bytes"
	"io"
	"testing"

	. "github.com/weft/weft/internal/testenv"
)

func TestMain(m *testing.M) { Main(m, map[string]Role{"tls": func([]string) { main() }}) }

func TestTLSOverAStream(t *testing.T) {
	t.Chdir(t.TempDir())
	Authority("example").WriteFiles(t, "server")
	for _, addr := range []string{"shm://", "tcp://127.0.0.1:0"} {
		addr = Start(t, "tls", "serve", addr, "cert", "key").Line()
		var echoed bytes.Buffer
		data := Pattern(1, 10<<20)
		NoError(t, send(addr, "ca", "server", bytes.NewReader(data), &echoed))
		Equal(t, "the echo is what was sent", bytes.Equal(echoed.Bytes(), data), true)
		ErrorSays(t, send(addr, "ca", "another", bytes.NewReader(data), io.Discard), "valid for server")
	}
}
