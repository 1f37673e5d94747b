// Package weft gives Go programs RDMA-style communication, with no cgo and no daemon. Processes exchange tagged
// messages and reach each other's memory: on one Linux host through shared memory, with no system call and no
// allocation per message, and between hosts over RDMA or TCP.
//
// For calls between services, start with package rpc, or with rpc/weftgrpc for generated gRPC code. For a job of many
// processes that compute together, start with package collective.
//
// [Open] a [Domain], make an [Endpoint], and [Endpoint.Listen] or [Endpoint.Dial]. Each connection is a
// [Peer]. Sends go to a peer; receives are the endpoint's, and pick their message by source and tag. Both
// come blocking ([Peer.Send], [Endpoint.Recv]) and posted ([Peer.PostSend], [Endpoint.PostRecv]); a posted
// operation reports its end to a [CQ] or a [Counter].
//
// A [Region] is memory that peers read, write and update with [Atomic] while its owner does something else: they
// [Peer.Attach] its key, and get a [Remote]. It can also be a file.
//
// For many short messages there are [Peer.PostBatch] and [Endpoint.PostRecvMany]. Large ones need no copy on one host if they are
// lent from a [Pool], and taken with [Claim.Borrow].
//
// # Addresses
//
//	host:port            meets over TCP, and moves to shared memory or RDMA if both ends can; port 0 picks a free one
//	tcp://host:port      stays on TCP
//	rdma://host:port     meets over TCP, and then uses RDMA or fails; see [Config.RDMA]
//	shm://name           meets on an abstract Unix socket, within one network namespace
//	shm://               for Listen: picks a free name
//	shm:///dir/x.sock    meets on a socket file: for containers that share a volume, and for shared hosts,
//	                     where anyone can take an abstract name first
//
// # What holds everywhere
//
//   - Every call is safe from any goroutine, and needs no other call to make progress. Idle costs no CPU.
//   - Every operation ends exactly once. Until then its buffer is Weft's; after that it is never touched,
//     unless it was lent.
//   - Messages from one peer match in the order sent, and no part of a message is ever delivered.
//   - Memory is bounded: a sender whose messages nobody receives is held back.
//   - A peer that writes garbage, stops or dies costs its own connection and nothing else.
//   - Shared memory admits only the same user, and TCP beyond loopback needs a secret or TLS, unless [Config] says
//     otherwise.
//   - Every Close may be called again, and closes what its receiver owns.
package weft
