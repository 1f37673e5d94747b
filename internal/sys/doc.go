// Package sys holds everything that is unsafe, in assembly, or a bare system call: shared mappings,
// memory ordering, descriptors and the limits on them. The rest of the module is plain Go.
package sys
