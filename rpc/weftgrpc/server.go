package weftgrpc

import (
	"cmp"
	"context"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"sync"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/encoding"
	"google.golang.org/grpc/stats"
	"google.golang.org/grpc/status"

	"github.com/weft/weft"
	"github.com/weft/weft/internal/meter"
	"github.com/weft/weft/rpc"
)

// ServerConfig is the settings of a [Server]. A nil ServerConfig, and each zero field, means the default.
type ServerConfig struct {
	_ struct{}

	// RPC is the settings of the server underneath. Its MaxMessage is raised as far as MaxRecvMsgSize needs.
	RPC rpc.ServerConfig

	// The first interceptor is the outermost.
	UnaryInterceptors  []grpc.UnaryServerInterceptor
	StreamInterceptors []grpc.StreamServerInterceptor
	StatsHandlers      []stats.Handler

	// MaxRecvMsgSize and MaxSendMsgSize limit the bytes of a message. The defaults are gRPC's: 4 MiB, and 2 GiB less one byte.
	MaxRecvMsgSize, MaxSendMsgSize int
	// UnknownServiceHandler gets the calls of all methods that are not registered, as streams in both directions.
	UnknownServiceHandler grpc.StreamHandler
	// ForceCodec is used for every call, whatever its content subtype, as with grpc.ForceServerCodecV2.
	ForceCodec encoding.CodecV2
}

// A Server is a [grpc.ServiceRegistrar] that serves the calls of a [Client]. In a handler, [rpc.From] gives the caller's weft.Peer.
type Server struct {
	inner       *rpc.Server
	connections connections

	unaryInterceptor   grpc.UnaryServerInterceptor
	streamInterceptors []grpc.StreamServerInterceptor
	observers          observers
	forcedCodec        codec // or nil
	maxSend, maxRecv   int
	served             meter.Table // package rpc does not see the status of a call

	mu       sync.Mutex
	services map[string]grpc.ServiceInfo
}

var _ grpc.ServiceRegistrar = (*Server)(nil)

// A method has the description of a unary method or of a streaming one. With neither, it stands for those that are unknown.
type method struct {
	service any
	unary   *grpc.MethodDesc
	stream  *grpc.StreamDesc
	meter   *meter.Method
}

// NewServer returns a server without services, which does not listen yet.
func NewServer(d *weft.Domain, cfg *ServerConfig) (s *Server, err error) {
	cfg = cmp.Or(cfg, new(ServerConfig))
	if min(cfg.MaxRecvMsgSize, cfg.MaxSendMsgSize) < 0 {
		return nil, fmt.Errorf("weftgrpc: new server: %w: a limit is negative", weft.ErrOutOfRange)
	}
	s = &Server{
		unaryInterceptor: chainUnary(cfg.UnaryInterceptors), streamInterceptors: slices.Clone(cfg.StreamInterceptors),
		observers: newObservers(cfg.StatsHandlers), services: map[string]grpc.ServiceInfo{},
		maxSend: cmp.Or(cfg.MaxSendMsgSize, defaultMaxSend), maxRecv: cmp.Or(cfg.MaxRecvMsgSize, defaultMaxRecv),
	}
	s.connections.observers = s.observers
	if cfg.ForceCodec != nil {
		s.forcedCodec = codecV2{cfg.ForceCodec}
	}
	inner := cfg.RPC
	inner.MaxMessage = raiseMaxMessage(inner.MaxMessage, s.maxRecv)
	if s.inner, err = rpc.NewServer(d, &inner); err != nil {
		return nil, fmt.Errorf("weftgrpc: new server: %w", err)
	}
	var unknown method
	if cfg.UnknownServiceHandler != nil {
		unknown.stream = &grpc.StreamDesc{Handler: cfg.UnknownServiceHandler, ClientStreams: true, ServerStreams: true}
	}
	s.handle("", &unknown)
	return s, nil
}

// RegisterService adds a service. Generated code calls it. It panics if the service is registered already, or if impl does not
// implement it.
func (s *Server) RegisterService(desc *grpc.ServiceDesc, impl any) {
	if impl != nil {
		if want := reflect.TypeOf(desc.HandlerType).Elem(); !reflect.TypeOf(impl).Implements(want) {
			panic(fmt.Sprintf("weftgrpc: %T does not implement %v", impl, want))
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if _, ok := s.services[desc.ServiceName]; ok {
		panic(fmt.Sprintf("weftgrpc: the service %q is registered already", desc.ServiceName))
	}
	info, prefix := grpc.ServiceInfo{Metadata: desc.Metadata}, "/"+desc.ServiceName+"/"
	for _, m := range desc.Methods {
		s.handle(prefix+m.MethodName, &method{service: impl, unary: &m})
		info.Methods = append(info.Methods, grpc.MethodInfo{Name: m.MethodName})
	}
	for _, m := range desc.Streams {
		s.handle(prefix+m.StreamName, &method{service: impl, stream: &m})
		info.Methods = append(info.Methods, grpc.MethodInfo{Name: m.StreamName, IsClientStream: m.ClientStreams, IsServerStream: m.ServerStreams})
	}
	s.services[desc.ServiceName] = info
}

// handle gives each method a handler of its own, because package rpc learns for each handler whether it is quick.
func (s *Server) handle(name string, m *method) {
	m.meter = s.served.Register(name)
	s.inner.Handle(name, func(ctx context.Context, r *rpc.Request) error { return s.serve(ctx, r, m) })
}

// GetServiceInfo returns the registered services by their full names. The reflection service needs it.
func (s *Server) GetServiceInfo() map[string]grpc.ServiceInfo {
	s.mu.Lock()
	defer s.mu.Unlock()
	services := make(map[string]grpc.ServiceInfo, len(s.services))
	for name, info := range s.services {
		info.Methods = slices.Clone(info.Methods)
		services[name] = info
	}
	return services
}

// splitMethod splits a name of the form /service/method.
func splitMethod(name string) (service, method string, ok bool) {
	slash := strings.LastIndexByte(name, '/')
	if slash < 1 || name[0] != '/' {
		return "", "", false
	}
	return name[1:slash], name[slash+1:], true
}

// unimplemented returns grpc-go's status for a method that has no handler.
func (s *Server) unimplemented(name string) error {
	service, method, ok := splitMethod(name)
	if !ok {
		return status.Errorf(codes.Unimplemented, "malformed method name: %q", name)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if _, ok := s.services[service]; !ok {
		return status.Errorf(codes.Unimplemented, "unknown service %s", service)
	}
	return status.Errorf(codes.Unimplemented, "unknown method %s for service %s", method, service)
}

// Stats returns the figures of the server's calls. The code of an error is that of its status.
func (s *Server) Stats() rpc.Stats {
	closed := s.inner.Stats().Closed
	return rpc.Stats{Closed: closed, Served: meter.Read[rpc.MethodStats](&s.served)}
}

// Listen starts serving the clients that connect to addr, and returns at once. A server can listen at several addresses.
func (s *Server) Listen(addr string) (*weft.Listener, error) { return s.inner.Listen(addr) }

// Shutdown stops listening, refuses new calls, waits until the handlers have returned, and closes the server. If ctx ends first, it
// returns the error of that and leaves the handlers running; [Server.Close] then cancels them.
func (s *Server) Shutdown(ctx context.Context) error { return s.inner.Shutdown(ctx) }

// GracefulStop is [Server.Shutdown] without a time limit.
func (s *Server) GracefulStop() { _ = s.Shutdown(context.Background()) } // it fails only when its context ends

// Close closes the listeners and the connections. That ends the contexts of the handlers, for which it does not wait. It always
// returns nil.
func (s *Server) Close() error { return s.inner.Close() }

// Stop is [Server.Close] under gRPC's name.
func (s *Server) Stop() { _ = s.Close() }
