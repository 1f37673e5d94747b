// Package weftgrpc runs generated gRPC code on package rpc, over shared memory, RDMA or TCP.
//
// A [Server] takes the place of a grpc.Server, and a [Client] that of a grpc.ClientConn. Services, interceptors, metadata, statuses,
// call options, credentials and stats handlers are gRPC's own. An option that cannot be honoured is an error.
//
// The protocol is not HTTP/2, so both ends must use this package. A service can be registered on a grpc.Server as well, for other
// clients. docs/grpc.md lists what differs from grpc-go.
package weftgrpc
