// Package queue gives pipelines of processes named, bounded queues. A producer fills a buffer in place, a consumer
// reads it in place, a full queue pushes back, and the items of a worker that dies are delivered again.
//
// Queues live in the memory of a [Host], which any process can embed, and which can keep them in a file across an
// orderly restart. A [Client] reaches them by [Dial], over any transport, or by [Host.NewClient] from the host's own
// process. [Client.Create] and [Client.Attach] give it a [Queue], through which it puts an [Entry] and gets an [Item].
//
// Every call is safe from any goroutine, and is one step at the host: what has returned nil has happened, for all
// clients. A call whose context ends asks the host how far it came. So an error means that nothing happened, unless
// it is [ErrOutcomeUnknown].
//
// A call is done with its arguments when it returns, and what it returns is the caller's. The exceptions are the entry
// of [Queue.PutAsync], and the bytes of a [Buffer] and of an Item, which are on loan. A call that ends or resizes a loan
// must not overlap another use of it. Closing a client or its [weft.Domain] ends all its loans.
package queue
