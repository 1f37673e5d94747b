package collective

import (
	"context"
	"errors"
	"fmt"
	"reflect"

	"github.com/weft/weft"
	"github.com/weft/weft/internal/coll"
	"github.com/weft/weft/internal/reduce"
)

// A Float16 is the bits of an IEEE 754 half-precision number. A sum of them is rounded to the nearest after each addition. A type
// that is defined as Float16 counts as an integer.
type Float16 uint16

// NewFloat16 returns the nearest Float16.
func NewFloat16(f float32) Float16 { return Float16(reduce.ToFloat16(f)) }

// Float32 returns the number, exactly.
func (f Float16) Float32() float32 { return reduce.FromFloat16(uint16(f)) }

// A BFloat16 is the upper 16 bits of a float32. It is summed as a [Float16] is.
type BFloat16 uint16

// NewBFloat16 returns the nearest BFloat16.
func NewBFloat16(f float32) BFloat16 { return BFloat16(reduce.ToBFloat16(f)) }

// Float32 returns the number, exactly.
func (f BFloat16) Float32() float32 { return reduce.FromBFloat16(uint16(f)) }

var types = [...]reduce.Type{
	reflect.Int8: reduce.Int8, reflect.Int16: reduce.Int16, reflect.Int32: reduce.Int32, reflect.Int64: reduce.Int64,
	reflect.Uint8: reduce.Uint8, reflect.Uint16: reduce.Uint16, reflect.Uint32: reduce.Uint32, reflect.Uint64: reduce.Uint64,
	reflect.Float32: reduce.Float32, reflect.Float64: reduce.Float64, reflect.Complex64: reduce.Complex64,
}

func typeOf[T weft.Number]() reduce.Type {
	switch t := reflect.TypeFor[T](); {
	case t.Kind() != reflect.Uint16:
		return types[t.Kind()]
	case t == reflect.TypeFor[Float16]():
		return reduce.Float16
	case t == reflect.TypeFor[BFloat16]():
		return reduce.BFloat16
	}
	return reduce.Uint16
}

var ops = [1 << 8]reduce.Op{
	weft.OpSum: reduce.Sum, weft.OpProduct: reduce.Product, weft.OpMin: reduce.Min, weft.OpMax: reduce.Max,
	weft.OpAnd: reduce.And, weft.OpOr: reduce.Or, weft.OpXor: reduce.Xor,
}

// reduce runs a collective that has an operation.
func (g *Group) reduce(ctx context.Context, op weft.Op, call *coll.Call) error {
	if call.Op = ops[op]; reduce.For(call.Op, call.Type) == nil {
		call.Invalid = fmt.Errorf("%w: %v of %v values", errors.ErrUnsupported, op, call.Type)
	}
	return g.run(ctx, call)
}
