// Package verbs is the link over a reliable connected queue pair of an RDMA device.
//
// Frames are those of the TCP link, cut into packets that are sent to the other end's receive buffers. So many small
// ones share a packet, and the two links confirm frames and say goodbye in the same way. Each link has a protection domain
// of its own: the keys that one peer has, or guesses, are no good for what another was given.
//
// The connection on which the two ends met stays open as a tether. A queue pair alone never tells an idle end that the
// other has died.
package verbs
