package rpc_test

import (
	"context"
	"os"
	"testing"

	"golang.org/x/sys/unix"

	. "github.com/weft/weft/internal/testenv"
	"github.com/weft/weft/rpc"
)

// faultingBody returns a body for pieces, which cannot be read at one offset.
func faultingBody(t testing.TB, offset int) []byte {
	body := Must(unix.Mmap(-1, 0, piecesBody, unix.PROT_READ, unix.MAP_PRIVATE|unix.MAP_ANON))
	t.Cleanup(func() { NoError(t, unix.Munmap(body)) })
	NoError(t, unix.Mprotect(body[offset-offset%os.Getpagesize():][:1], unix.PROT_NONE))
	return body
}

func TestAPieceThatFaultsFailsOnlyItsCall(t *testing.T) {
	bothModes(t, func(w *world) {
		offsets := []int{0, piecesBody / 2, piecesBody - 1}
		var bodies []rpc.Message
		for _, offset := range offsets {
			bodies = append(bodies, rpc.Message{Body: faultingBody(w, offset)})
		}
		w.server.Handle("m", func(ctx context.Context, r *rpc.Request) error {
			_ = r.Reply(ctx, bodies[r.Len]) // the call must fail all the same
			return nil
		})
		for i, m := range bodies {
			expectFailure(w, w.client.Call(w.ctx, "echo", m, nil), rpc.Internal, false)
			expectFailure(w, w.callWith("m", i), rpc.Internal, false)
			w.expectAllEchoes()
		}
	})
}
