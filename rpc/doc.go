// Package rpc makes calls between processes, over shared memory, RDMA or TCP.
//
// A [Server] has a [Handler] for each method, and a [Client] calls it by name. A request and its reply are each a
// [Message]: a header and a body, both plain bytes. A [Method] adds types and a codec to that, and a [Stream] is a call
// with any number of messages in both directions. Package weftgrpc runs generated gRPC code on this package.
//
// # What holds
//
//   - A call runs at most once. An error that wraps [ErrNotDelivered] means that no handler has seen it.
//   - The caller's deadline and cancellation end the handler's context, and so does the end of the connection.
//   - Handlers run concurrently. They may block and make calls, also back to their caller: see [Request.Caller].
//   - A slow handler, a stream that is not read or a long body holds up no other call.
//   - Calls in progress and their bytes are limited, and callers wait while a limit is reached.
//
// A Client and a Server are safe for concurrent use. Addresses, and who may connect, are those of package weft.
package rpc

// A Message is a request, a reply or one message of a stream. Either part may be empty.
type Message struct{ Header, Body []byte }
