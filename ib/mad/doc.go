// Package mad sends and receives InfiniBand management datagrams, with no cgo.
//
// A [Port] is the way into a subnet: the kernel's, or that of the simulator ibsim. A [Pool] lends the datagrams. Most
// programs only make a [Client], which asks for typed attributes with a window of requests in flight, and asks again for
// what is lost.
package mad
