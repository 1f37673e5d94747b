package grpctest

import (
	"context"
	"errors"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
)

// testCredentials records what it is asked, and gives a fixed answer.
type testCredentials struct {
	w        *world
	metadata map[string]string
	err      error
	secure   bool
}

func (c testCredentials) RequireTransportSecurity() bool { return c.secure }

func (c testCredentials) GetRequestMetadata(ctx context.Context, uri ...string) (map[string]string, error) {
	info, ok := credentials.RequestInfoFromContext(ctx)
	c.w.clientSees("GetRequestMetadata", uri, info.Method, ok)
	return c.metadata, c.err
}

func TestPerCallCredentialsAreAsOnGRPCGo(t *testing.T) {
	table := scenarios{"from both, with metadata": credentialsFromBoth}
	for name, c := range map[string]testCredentials{
		"a token":           {metadata: map[string]string{"Authorization": "token", "key-bin": "\xff"}},
		"nothing":           {},
		"a plain error":     {err: errors.New("no token")},
		"a status":          {err: status.Error(codes.PermissionDenied, "no token")},
		"a restricted code": {err: status.Error(codes.NotFound, "no token")},
		"an invalid value":  {metadata: map[string]string{"key": "a\nb"}},
	} {
		table[name+" by option"] = func(w *world) {
			c.w = w
			w.invoke("request", grpc.PerRPCCredentials(c))
		}
		table[name+" by config"] = func(w *world) {
			c.w = w
			w.clientConfig.PerRPCCredentials = []credentials.PerRPCCredentials{c}
			w.invoke("request")
		}
	}
	compare(t, table)
}

func credentialsFromBoth(w *world) {
	from := func(source string) testCredentials {
		return testCredentials{w: w, metadata: map[string]string{"key": source}}
	}
	w.clientConfig.PerRPCCredentials = []credentials.PerRPCCredentials{from("first of the config"), from("second of the config")}
	w.ctx = metadata.AppendToOutgoingContext(w.ctx, "key", "context")
	w.invoke("request", grpc.PerRPCCredentials(from("overridden option")), grpc.PerRPCCredentials(from("option")))
	w.call(bidiStream, "request", grpc.PerRPCCredentials(from("option")))
}
