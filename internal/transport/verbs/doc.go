// Package verbs is the link over a reliable connected queue pair of an RDMA device.
//
// Frames are those of the TCP link, cut into packets that are sent to the other end's receive buffers. So many small
// ones share a packet, and the two links confirm frames and say goodbye in the same way. Each link has a protection domain
// of its own: the keys that one peer has, or guesses, are no good for what another was given. The links of a device are in
// groups, which share a completion queue and, if the device can, their receive buffers.
//
// The connection on which the two ends met stays open as a tether. A queue pair alone never tells an idle end that the
// other has died.
//
// Whatever enters the kernel for long, such as registering memory or destroying a queue pair, runs on a goroutine of its own
// and under none of these locks, which are taken in this order: a pair's, its group's, its inbox's, a receiver's.
package verbs
