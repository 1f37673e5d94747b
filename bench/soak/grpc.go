//go:build linux

package main

import (
	"context"
	"errors"
	"io"
	"net"
	"slices"

	"google.golang.org/grpc/codes"
	testpb "google.golang.org/grpc/interop/grpc_testing"
	"google.golang.org/grpc/status"

	"github.com/weft/weft/rpc"
	"github.com/weft/weft/rpc/weftgrpc"
)

// pack makes a payload of the length of a message's header, the header and the body.
func pack(m rpc.Message) *testpb.Payload {
	return &testpb.Payload{Body: slices.Concat(le.AppendUint32(nil, uint32(len(m.Header))), m.Header, m.Body)}
}

// unpack returns an empty message, which no check accepts, if the payload is too short.
func unpack(p *testpb.Payload) rpc.Message {
	buf := p.GetBody()
	if len(buf) < 4 || uint64(le.Uint32(buf)) > uint64(len(buf)-4) {
		return rpc.Message{}
	}
	end := 4 + le.Uint32(buf)
	return rpc.Message{Header: buf[4:end], Body: buf[end:]}
}

type testService struct {
	testpb.UnimplementedTestServiceServer
}

func (w *worker) listenForGRPC() {
	server := must(weftgrpc.NewServer(w.domain, nil))
	testpb.RegisterTestServiceServer(server, testService{})
	for i, way := range ways {
		w.card.GRPC[i] = must(server.Listen(way)).Addr().String()
	}
}

func (testService) UnaryCall(_ context.Context, r *testpb.SimpleRequest) (*testpb.SimpleResponse, error) {
	request := unpack(r.GetPayload())
	name := arrive(request.Header)
	check(name.verify(requestPlace, request))
	if code := name.failure(); code != 0 {
		return nil, status.Error(codes.Aborted, code.Error())
	}
	return &testpb.SimpleResponse{Payload: pack(name.message(replyPlace))}, nil
}

func (testService) FullDuplexCall(s testpb.TestService_FullDuplexCallServer) error {
	var name itemName
	for place := uint64(firstStreamPlace); ; place++ {
		r, err := s.Recv()
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		m := unpack(r.GetPayload())
		if place == firstStreamPlace {
			name = arrive(m.Header)
		}
		check(name.verify(place, m))
		if err := s.Send(&testpb.StreamingOutputCallResponse{Payload: r.GetPayload()}); err != nil {
			return err
		}
	}
}

func (v *visit) makeGRPCCalls() error {
	conn := must(weftgrpc.NewClient(v.domain, v.host.GRPC[v.way], nil))
	defer v.mayCut(conn)()
	client := testpb.NewTestServiceClient(conn)
	return v.stepTogether(func(ctx context.Context, d dice) error {
		if d.oneIn(4) {
			return withCause(grpcStream(ctx, client, v.newCallName(), firstStreamPlace+1+d.Uint64N(20)))
		}
		return withCause(grpcUnary(ctx, client, v.newCallName()))
	})
}

// withCause adds to a status the error by which the soak judges it. Only Close cancels a call here.
func withCause(err error) error {
	switch status.Code(err) {
	case codes.DeadlineExceeded:
		return errors.Join(err, context.DeadlineExceeded)
	case codes.Canceled:
		return errors.Join(err, net.ErrClosed)
	case codes.Internal:
		return errors.Join(err, errCorrupt)
	}
	return err
}

func grpcUnary(ctx context.Context, client testpb.TestServiceClient, name itemName) error {
	reply, err := client.UnaryCall(ctx, &testpb.SimpleRequest{Payload: pack(name.message(requestPlace))})
	switch code := name.failure(); {
	case code != 0 && err == nil:
		return corrupt("the call %+v has succeeded, and its handler has failed", name)
	case code != 0 && errors.Is(err, status.Error(codes.Aborted, code.Error())):
		grpcFailures.ran()
		err = nil
	case err == nil:
		grpcUnaryCalls.ran()
		err = name.verify(replyPlace, unpack(reply.GetPayload()))
	}
	name.settle(err)
	return err
}

func grpcStream(ctx context.Context, client testpb.TestServiceClient, name itemName, end uint64) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	s, err := client.FullDuplexCall(ctx)
	if err != nil {
		return err
	}
	sent := make(chan error, 1)
	go func() { sent <- sendPayloads(s, name, end) }()
	err = receiveAll(name, end, func() (rpc.Message, error) {
		r, err := s.Recv()
		return unpack(r.GetPayload()), err
	})
	name.settle(err)
	cancel()
	if sendErr := <-sent; err == nil {
		err = sendErr
	}
	grpcStreams.ranIf(err == nil)
	return err
}

func sendPayloads(s testpb.TestService_FullDuplexCallClient, name itemName, end uint64) error {
	for place := uint64(firstStreamPlace); place < end; place++ {
		if err := s.Send(&testpb.StreamingOutputCallRequest{Payload: pack(name.message(place))}); err != nil {
			return err
		}
	}
	return s.CloseSend()
}
