package rpc_test

import (
	"context"
	"strconv"
	"strings"
	"testing"

	. "github.com/weft/weft/internal/testenv"
	"github.com/weft/weft/rpc"
)

type decimal struct{}

func (decimal) Marshal(n int) ([]byte, error) {
	return strconv.AppendInt([]byte("#"), int64(n), 10), nil
}
func (decimal) Unmarshal(data []byte) (int, error) {
	return strconv.Atoi(strings.TrimPrefix(string(data), "#"))
}

func TestAMethodEncodesWithJSONOrItsOwnCodec(t *testing.T) {
	type text struct{ Text string }
	repeat := rpc.Method[int, text]{Name: "repeat", Request: decimal{}}
	length := rpc.Method[text, int]{Name: "length", Reply: decimal{}}
	bothModes(t, func(w *world) {
		repeat.Handle(w.server, func(_ context.Context, n int) (text, error) {
			if n < 0 {
				return text{}, rpc.OutOfRange
			}
			return text{strings.Repeat("x", n)}, nil
		})
		length.Handle(w.client, func(_ context.Context, in text) (int, error) { return len(in.Text), nil })
		back := w.callerOf(w.client)
		for _, size := range bodySizes {
			Equal(w, "the length", Must(length.Call(w.ctx, back, Must(repeat.Call(w.ctx, w.client, size)))), size)
		}
		expectFailure(w, failure(repeat.Call(w.ctx, w.client, -1)), rpc.OutOfRange, false)
		var reply rpc.Message
		NoError(w, w.client.Call(w.ctx, "repeat", rpc.Message{Body: []byte("#2")}, &reply))
		Equal(w, "the encoded reply", string(reply.Body), `{"Text":"xx"}`)
	})
}

func TestTheErrorsOfACodecSayWhichStepHasFailed(t *testing.T) {
	cleanly(t, nil, nil, func(w *world) {
		rpc.Method[bool, any]{Name: "m"}.Handle(w.server, func(_ context.Context, encodable bool) (any, error) {
			if encodable {
				return "text", nil
			}
			return func() {}, nil
		})
		for _, test := range []struct {
			request any
			code    rpc.Code
			step    string
		}{
			{func() {}, rpc.InvalidArgument, "encoding the request"},
			{1, rpc.InvalidArgument, "decoding the request"},
			{false, rpc.Internal, "encoding the reply"},
			{true, rpc.Internal, "decoding the reply"},
		} {
			_, err := rpc.Method[any, int]{Name: "m"}.Call(w.ctx, w.client, test.request)
			expectFailure(w, err, test.code, test.step == "encoding the request")
			ErrorSays(w, err, test.step)
		}
	})
}
