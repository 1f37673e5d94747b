//go:build linux

package provider

import (
	"encoding/binary"
	"errors"
	"slices"

	"github.com/weft/weft"
	"github.com/weft/weft/libfabric/internal/fi"
)

// MaxAtomic is the most bytes that one atomic is about. Its arrays are copied, since the program's need not be aligned or in one piece.
const MaxAtomic = 256 << 10

// Atomic is what an atomic has besides a Request, whose buffers are its operands.
type Atomic struct {
	Type, Op         int
	Form             uint64 // 0, fi.FetchAtomic or fi.CompareAtomic
	Compare, Results [][]byte
}

// An atomicType is weft's generic functions for one type of value.
type atomicType struct {
	size     int
	supports func(*weft.Peer, weft.Op) bool
	post     func(c *atomicCall, r *weft.Remote, offset int64, n weft.Notify) error
}

var atomicTypes = map[int]*atomicType{
	fi.Int8: typeOf[int8](), fi.Int16: typeOf[int16](), fi.Int32: typeOf[int32](), fi.Int64: typeOf[int64](),
	fi.Uint8: typeOf[uint8](), fi.Uint16: typeOf[uint16](), fi.Uint32: typeOf[uint32](), fi.Uint64: typeOf[uint64](),
	fi.Float: typeOf[float32](), fi.Double: typeOf[float64](), fi.FloatComplex: typeOf[complex64](),
}

func typeOf[T weft.Number]() *atomicType {
	return &atomicType{binary.Size(T(0)), weft.Supports[T], func(c *atomicCall, r *weft.Remote, offset int64, n weft.Notify) error {
		operand, err1 := weft.View[T](c.operand)
		compare, err2 := weft.View[T](c.compare)
		old, err3 := weft.View[T](c.old)
		if err := errors.Join(err1, err2, err3); err != nil {
			return err
		}
		return weft.PostAtomic(r, offset, c.op, operand, compare, old, n)
	}}
}

var (
	plainOps = map[int]weft.Op{
		fi.Min: weft.OpMin, fi.Max: weft.OpMax, fi.Sum: weft.OpSum, fi.Prod: weft.OpProduct,
		fi.LOr: weft.OpLogicalOr, fi.LAnd: weft.OpLogicalAnd, fi.LXor: weft.OpLogicalXor,
		fi.BOr: weft.OpOr, fi.BAnd: weft.OpAnd, fi.BXor: weft.OpXor,
		fi.AtomicRead: weft.OpRead, fi.AtomicWrite: weft.OpWrite,
	}
	comparingOps = map[int]weft.Op{
		fi.CSwap: weft.OpSwapIfEqual, fi.CSwapNE: weft.OpSwapIfNotEqual, fi.MSwap: weft.OpSwapMasked,
		fi.CSwapLE: weft.OpSwapIfLessOrEqual, fi.CSwapLT: weft.OpSwapIfLess,
		fi.CSwapGE: weft.OpSwapIfGreaterOrEqual, fi.CSwapGT: weft.OpSwapIfGreater,
	}
)

// An atomicCall is an atomic as Weft takes it. The arrays are in the operation's staging.
type atomicCall struct {
	kind                  *atomicType
	op                    weft.Op
	operand, compare, old []byte
	results               [][]byte // the program's
}

func (c *atomicCall) post(r *weft.Remote, offset int64, n weft.Notify) error {
	return c.kind.post(c, r, offset, n)
}

func (a *Atomic) translate() (c atomicCall, err error) {
	ops := plainOps
	if a.Form == fi.CompareAtomic {
		ops = comparingOps
	}
	op, known := ops[a.Op]
	c = atomicCall{kind: atomicTypes[a.Type], op: op, results: a.Results}
	if !known || c.kind == nil || !c.kind.supports(nil, op) || op == weft.OpRead && a.Form == 0 {
		return c, fi.EOPNOTSUPP
	}
	return c, nil
}

// Size returns that of one value, or fi.EOPNOTSUPP if there is no such atomic. It answers fi_query_atomic and its three forms.
func (a *Atomic) Size() (int, error) {
	c, err := a.translate()
	if err != nil {
		return 0, err
	}
	return c.kind.size, nil
}

// Atomic is every call that does an atomic. An fi.AtomicRead has no buffers in r.
func (e *Endpoint) Atomic(r *Request, t Target, a *Atomic) error {
	c, err := a.translate()
	if err != nil {
		return err
	}
	length, compared, fetched := r.length(), totalLength(a.Compare), totalLength(a.Results)
	if c.op == weft.OpRead {
		length = min(t.Len, fetched)
	}
	switch {
	case c.op != weft.OpRead && e.caps&fi.Write == 0: // one that also fetches is of the kind fi.Read
		return fi.EOPNOTSUPP
	case length > MaxAtomic:
		return fi.EMSGSIZE
	case r.has(fi.RemoteCQData):
		return fi.ENOSYS
	case length == 0 || t.Len < length || a.Form != 0 && fetched < length || a.Form == fi.CompareAtomic && compared < length:
		return fi.EINVAL
	}
	e.domain.lock()
	defer e.domain.unlock()
	l, err := e.admitTransmit(r, length)
	if err != nil {
		return err
	}
	o := e.newOp(r, l)
	o.access = access{Target: t, atomic: c}
	o.stageAtomic(a, length)
	l.transmit(o)
	return nil
}

// stageAtomic gives each array length bytes of the staging. A multiple of 8 makes the allocator align it.
func (o *op) stageAtomic(a *Atomic, length int) {
	c := &o.access.atomic
	o.staging = slices.Grow(o.staging[:0], (3*length+7)&^7)
	arrays := o.staging[:3*length]
	if c.op != weft.OpRead {
		c.operand = o.gatherInto(arrays[:0])
	}
	if a.Form == fi.CompareAtomic {
		c.compare = arrays[length:][:length]
		rest := c.compare
		for _, b := range a.Compare {
			rest = rest[copy(rest, b):]
		}
	}
	if a.Form != 0 {
		c.old = arrays[2*length:]
	}
}
