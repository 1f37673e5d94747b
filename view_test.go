package weft_test

import (
	"bytes"
	"slices"
	"testing"
	"unsafe"

	"github.com/weft/weft"
	. "github.com/weft/weft/internal/testenv"
)

type celsius float32

func TestViewUndoesBytes(t *testing.T) {
	t.Run("int8", viewOf[int8])
	t.Run("uint16", viewOf[uint16])
	t.Run("a named float32", viewOf[celsius])
	t.Run("int64", viewOf[int64])
	t.Run("float64", viewOf[float64])
	t.Run("complex64", viewOf[complex64])
}

func viewOf[T weft.Number](t *testing.T) {
	size, align := int(unsafe.Sizeof(T(0))), int(unsafe.Alignof(T(0)))
	values := []T{1, 2, 3, 4}
	mem := weft.Bytes(values[1:3])
	Equal(t, "the length and capacity in bytes", [2]int{len(mem), cap(mem)}, [2]int{2 * size, 2 * size})
	view := Must(weft.View[T](mem[:size]))
	Equal(t, "the view's length and capacity", [2]int{len(view), cap(view)}, [2]int{1, 1})
	view[0] = 9
	Equal(t, "the write has reached the values", slices.Equal(values, []T{1, 9, 3, 4}), true)

	mem = weft.Bytes(values)
	for n := 1; n < size; n++ {
		_, err := weft.View[T](mem[:size+n])
		ErrorIs(t, err, weft.ErrOutOfRange)
		ErrorSays(t, err, "length")
		if _, err = weft.View[T](mem[n:][:size]); n%align == 0 {
			NoError(t, err)
		} else {
			ErrorIs(t, err, weft.ErrOutOfRange)
			ErrorSays(t, err, "alignment")
		}
	}
}

func TestViewsOfNilAndEmptySlices(t *testing.T) {
	Equal(t, "the view of nil is nil", Must(weft.View[int64](nil)) == nil, true)
	Equal(t, "the bytes of nil are nil", weft.Bytes[int64](nil) == nil, true)
	view := Must(weft.View[int64](make([]byte, 16)[15:15]))
	Equal(t, "an empty view", view != nil && cap(view) == 0, true)
	mem := weft.Bytes(make([]int64, 0, 4))
	Equal(t, "empty bytes", mem != nil && cap(mem) == 0, true)
}

func TestBytesAreLittleEndian(t *testing.T) {
	Equal(t, "the order", bytes.Equal(weft.Bytes([]uint16{0x0102, 0x0304}), []byte{2, 1, 4, 3}), true)
}
