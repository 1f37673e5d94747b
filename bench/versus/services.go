//go:build linux

package main

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	testpb "google.golang.org/grpc/interop/grpc_testing"

	"github.com/weft/weft/internal/perf"
	"github.com/weft/weft/stream"
)

// A service is an echo that ordinary Go code serves and calls, on a stream or on a Unix socket.
type service struct {
	Protocol string // "gRPC", "HTTP", or "dial" for a new connection for each call
	Callers  int
}

func (s service) listen(t perf.Trial) (net.Listener, error) {
	if t.Baseline {
		return new(net.ListenConfig).Listen(context.Background(), "unix", "@weft-versus/"+rand.Text())
	}
	return stream.Listen("shm://", nil)
}

func (s service) dialer(t perf.Trial, addr string) func(context.Context) (net.Conn, error) {
	if t.Baseline {
		return func(ctx context.Context) (net.Conn, error) { return new(net.Dialer).DialContext(ctx, "unix", addr) }
	}
	return func(ctx context.Context) (net.Conn, error) { return new(stream.Dialer).Dial(ctx, addr) }
}

type echoServer struct {
	testpb.UnimplementedTestServiceServer
}

func (echoServer) UnaryCall(_ context.Context, r *testpb.SimpleRequest) (*testpb.SimpleResponse, error) {
	return &testpb.SimpleResponse{Payload: r.GetPayload()}, nil
}

// serve serves until ctx ends.
func (s service) serve(ctx context.Context, t perf.Trial) error {
	l, err := s.listen(t)
	if err != nil {
		return err
	}
	perf.Announce(os.Stdout)(l.Addr().String())
	go func() {
		switch s.Protocol {
		case "gRPC":
			server := grpc.NewServer()
			testpb.RegisterTestServiceServer(server, echoServer{})
			_ = server.Serve(l) // the process ends first
		case "HTTP":
			_ = http.Serve(l, echoHandler(int(t.Size)))
		default:
			for c, err := l.Accept(); err == nil; c, err = l.Accept() {
				go echoOnce(c, int(t.Size))
			}
		}
	}()
	<-ctx.Done()
	return nil
}

func echoHandler(size int) http.HandlerFunc {
	buffers := sync.Pool{New: func() any { return bytes.NewBuffer(make([]byte, 0, size+bytes.MinRead)) }}
	return func(w http.ResponseWriter, r *http.Request) {
		body := buffers.Get().(*bytes.Buffer)
		defer buffers.Put(body)
		body.Reset()
		_, _ = body.ReadFrom(r.Body) // the client checks the length
		w.Header().Set("Content-Length", strconv.Itoa(body.Len()))
		_, _ = w.Write(body.Bytes())
	}
}

func echoOnce(c net.Conn, size int) {
	buf := make([]byte, size)
	if _, err := io.ReadFull(c, buf); err == nil {
		_, _ = c.Write(buf) // the client checks
	}
	_ = c.Close()
}

// A call sends a payload, and returns the length of the answer.
type call func(ctx context.Context, payload []byte) (int, error)

func (s service) client(dial func(context.Context) (net.Conn, error)) (call, error) {
	switch s.Protocol {
	case "gRPC":
		conn, err := grpc.NewClient("passthrough:///echo", grpc.WithTransportCredentials(insecure.NewCredentials()),
			grpc.WithContextDialer(func(ctx context.Context, _ string) (net.Conn, error) { return dial(ctx) }))
		client := testpb.NewTestServiceClient(conn)
		return func(ctx context.Context, payload []byte) (int, error) {
			r, err := client.UnaryCall(ctx, &testpb.SimpleRequest{Payload: &testpb.Payload{Body: payload}})
			return len(r.GetPayload().GetBody()), err
		}, err
	case "HTTP":
		return httpCall(&http.Client{Transport: &http.Transport{
			MaxIdleConnsPerHost: s.Callers,
			DialContext:         func(ctx context.Context, _, _ string) (net.Conn, error) { return dial(ctx) },
		}}), nil
	}
	return func(ctx context.Context, payload []byte) (n int, err error) {
		c, err := dial(ctx)
		if err != nil {
			return 0, err
		}
		if _, err = c.Write(payload); err == nil {
			n, err = io.ReadFull(c, payload)
		}
		return n, errors.Join(err, c.Close())
	}, nil
}

func httpCall(client *http.Client) call {
	return func(ctx context.Context, payload []byte) (int, error) {
		request, err := http.NewRequestWithContext(ctx, http.MethodPost, "http://echo/", bytes.NewReader(payload))
		if err != nil {
			return 0, err
		}
		response, err := client.Do(request)
		if err != nil {
			return 0, err
		}
		n, err := io.Copy(io.Discard, response.Body)
		return int(n), errors.Join(err, response.Body.Close())
	}
}

// measure has every caller call for a warm-up, and then for the given time.
func (s service) measure(ctx context.Context, t perf.Trial, addr string, duration time.Duration) (perf.Result, error) {
	call, err := s.client(s.dialer(t, addr))
	if err != nil {
		return perf.Result{}, err
	}
	payload := bytes.Repeat([]byte{1}, int(t.Size))
	warmUp := duration/3 + time.Duration(s.Callers)*time.Millisecond // HTTP makes a connection for each
	if _, err := s.round(ctx, call, payload, warmUp); err != nil {
		return perf.Result{}, err
	}
	start := time.Now()
	calls, err := s.round(ctx, call, payload, duration)
	rate := float64(calls) / time.Since(start).Seconds()
	return perf.Result{Messages: calls, MeanNanos: 1e9 / rate, MessagesPerSec: rate}, err
}

func (s service) round(ctx context.Context, call call, payload []byte, duration time.Duration) (int, error) {
	var calls atomic.Int64
	var callers sync.WaitGroup
	failures, end := make([]error, s.Callers), time.Now().Add(duration)
	for i := range s.Callers {
		callers.Go(func() {
			for more := true; more && failures[i] == nil; more = time.Now().Before(end) {
				n, err := call(ctx, payload)
				if err == nil && n != len(payload) {
					err = fmt.Errorf("an answer of %d bytes to %d", n, len(payload))
				}
				failures[i] = err
				calls.Add(1)
			}
		})
	}
	callers.Wait()
	return int(calls.Load()), errors.Join(failures...)
}
