package reduce

const (
	// A vector kernel is a Func in assembly whose slices must be a multiple of blockSize bytes long.
	blockSize = 32

	// maxChunk limits one call of a vector kernel, because the runtime cannot preempt assembly.
	maxChunk = 256 << 10
)

// withVectors returns the kernels, changed to use a vector kernel where there is one.
func withVectors(kernels, vectors table) table {
	for op := range opLimit {
		for t, vector := range vectors[op] {
			if vector != nil {
				kernels[op][t] = withTail(vector, kernels[op][t])
			}
		}
	}
	return kernels
}

// withTail returns a Func that gives whole blocks to vector and the rest to tail. The length alone decides
// which of the two computes an element, since they may give NaNs different payloads.
func withTail(vector, tail Func) Func {
	return func(dst, a, b []byte) {
		for len(dst) >= blockSize {
			n := min(len(dst)&^(blockSize-1), maxChunk)
			callPreemptibly(vector, dst[:n], a[:n], b[:n])
			dst, a, b = dst[n:], a[n:], b[n:]
		}
		if len(dst) > 0 {
			tail(dst, a, b)
		}
	}
}

// callPreemptibly calls vector after a stack check, which is where a goroutine sees a request to yield. A
// preemption signal alone would almost always arrive during the assembly, and have no effect.
//
//go:noinline
func callPreemptibly(vector Func, dst, a, b []byte) { vector(dst, a, b) }
