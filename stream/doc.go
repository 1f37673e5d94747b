// Package stream is a [net.Conn] and a [net.Listener] over Weft: shared memory between processes on one host, and TCP
// between hosts. Both ends must be Weft.
//
// To move a program over, change net.Listen to [Listen], and give its client a [Dialer]. The addresses, and the
// settings for who may connect, are those of package weft.
//
// Each [Conn] has a link of its own, so one that stalls holds up no other. Beyond net.Conn it can lend its buffers
// ([Conn.Borrow], [Conn.Reserve]), and a [Poller] lets one goroutine serve thousands.
package stream
