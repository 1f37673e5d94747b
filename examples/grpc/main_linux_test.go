package main

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	pb "google.golang.org/grpc/interop/grpc_testing"
	"google.golang.org/grpc/status"

	. "github.com/weft/weft/internal/testenv"
)

func TestMain(m *testing.M) { Main(m, map[string]Role{"grpc": func([]string) { main() }}) }

func TestCallsSurviveARestartOfTheServer(t *testing.T) {
	for _, addr := range []string{"shm://", "tcp://127.0.0.1:0", "127.0.0.1:0"} {
		server := Start(t, "grpc", "serve", addr)
		addr = server.Line()
		Start(t, "grpc", "call", addr).Expect(`"HELLO" ["ONE" "TWO" "THREE"]`)

		conn, ctx := Must(connect(addr)), Context(t)
		client := pb.NewTestServiceClient(conn)
		var callers []<-chan error
		for i := range 16 {
			callers = append(callers, Go(func() error {
				texts := slices.Repeat([]string{strings.Repeat("x", 1<<(i+5))}, 5)
				answers, err := streaming(ctx, client, texts...)
				if err == nil && strings.Join(answers, "") != strings.ToUpper(strings.Join(texts, "")) {
					return fmt.Errorf("caller %d got wrong answers", i)
				}
				return err
			}))
		}
		for _, result := range callers {
			NoError(t, Await(t, result))
		}

		server.Kill()
		_, err := unary(ctx, client, "anyone?")
		Equal(t, "the status without a server", status.Code(err), codes.Unavailable)
		Start(t, "grpc", "serve", addr).Expect(addr)
		Equal(t, "the answer on the same client", Must(unary(ctx, client, "back", grpc.WaitForReady(true))), "BACK")
		NoError(t, conn.Close())
	}
}
