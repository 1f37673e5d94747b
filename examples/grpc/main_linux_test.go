package main

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	pb "google.golang.org/grpc/interop/grpc_testing"
	"google.golang.org/grpc/status"

	"github.com/weft/weft"
	. "github.com/weft/weft/internal/testenv"
	"github.com/weft/weft/rpc/weftgrpc"
)

func TestMain(m *testing.M) { Main(m, map[string]Role{"grpc": func([]string) { main() }}) }

func TestCallsSurviveARestartOfTheServer(t *testing.T) {
	d := Must(weft.Open(nil))
	defer func() { NoError(t, d.Close()) }()
	for _, addr := range []string{"shm://", "tcp://127.0.0.1:0", "127.0.0.1:0"} {
		server := Start(t, "grpc", "serve", addr, "127.0.0.1:0")
		addr, _, _ = strings.Cut(server.Line(), " ")
		Start(t, "grpc", "call", addr).Expect(`"HELLO" ["ONE" "TWO" "THREE"]`)

		conn, ctx := Must(weftgrpc.NewClient(d, addr, nil)), Context(t)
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
		Start(t, "grpc", "serve", addr, "127.0.0.1:0")
		Equal(t, "the answer on the same client", Must(unary(ctx, client, "back", grpc.WaitForReady(true))), "BACK")
		NoError(t, conn.Close())
	}
}

func TestAnOrdinaryClientReachesTheSameService(t *testing.T) {
	_, addr, _ := strings.Cut(Start(t, "grpc", "serve", "shm://", "127.0.0.1:0").Line(), " ")
	conn := Must(grpc.NewClient("passthrough:///"+addr, grpc.WithTransportCredentials(insecure.NewCredentials())))
	Equal(t, "the answer", Must(unary(Context(t), pb.NewTestServiceClient(conn), "hello")), "HELLO")
	NoError(t, conn.Close())
}
