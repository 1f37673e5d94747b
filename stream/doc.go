// Package stream is a [net.Conn] and a [net.Listener] over Weft: shared memory between processes on one host, and TCP
// or RDMA between hosts. Both ends must be Weft.
//
// To move a program over, change net.Listen to [Listen], and give its client a [Dialer]. The addresses, and the
// settings for who may connect, are those of package weft.
//
// Each [Conn] has a link of its own, so one that stalls holds up no other. Beyond net.Conn it can lend its buffers
// ([Conn.Borrow], [Conn.Reserve]), and a [Poller] lets one goroutine serve thousands.
//
// Every call is safe from any goroutine. Calls that read one Conn take turns, as do those that write it, and the two
// directions do not wait for each other. A call is done with the caller's buffer when it returns, whatever the error.
package stream
