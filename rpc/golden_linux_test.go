package rpc_test

import (
	"bytes"
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"strings"
	"testing"
	"time"

	"github.com/weft/weft"
	. "github.com/weft/weft/internal/testenv"
	"github.com/weft/weft/rpc"
)

// These tests spell out version 1, which every later build must go on speaking. Add to them, and change nothing.

// goldenHello is "weft-rpc", the version, a MaxMessage of 16 MiB and 258 calls.
const goldenHello = "776566742d727063 01000000 0000000100000000 0201000000000000"

// A goldenStep is one Weft message. The call has the ID 1, so its tags are 8 plus their kind.
type goldenStep struct {
	fromCaller bool
	tag, data  uint64
	bytes      string
}

func callerSends(tag uint64, bytes string) goldenStep { return goldenStep{true, tag, 0, bytes} }
func calleeSends(tag uint64, bytes string) goldenStep { return goldenStep{false, tag, 0, bytes} }
func callerSignals(tag, signal uint64) goldenStep     { return goldenStep{true, tag, signal, ""} }
func calleeSignals(tag, signal uint64) goldenStep     { return goldenStep{false, tag, signal, ""} }

func goldenMessage(header, body int) rpc.Message {
	return rpc.Message{Header: bytes.Repeat([]byte{0xaa}, header), Body: bytes.Repeat([]byte{0xbb}, body)}
}

// A goldenCall is what the two programs do, and the messages between them. The method is "m", or 6d.
type goldenCall struct {
	name    string
	caller  func(context.Context, *rpc.Client) error
	handler rpc.Handler
	steps   []goldenStep
}

var goldenCalls = []goldenCall{
	{"all in the heads", callForEcho(2, 3), echo, []goldenStep{
		callerSends(8, "40 00 01 02 03 6d aaaa bbbbbb"),
		calleeSends(13, "02 00 00 02 03 aaaa bbbbbb"),
	}},
	{"no reply", callForEcho(0, 0), failWith(nil), []goldenStep{
		callerSends(8, "40 00 01 00 00 6d"),
		calleeSends(13, "04 00 00 00 00"),
	}},
	{"a body in pieces", callForEcho(1, 20_000), echo, []goldenStep{
		callerSends(8, "70 00 01 01 a09c01 6d aa"), callerSends(12, strings.Repeat("bb", 16384)), callerSends(12, strings.Repeat("bb", 3616)),
		calleeSends(13, "32 00 00 01 a09c01 aa"), calleeSends(13, strings.Repeat("bb", 16384)), calleeSends(13, strings.Repeat("bb", 3616)),
	}},
	{"a header and a body apart", callForEcho(20_000, 300_000), echo, []goldenStep{
		callerSends(8, "58 00 01 a09c01 e0a712 6d"), callerSends(12, strings.Repeat("aa", 20_000)), callerSends(12, strings.Repeat("bb", 300_000)),
		calleeSends(13, "18 00 00 a09c01 e0a712"), calleeSends(13, strings.Repeat("aa", 20_000)), calleeSends(13, strings.Repeat("bb", 300_000)),
		calleeSends(13, "04 00 00 00 00"),
	}},
	{"an error", callForError(rpc.Code(1000)), failWith(&rpc.Error{Code: 1000, Message: "no"}), []goldenStep{
		callerSends(8, "40 00 01 00 00 6d"),
		calleeSends(13, "04 00 00 05 02 e8030000 00 6e6f"),
	}},
	{"a message that is too large", callForError(rpc.ErrTooLarge, rpc.Unknown), failWith(rpc.ErrTooLarge), []goldenStep{
		callerSends(8, "40 00 01 00 00 6d"),
		calleeSends(13, fmt.Sprintf("04 00 00 05 16 02000000 04 %x", "rpc: message too large")),
	}},
	{"an unknown method", callForError(rpc.Unimplemented, rpc.ErrUnknownMethod, rpc.ErrNotDelivered), nil, []goldenStep{
		callerSends(8, "40 00 01 00 00 6d"),
		calleeSends(13, fmt.Sprintf("04 00 00 05 16 0c000000 03 %x", `there is no method "m"`)),
	}},
	{"a stream", streamForEcho, echoUntilEnd, []goldenStep{
		callerSends(8, "01 00 01 01 00 6d aa"), callerSends(12, "00 00 00 01 02 aa bbbb"), callerSends(12, "04 00 00 00 00"),
		calleeSends(13, "00 00 00 01 02 aa bbbb"), calleeSends(13, "04 00 00 00 00"),
		callerSignals(9, 0), calleeSignals(13, 2),
	}},
	{"a stream whose handler returns first", streamUntilStopped, failWith(nil), []goldenStep{
		callerSends(8, "01 00 01 00 00 6d"),
		calleeSends(13, "04 00 00 00 00"), calleeSignals(11, 0),
		callerSignals(9, 0), calleeSignals(13, 2),
	}},
}

func callForEcho(header, body int) func(context.Context, *rpc.Client) error {
	return func(ctx context.Context, c *rpc.Client) error {
		request, reply := goldenMessage(header, body), rpc.Message{}
		if err := c.Call(ctx, "m", request, &reply); err != nil || sameMessage(reply, request) {
			return err
		}
		return errors.New("the reply is not the request")
	}
}

func callForError(wanted ...error) func(context.Context, *rpc.Client) error {
	return func(ctx context.Context, c *rpc.Client) error {
		err := c.Call(ctx, "m", rpc.Message{}, nil)
		for _, want := range wanted {
			if !errors.Is(err, want) {
				return errors.Join(fmt.Errorf("the call has not failed with %w", want), err)
			}
		}
		return nil
	}
}

func failWith(err error) rpc.Handler {
	return func(context.Context, *rpc.Request) error { return err }
}

func streamForEcho(ctx context.Context, c *rpc.Client) error {
	s, sent, got := Must(c.Open(ctx, "m", goldenMessage(1, 0))), goldenMessage(1, 2), rpc.Message{}
	if err := errors.Join(s.Send(sent), s.CloseSend(), s.Recv(&got)); err != nil {
		return err
	}
	if !sameMessage(got, sent) {
		return errors.New("the message has changed")
	}
	return nilAtEnd(s.Recv(&got))
}

func echoUntilEnd(_ context.Context, r *rpc.Request) error {
	s, err := r.Stream()
	for err == nil {
		err = s.RecvFunc(s.Send)
	}
	return nilAtEnd(err)
}

// streamUntilStopped sends until it is told that nobody reads.
func streamUntilStopped(ctx context.Context, c *rpc.Client) error {
	s, err := c.Open(ctx, "m", rpc.Message{})
	for err == nil {
		err = s.Send(rpc.Message{})
	}
	return errors.Join(nilAtEnd(err), nilAtEnd(s.Recv(new(rpc.Message))))
}

func nilAtEnd(err error) error {
	if errors.Is(err, io.EOF) {
		return nil
	}
	return cmp.Or(err, errors.New("the stream goes on"))
}

// perform sends the steps of one end, and expects those of the other.
func (p *rawPeer) perform(asCaller bool, steps ...goldenStep) {
	p.tb.Helper()
	for i, step := range steps {
		if step.fromCaller == asCaller {
			p.post(weft.Outgoing{Tag: step.tag, Data: step.data, Buf: Unhex(step.bytes)})
			continue
		}
		data, buf := p.receive(step.tag)
		Equal(p.tb, fmt.Sprint("the Data of message ", i), data, step.data)
		SameBytes(p.tb, fmt.Sprint("message ", i), buf, step.bytes)
	}
}

var goldenHellos = []goldenStep{callerSends(2, goldenHello), calleeSends(2, goldenHello)}

// goldenServer returns a server, and a raw client that has exchanged hellos with it.
func goldenServer(t *testing.T, handler rpc.Handler) (*rpc.Server, *rawPeer) {
	server := Must(rpc.NewServer(openDomain(t), &rpc.ServerConfig{MaxMessage: 16 << 20, MaxClientCalls: 258}))
	if handler != nil {
		server.Handle("m", handler)
	}
	p := dialRaw(t, Must(server.Listen(ways[0].address)).Addr().String(), nil)
	p.perform(true, goldenHellos...)
	return server, p
}

// goldenClient starts caller, and returns the raw server that has exchanged hellos with it.
func goldenClient(ctx context.Context, t *testing.T, caller func(context.Context, *rpc.Client) error) (*rawPeer, <-chan error) {
	addr, accept := listenRaw(t, ways[0])
	client := Must(rpc.NewClient(openAbruptDomain(t), addr, &rpc.ClientConfig{MaxMessage: 16 << 20, MaxCalls: 258}))
	result, p := Go(func() error { return caller(ctx, client) }), accept()
	p.perform(false, goldenHellos...)
	return p, result
}

func TestAServerSpeaksVersion1(t *testing.T) {
	for _, call := range goldenCalls {
		t.Run(call.name, func(t *testing.T) {
			_, p := goldenServer(t, call.handler)
			p.perform(true, call.steps...)
		})
	}
}

func TestAClientSpeaksVersion1(t *testing.T) {
	for _, call := range goldenCalls {
		t.Run(call.name, func(t *testing.T) {
			p, result := goldenClient(t.Context(), t, call.caller)
			p.perform(false, call.steps...)
			NoError(t, Await(t, result))
		})
	}
}

func TestAServerReadsTheDeadlineAndTheCancelsOfVersion1(t *testing.T) {
	for signal, want := range map[uint64]error{0: context.Canceled, 5: context.DeadlineExceeded} {
		left, ended := make(chan time.Duration, 1), make(chan error, 1)
		_, p := goldenServer(t, func(ctx context.Context, _ *rpc.Request) error {
			deadline, _ := ctx.Deadline()
			left <- time.Until(deadline)
			<-ctx.Done()
			ended <- ctx.Err()
			return nil
		})
		p.perform(true, callerSends(8, "00 80c0e285e368 01 00 00 6d"))
		Equal(t, "the time left", Await(t, left).Round(10*time.Minute), time.Hour)
		p.perform(true, callerSignals(9, signal), calleeSends(13, "04 00 00 00 00"), calleeSignals(13, 2))
		ErrorIs(t, Await(t, ended), want)
	}
}

func TestAClientWritesTheDeadlineAndTheCancelsOfVersion1(t *testing.T) {
	ctx, cancel := context.WithTimeout(t.Context(), time.Hour)
	defer cancel()
	p, result := goldenClient(ctx, t, callForError(context.Canceled))
	_, head := p.receive(8)
	left, n := binary.Uvarint(head[1:])
	Equal(t, "the time left", time.Duration(left).Round(10*time.Minute), time.Hour)
	SameBytes(t, "the rest of the head", append(head[:1], head[1+n:]...), "40 01 00 00 6d")
	cancel()
	p.perform(false, callerSignals(9, 0))
	NoError(t, Await(t, result))

	p, result = goldenClient(t.Context(), t, func(ctx context.Context, c *rpc.Client) error {
		Must(c.Connect(ctx))
		return callForError(context.DeadlineExceeded)(Briefly(t), c)
	})
	p.perform(false, callerSignals(9, 5))
	NoError(t, Await(t, result))
}

func TestAMarkOfVersion1IsSkippedBetweenMessagesAndBreaksOneOff(t *testing.T) {
	_, p := goldenServer(t, echoUntilEnd)
	p.perform(true,
		callerSends(8, "01 00 01 00 00 6d"), callerSignals(12, 1),
		callerSends(12, "30 00 00 00 02"), callerSends(12, "bb"), callerSignals(12, 1),
		callerSends(12, "00 00 00 00 01 cc"), calleeSends(13, "00 00 00 00 01 cc"))
}

func TestShutdownIsToldAsInVersion1(t *testing.T) {
	steps := []goldenStep{calleeSignals(3, 3), calleeSignals(3, 4)}
	server, p := goldenServer(t, nil)
	NoError(t, server.Shutdown(Context(t)))
	p.perform(true, steps...)

	p, result := goldenClient(t.Context(), t, func(ctx context.Context, c *rpc.Client) error {
		return nilAtEnd(Must(c.Open(ctx, "m", rpc.Message{})).Recv(new(rpc.Message)))
	})
	p.receive(8)
	p.perform(false, steps...)
	NoError(t, p.Close())
	ErrorIs(t, Await(t, result), rpc.ErrNotDelivered)
}
