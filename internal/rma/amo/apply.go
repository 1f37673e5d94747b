package amo

import (
	"encoding/binary"
	"sync/atomic"

	"github.com/weft/weft/internal/sys"
)

// Apply does op, which exists for t, to the aligned value at the start of mem, and returns what that was. It
// writes nothing if op is Read, so mem may then be read-only.
func Apply(mem []byte, t Type, op Op, v, c uint64) (old uint64) {
	switch size := t.Size(); {
	case op == Sum && (t == Int64 || t == Uint64):
		return Add(mem, v)
	case op == Sum && (t == Int32 || t == Uint32):
		return uint64(Add(mem, uint32(v)))
	case size == 8:
		return update(sys.View[atomic.Uint64](mem), field{t, 0, 1<<64 - 1}, op, v, c)
	default:
		word, shift := sys.EnclosingWord(mem)
		return update(word, field{t, shift, 1<<(8*size) - 1}, op, v, c)
	}
}

// HasAdd reports whether there is an instruction that adds to a T: an integer of a word.
func HasAdd[T Number]() bool { return sys.SizeOf[T]() >= 4 && sys.ToBits(T(1)) == 1 }

// Add is Apply of Sum, for a T that HasAdd.
func Add[T Number](mem []byte, v T) (old T) { return sys.AddWord(&mem[0], v) - v }

// A field is the bits of a word that hold a value. There are no atomic instructions in Go for less than a word.
type field struct {
	Type
	shift uint
	mask  uint64
}

type word[W uint32 | uint64] interface {
	Load() W
	CompareAndSwap(old, next W) bool
}

func update[W uint32 | uint64](w word[W], f field, op Op, v, c uint64) (old uint64) {
	for {
		whole := w.Load()
		old = uint64(whole) >> f.shift & f.mask
		if op == Read {
			return old
		}
		next := arithmetics[f.Type](op, old, v, c)
		if next == old || w.CompareAndSwap(whole, whole^W((old^next)<<f.shift)) {
			return old
		}
	}
}

// Arrays is the operands of an operation on several values. Each is empty if the operation has none such.
type Arrays struct{ Operand, Compare, Old []byte }

// Part returns n bytes of each array, from at.
func (a *Arrays) Part(at, n int) Arrays {
	part := func(b []byte) []byte {
		if len(b) == 0 {
			return nil
		}
		return b[at : at+n]
	}
	return Arrays{part(a.Operand), part(a.Compare), part(a.Old)}
}

// ApplyAll is Apply for each value of mem in turn.
func ApplyAll(mem []byte, t Type, op Op, a Arrays) {
	size := t.Size()
	for at := 0; at < len(mem); at += size {
		old := Apply(mem[at:], t, op, load(a.Operand, at, size), load(a.Compare, at, size))
		if len(a.Old) > 0 {
			store(a.Old[at:], size, old)
		}
	}
}

func load(array []byte, at, size int) uint64 {
	switch {
	case len(array) == 0:
		return 0
	case size == 1:
		return uint64(array[at])
	case size == 2:
		return uint64(binary.LittleEndian.Uint16(array[at:]))
	case size == 4:
		return uint64(binary.LittleEndian.Uint32(array[at:]))
	}
	return binary.LittleEndian.Uint64(array[at:])
}

func store(place []byte, size int, v uint64) {
	switch size {
	case 1:
		place[0] = byte(v)
	case 2:
		binary.LittleEndian.PutUint16(place, uint16(v))
	case 4:
		binary.LittleEndian.PutUint32(place, uint32(v))
	default:
		binary.LittleEndian.PutUint64(place, v)
	}
}
