package rpc

import (
	"context"
	"encoding/json"
	"fmt"
)

// A Method is the name of a method with the types of its request and its reply, for both ends to share. Each is the body of a [Message].
type Method[In, Out any] struct {
	Name string
	// Request and Reply encode the two. The default is [JSON].
	Request Codec[In]
	Reply   Codec[Out]
}

// A Codec turns values into bytes and back. It must be safe for concurrent use.
type Codec[T any] interface {
	Marshal(value T) ([]byte, error)
	// Unmarshal must neither change data nor keep it.
	Unmarshal(data []byte) (T, error)
}

// JSON is the [Codec] of package encoding/json.
type JSON[T any] struct{}

// Marshal implements [Codec].
func (JSON[T]) Marshal(value T) ([]byte, error) { return json.Marshal(value) }

// Unmarshal implements [Codec].
func (JSON[T]) Unmarshal(data []byte) (value T, err error) {
	err = json.Unmarshal(data, &value)
	return value, err
}

func orJSON[T any](c Codec[T]) Codec[T] {
	if c == nil {
		return JSON[T]{}
	}
	return c
}

// Call calls the method, as [Client.Call] does.
func (m Method[In, Out]) Call(ctx context.Context, c *Client, request In) (reply Out, err error) {
	body, err := orJSON(m.Request).Marshal(request)
	if err != nil {
		return reply, wrap(InvalidArgument, fmt.Errorf("encoding the request: %w", err)).undelivered()
	}
	err = c.CallFunc(ctx, m.Name, Message{Body: body}, func(got Message) (err error) {
		if reply, err = orJSON(m.Reply).Unmarshal(got.Body); err != nil {
			return wrap(Internal, fmt.Errorf("decoding the reply: %w", err))
		}
		return nil
	})
	return reply, err
}

// Handle makes f the method's handler on a [Server], or on a [Client] for the calls back to it. [From] tells f who is calling. A request
// that cannot be decoded gets [InvalidArgument].
func (m Method[In, Out]) Handle(on interface{ Handle(string, Handler) }, f func(ctx context.Context, request In) (Out, error)) {
	on.Handle(m.Name, func(ctx context.Context, r *Request) error {
		body, err := r.Body(ctx)
		if err != nil {
			return err
		}
		request, err := orJSON(m.Request).Unmarshal(body)
		if err != nil {
			return errorf(InvalidArgument, 0, "decoding the request: %v", err)
		}
		reply, err := f(ctx, request)
		if err != nil {
			return err
		}
		if body, err = orJSON(m.Reply).Marshal(reply); err != nil {
			return errorf(Internal, 0, "encoding the reply: %v", err)
		}
		return r.Reply(ctx, Message{Body: body})
	})
}
