package grpctest

import (
	"maps"
	"slices"
	"strings"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/health"
	healthpb "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/reflection"
	reflectionpb "google.golang.org/grpc/reflection/grpc_reflection_v1"

	. "github.com/weft/weft/internal/testenv"
)

func TestTheStandardServicesAreAsOnGRPCGo(t *testing.T) {
	compare(t, scenarios{"health Check": healthCheck, "health Watch": healthWatch, "reflection": askReflection, "GetServiceInfo": serviceInfo})
}

func (w *world) serveHealth() (*health.Server, healthpb.HealthClient) {
	h := health.NewServer()
	w.register = func(s server) {
		healthpb.RegisterHealthServer(s, h)
		reflection.Register(s)
	}
	return h, healthpb.NewHealthClient(w.conn())
}

func healthCheck(w *world) {
	h, c := w.serveHealth()
	h.SetServingStatus("down", healthpb.HealthCheckResponse_NOT_SERVING)
	for _, service := range []string{"", "down", "unknown"} {
		reply, err := c.Check(w.ctx, &healthpb.HealthCheckRequest{Service: service})
		w.clientSees("Check", reply, err)
	}
}

func healthWatch(w *world) {
	h, c := w.serveHealth()
	cancel := w.cancellable()
	s := Must(c.Watch(w.ctx, &healthpb.HealthCheckRequest{Service: "watched"}))
	serve := func() { h.SetServingStatus("watched", healthpb.HealthCheckResponse_SERVING) }
	for _, change := range []func(){func() {}, serve, h.Shutdown, cancel} {
		change()
		reply, err := s.Recv()
		w.clientSees("Watch", reply, err)
	}
}

func askReflection(w *world) {
	w.serveHealth()
	s := Must(reflectionpb.NewServerReflectionClient(w.conn()).ServerReflectionInfo(w.ctx))
	for _, request := range []*reflectionpb.ServerReflectionRequest{
		{MessageRequest: &reflectionpb.ServerReflectionRequest_ListServices{}},
		{MessageRequest: &reflectionpb.ServerReflectionRequest_FileContainingSymbol{FileContainingSymbol: "grpc.health.v1.Health"}},
		{MessageRequest: &reflectionpb.ServerReflectionRequest_FileByFilename{FileByFilename: "missing.proto"}},
		{},
	} {
		w.clientSees("Send", s.Send(request))
		reply, err := s.Recv()
		w.clientSees("Recv", reply, err)
	}
}

func serviceInfo(w *world) {
	w.serveHealth()
	services := w.server.GetServiceInfo()
	for _, name := range slices.Sorted(maps.Keys(services)) {
		// grpc-go lists the methods in the order of a map.
		slices.SortFunc(services[name].Methods, func(a, b grpc.MethodInfo) int { return strings.Compare(a.Name, b.Name) })
		w.serverSees(name, services[name])
	}
}
