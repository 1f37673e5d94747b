package rpc_test

import (
	"context"
	"errors"
	"log/slog"
	"math"
	"net"
	"strings"
	"testing"

	"github.com/weft/weft"
	. "github.com/weft/weft/internal/testenv"
	"github.com/weft/weft/rpc"
)

// A misled is a client whose server is the test.
type misled struct {
	*testing.T
	client *rpc.Client
	accept func() *rawPeer
}

func newMisled(t *testing.T, way way) misled {
	addr, accept := listenRaw(t, way)
	return misled{t, newClient(t, addr, &rpc.ClientConfig{Logger: slog.New(slog.DiscardHandler)}), accept}
}

func (m misled) call() <-chan error {
	ctx := Context(m)
	return Go(func() error { return m.client.Call(ctx, "echo", rpc.Message{}, new(rpc.Message)) })
}

// expectAnswered checks that a call succeeds once it is answered properly.
func (m misled) expectAnswered(result <-chan error, server *rawPeer, id uint64) {
	m.Helper()
	server.receive(rawTag(rawCall, id))
	server.post(rawMessage(rawToCaller, id, rawHead(rawLast, "", 0, 0)))
	NoError(m, Await(m, result))
}

func (m misled) expectNewConnection() {
	m.Helper()
	result := m.call()
	m.expectAnswered(result, m.accept().greet(), 1)
}

func TestAClientSaysWhatIsWrongWithTheHelloOfItsServer(t *testing.T) {
	onEveryWay(t, func(t *testing.T, way way) {
		for name, wrong := range wrongHellos {
			t.Run(name, func(t *testing.T) {
				m := newMisled(t, way)
				result, server := m.call(), m.accept()
				server.post(wrong.hello)
				err := Await(t, result)
				ErrorSays(t, err, wrong.says)
				ErrorIs(t, err, weft.ErrProtocol)
				ErrorIs(t, err, rpc.ErrNotDelivered)
				Await(t, server.Done())
				m.expectNewConnection()
			})
		}
	})
}

func TestACallToAnEndpointThatSaysNothingEndsWithItsContext(t *testing.T) {
	onEveryWay(t, func(t *testing.T, way way) {
		err := newMisled(t, way).client.Call(Briefly(t), "echo", rpc.Message{}, nil)
		ErrorIs(t, err, context.DeadlineExceeded)
		ErrorIs(t, err, rpc.ErrNotDelivered)
	})
}

func TestACallToAServerThatDoesNotUseWeftIsNotDelivered(t *testing.T) {
	l := Must(net.Listen("tcp", "127.0.0.1:0"))
	defer func() { NoError(t, l.Close()) }()
	m := misled{T: t, client: newClient(t, "tcp://"+l.Addr().String(), nil)}
	result, c := m.call(), Must(l.Accept())
	defer func() { NoError(t, c.Close()) }()
	Must(c.Write([]byte("HTTP/1.1 400 Bad Request\r\n\r\n" + strings.Repeat(" ", 1000))))
	err := Await(t, result)
	ErrorIs(t, err, weft.ErrProtocol)
	ErrorIs(t, err, rpc.ErrNotDelivered)
	ErrorSays(t, err, l.Addr().String())
}

var malformedReplies = map[string][][]byte{
	"an empty head":                 {{}},
	"random bytes":                  {Pattern(1, 100)},
	"a head that is too long":       {make([]byte, weft.EagerSize+1)},
	"a body of the greatest length": {rawHead(rawLast|rawBodyApart, "", 0, math.MaxUint64)},
	"a body over the limit":         {rawHead(rawLast|rawBodyApart, "", 0, 64<<20+1)},
	"a piece that is too long":      {rawHead(rawLast|rawBodyApart|rawPieces, "", 0, 10), make([]byte, 11)},
	"an empty piece":                {rawHead(rawLast|rawBodyApart|rawPieces, "", 0, 10), {}},
	"a header that is too short":    {rawHead(rawHeaderApart, "", 10, 0), make([]byte, 9)},
	"two replies":                   {rawHead(0, "", 0, 0), rawHead(0, "", 0, 0)},
	"an error that is cut short":    {rawHead(rawEnd, "", 2, 0, 1, 0)},
	"an error whose text is a part": {rawHead(rawEnd|rawBodyApart, "", 0, 10)},
}

func TestAMalformedReplyFailsOnlyItsOwnCall(t *testing.T) {
	onEveryWay(t, func(t *testing.T, way way) {
		m, id := newMisled(t, way), uint64(1)
		result, server := m.call(), m.accept().greet()
		m.expectAnswered(result, server, id)
		for name, replies := range malformedReplies {
			t.Log(name)
			result, id = m.call(), id+1
			server.receive(rawTag(rawCall, id))
			for _, reply := range replies {
				server.post(rawMessage(rawToCaller, id, reply))
			}
			err := Await(t, result)
			ErrorIs(t, err, weft.ErrProtocol)
			Equal(t, "the call is said not to be delivered", errors.Is(err, rpc.ErrNotDelivered), false)
			id++
			m.expectAnswered(m.call(), server, id)
		}
	})
}

func TestAClientLeavesAServerThatSendsGarbageAndConnectsAgain(t *testing.T) {
	onEveryWay(t, func(t *testing.T, way way) {
		for name, messages := range malformedForLoop {
			t.Run(name, func(t *testing.T) {
				m := newMisled(t, way)
				result, server := m.call(), m.accept().greet()
				server.receive(rawTag(rawCall, 1))
				server.post(messages...)
				err := Await(t, result)
				ErrorIs(t, err, rpc.Unavailable)
				Await(t, server.Done())
				m.expectNewConnection()
				ErrorIs(t, err, weft.ErrProtocol)
			})
		}
	})
}

func TestCallsToAStoppedServerEndWithTheirContextsAndTheClientGoesOn(t *testing.T) {
	onEveryWay(t, func(t *testing.T, way way) {
		m := startMeasured(t, way)
		newcomer := newClient(t, m.addr, nil)
		m.Stop()
		var results []<-chan error
		for _, size := range []int{0, 100_000, 1 << 20} {
			request, forCall, forStream := patterned(1, 8, size), Briefly(t), Briefly(t)
			results = append(results, Go(func() error { return m.bystander.Call(forCall, "echo", request, nil) }), Go(func() error {
				s, err := m.bystander.Open(forStream, "mirror", rpc.Message{})
				for err == nil {
					err = s.Send(request)
				}
				return err
			}))
		}
		for _, result := range results {
			ErrorIs(t, Await(t, result), context.DeadlineExceeded)
		}
		ErrorIs(t, newcomer.Call(Briefly(t), "echo", rpc.Message{}, nil), rpc.ErrNotDelivered)
		m.Continue()
		expectEcho(t, newcomer, 64)
		NoError(t, newcomer.Close())
		m.awaitAlone()
	})
}
