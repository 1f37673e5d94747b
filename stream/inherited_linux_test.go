package stream_test

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"runtime"
	"testing"

	"github.com/weft/weft"
	. "github.com/weft/weft/internal/testenv"
	"github.com/weft/weft/stream"
)

func TestADialBehindAFullBacklogMovesToTheNextListener(t *testing.T) {
	s := HoldSocket(t, "tcp", "127.0.0.1:0")
	inherited := fmt.Sprint("fd://", s.FD)
	cfg := &stream.Config{Backlog: 1, Config: weft.Config{Linger: Patience, PeerTimeout: 2 * Patience}}
	old := Must(stream.Listen(inherited, cfg))
	Equal(t, "the address", old.Addr().String(), s.Addr)
	unaccepted := Must(stream.Dial(Context(t), s.Addr, nil))
	defer func() { _ = unaccepted.Close() }()

	written := Go(func() error {
		c, err := stream.Dial(Context(t), s.Addr, nil)
		if err != nil {
			return err
		}
		_, err = io.WriteString(c, "hello")
		return errors.Join(err, c.Close())
	})
	Eventually(t, "the dial waits for room in the backlog", func() bool {
		stacks := make([]byte, 1<<20)
		return bytes.Contains(stacks[:runtime.Stack(stacks, true)], []byte("stream.backlog.Enter"))
	})
	NoError(t, Await(t, Go(old.Close)))
	next := Must(stream.Listen(inherited, cfg))
	defer func() { NoError(t, next.Close()) }()
	NoError(t, Await(t, written))
	c := Must(next.Accept())
	Equal(t, "what has come", string(Must(io.ReadAll(c))), "hello")
	NoError(t, c.Close())
}
