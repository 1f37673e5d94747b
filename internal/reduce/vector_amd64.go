//go:build !purego && !race

package reduce

import "golang.org/x/sys/cpu"

func vectorKernels() table {
	if !cpu.X86.HasAVX2 {
		return table{}
	}
	k := commonKernels()
	k[Product][Int64], k[Product][Uint64] = product64, product64
	if !cpu.X86.HasF16C {
		k[Sum][Float16] = nil
	}
	return k
}

func product64(dst, a, b []byte)
