package weftgrpc

import (
	"context"
	"errors"
	"net"
	"unicode/utf8"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/weft/weft/rpc"
)

// These have grpc-go's texts, since errors.Is compares statuses by their text too.
var (
	errCanceled     = status.FromContextError(context.Canceled).Err()
	errDeadline     = status.FromContextError(context.DeadlineExceeded).Err()
	errClientClosed = status.Error(codes.Canceled, "grpc: the client connection is closing")
	errServerClosed = status.Error(codes.Unavailable, "grpc: the server has been stopped")
	errHeaderSent   = status.Error(codes.Internal, "transport: SendHeader called multiple times")
	errSendClosed   = status.Error(codes.Internal, "SendMsg called after CloseSend")

	errNoRequest    = cardinality("received no request message from non-client-streaming RPC")
	errManyRequests = cardinality("received multiple request messages for non-client-streaming RPC")
	errNoReply      = cardinality("received no response message from non-server-streaming RPC")
	errManyReplies  = cardinality("expected <EOF> for non server-streaming RPCs, but received another message")
)

func cardinality(text string) error {
	return status.Error(codes.Internal, "cardinality violation: "+text)
}

// asStatus returns a status error as it is, and turns any other into one.
func asStatus(err error) error {
	if err == nil {
		return nil
	}
	if _, ok := status.FromError(err); ok {
		return err
	}
	return status.FromContextError(err).Err()
}

// clientError turns an error of package rpc into the status that a caller gets.
func clientError(ctx context.Context, err error) error {
	e, ok := errors.AsType[*rpc.Error](err)
	switch {
	case !ok:
		return asStatus(err)
	case e.Code == rpc.Canceled && errors.Is(e, net.ErrClosed) && ctx.Err() == nil:
		return errClientClosed
	case e.Code == rpc.Canceled:
		return errCanceled
	case e.Code == rpc.DeadlineExceeded:
		return errDeadline
	case isUnreachable(e):
		return status.Error(codes.Unavailable, e.Message)
	}
	return status.Error(codes.Code(e.Code), e.Message)
}

// isUnreachable reports whether a call has failed for want of a connection. To gRPC, a refused handshake is one such case.
func isUnreachable(err error) bool {
	return errors.Is(err, rpc.ErrNotDelivered) && (errors.Is(err, rpc.Unavailable) || errors.Is(err, rpc.PermissionDenied))
}

// serverError turns an error of package rpc into the status that a handler gets. To a handler, a lost client has cancelled.
func serverError(err error) error {
	e, ok := errors.AsType[*rpc.Error](err)
	switch {
	case !ok:
		return asStatus(err)
	case e.Code == rpc.Canceled || e.Code == rpc.Unavailable:
		return errCanceled
	case e.Code == rpc.DeadlineExceeded:
		return errDeadline
	}
	return status.Error(codes.Code(e.Code), e.Message)
}

// detailsKey is the trailer that carries a status with details. Programs see it in grpc-go too.
const detailsKey = "grpc-status-details-bin"

// setStatus puts a status error, or nil, and a trailer in the envelope.
func (e *envelope) setStatus(err error, trailer metadata.MD) {
	e.flags, e.trailer = e.flags|flagStatus, trailer
	if err == nil {
		return
	}
	st := status.Convert(err)
	if e.code, e.text = st.Code(), st.Message(); !utf8.ValidString(e.text) {
		e.text = string([]rune(e.text))
	}
	if p := st.Proto(); len(p.GetDetails()) > 0 {
		if details, err := proto.Marshal(p); err == nil { // otherwise the code and the text still arrive
			e.trailer = trailer.Copy()
			e.trailer[detailsKey] = []string{string(details)}
		}
	}
}

// status returns the envelope's status as an error, or nil.
func (e *envelope) status() error {
	if details := e.trailer[detailsKey]; len(details) == 1 {
		if p := status.New(e.code, "").Proto(); proto.Unmarshal([]byte(details[0]), p) == nil {
			if codes.Code(p.GetCode()) != e.code {
				return status.Errorf(codes.Internal, "%s mismatch: the status has the code %v, and its details have %v",
					detailsKey, e.code, codes.Code(p.GetCode()))
			}
			return status.ErrorProto(p)
		}
	}
	if e.code == codes.OK {
		return nil
	}
	return status.Error(e.code, e.text)
}
