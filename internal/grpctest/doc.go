// Package grpctest tests package weftgrpc from outside: with gRPC's interop cases, and by comparing it with grpc-go.
// It is a module of its own so that what these tests depend on stays out of Weft's go.mod.
package grpctest
