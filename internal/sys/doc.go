// Package sys holds what is unsafe, in assembly, or a bare system call: shared mappings, memory ordering, descriptors and
// the limits on them. Only internal/ibv is unsafe too, and only internal/reduce has other assembly.
package sys
