package grpctest

import (
	"context"
	"testing"
	"time"

	. "github.com/weft/weft/internal/testenv"
	"github.com/weft/weft/rpc/weftgrpc"
)

// A scenario sets the handlers and the settings of a world, and then makes calls. It must see the same in every run,
// so it orders the two ends with signals, and does not record a result that depends on which end is faster.
type scenario func(*world)

// scenarios is a table of them, by name.
type scenarios map[string]scenario

// A world is one run of a scenario on one stack. The first call starts its server and its client.
type world struct {
	t     *testing.T
	stack stack
	seen  transcript
	ctx   context.Context // of the calls; a scenario may replace it

	// A scenario sets these before its first call.
	serverConfig weftgrpc.ServerConfig
	clientConfig weftgrpc.ClientConfig
	unary        func(context.Context, *message) (any, error)
	stream       func(handlerStream) error
	register     func(server) // adds further services

	// afterwards runs once the server has stopped and the client is closed.
	afterwards func()

	server server
	client client
}

// play runs a scenario, and returns its transcript.
func play(t *testing.T, on stack, s scenario) []string {
	ctx, cancel := context.WithCancel(Context(t))
	defer cancel()
	w := &world{t: t, stack: on, ctx: ctx, unary: echoUnary, stream: echoStream, register: func(server) {}, afterwards: func() {}}
	w.clientConfig.Authority = serverName // the default is the address, which differs
	s(w)
	cancel()
	w.server.GracefulStop() // waits until the handlers have recorded everything
	_ = w.client.Close()
	w.afterwards()
	return w.seen.text()
}

func (w *world) conn() client {
	if w.client == nil {
		var addr string
		w.server, addr = w.stack.serve(w.t, &w.serverConfig, func(s server) {
			s.RegisterService(w.service(), "the implementation")
			w.register(s)
		})
		w.client = w.stack.dial(w.t, addr, &w.clientConfig)
		w.t.Cleanup(func() {
			_ = w.client.Close()
			w.server.Stop()
		})
	}
	return w.client
}

func (w *world) clientSees(what string, values ...any) { w.seen.note("client", what, values...) }
func (w *world) serverSees(what string, values ...any) { w.seen.note("server", what, values...) }

// cancellable makes the context of later calls one that the result cancels.
func (w *world) cancellable() (cancel context.CancelFunc) {
	w.ctx, cancel = context.WithCancel(w.ctx)
	return cancel
}

// A signal tells one end that the other has reached some point.
type signal chan struct{}

func newSignal() signal { return make(signal) }
func (s signal) raise() { close(s) }

// await waits for a signal or a context. Handlers use it too, so it cannot end the test.
func (w *world) await(c <-chan struct{}) {
	select {
	case <-c:
	case <-time.After(Patience):
		w.t.Error("gave up waiting for the other end")
	}
}
