// Package queue gives pipelines of processes named, bounded queues. A producer fills a buffer in place, a consumer
// reads it in place, a full queue pushes back, and the items of a worker that dies are delivered again.
//
// Queues live in the memory of a [Host], which any process can embed, and end with it. A [Client] reaches them by
// [Dial], over any transport, or by [Host.NewClient] from the host's own process. [Client.Create] and [Client.Attach]
// give it a [Queue], through which it puts an [Entry] and gets an [Item].
//
// Every call is safe from any goroutine, and is one step at the host: what has returned nil has happened, for all
// clients. A call whose context ends asks the host how far it came. So an error means that nothing happened, unless
// it is [ErrOutcomeUnknown].
package queue
