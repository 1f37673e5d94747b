package conformance

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"slices"
	"sync/atomic"
	"testing"

	"github.com/weft/weft"
	"github.com/weft/weft/internal/sys"
	. "github.com/weft/weft/internal/testenv"
)

type (
	integer interface {
		~int8 | ~int16 | ~int32 | ~int64 | ~uint8 | ~uint16 | ~uint32 | ~uint64
	}
	ordered interface{ integer | ~float32 | ~float64 }

	// rules has, in plain Go, what each operation makes of a target.
	rules[T weft.Number] map[weft.Op]func(t, v, c T) T
)

func when[T any](condition bool, then, otherwise T) T {
	if condition {
		return then
	}
	return otherwise
}

func numberRules[T weft.Number]() rules[T] {
	return rules[T]{
		weft.OpSum:            func(t, v, _ T) T { return t + v },
		weft.OpProduct:        func(t, v, _ T) T { return t * v },
		weft.OpLogicalAnd:     func(t, v, _ T) T { return when[T](t == 0 || v == 0, 0, 1) },
		weft.OpLogicalOr:      func(t, v, _ T) T { return when[T](t == 0 && v == 0, 0, 1) },
		weft.OpLogicalXor:     func(t, v, _ T) T { return when[T]((t == 0) == (v == 0), 0, 1) },
		weft.OpRead:           func(t, _, _ T) T { return t },
		weft.OpWrite:          func(_, v, _ T) T { return v },
		weft.OpSwap:           func(_, v, _ T) T { return v },
		weft.OpSwapIfEqual:    func(t, v, c T) T { return when(t == c, v, t) },
		weft.OpSwapIfNotEqual: func(t, v, c T) T { return when(t == c, t, v) },
	}
}

func orderedRules[T ordered]() rules[T] {
	r := numberRules[T]()
	r[weft.OpMin] = func(t, v, _ T) T { return when(t > v, v, t) }
	r[weft.OpMax] = func(t, v, _ T) T { return when(t < v, v, t) }
	r[weft.OpSwapIfLess] = func(t, v, c T) T { return when(t > c, v, t) }
	r[weft.OpSwapIfLessOrEqual] = func(t, v, c T) T { return when(t >= c, v, t) }
	r[weft.OpSwapIfGreater] = func(t, v, c T) T { return when(t < c, v, t) }
	r[weft.OpSwapIfGreaterOrEqual] = func(t, v, c T) T { return when(t <= c, v, t) }
	return r
}

func checkInteger[T integer](x *exposed) {
	r := orderedRules[T]()
	r[weft.OpAnd] = func(t, v, _ T) T { return t & v }
	r[weft.OpOr] = func(t, v, _ T) T { return t | v }
	r[weft.OpXor] = func(t, v, _ T) T { return t ^ v }
	r[weft.OpSwapMasked] = func(t, v, c T) T { return t ^ (t^v)&c }
	top := T(1) << (8*sys.SizeOf[T]() - 1)
	checkType(x, r, 0, 1, 2, 0x5a, ^T(0), ^T(2), top, top-1, top+1)
}

func checkFloat[T ~float32 | ~float64](x *exposed, largest T) {
	checkType(x, orderedRules[T](), 0, T(math.Copysign(0, -1)), 1, -2.5, 0.1, largest, T(math.Inf(1)), T(math.Inf(-1)), T(math.NaN()))
}

// alike is ==, except that it tells zeros apart, and takes NaN for NaN.
func alike[T weft.Number](a, b T) bool {
	return sys.ToBits(a) == sys.ToBits(b) || fmt.Sprint(a) == fmt.Sprint(b)
}

// checkType tries every operation in every form, on every triple of the values.
func checkType[T weft.Number](x *exposed, r rules[T], values ...T) {
	var targets, operands, compares []T
	for _, t := range values {
		for _, v := range values {
			for _, c := range values {
				targets, operands, compares = append(targets, t), append(operands, v), append(compares, c)
			}
		}
	}
	for op := range weft.Op(32) {
		rule := r[op]
		Equal(x.w, fmt.Sprintf("support of %v on %T", op, values[0]), weft.Supports[T](x.client.peer, op), rule != nil)
		Equal(x.w, fmt.Sprintf("existence of %v on %T", op, values[0]), weft.Supports[T](nil, op), rule != nil)
		if rule == nil {
			ErrorIs(x.w, weft.Atomic(x.w.ctx, x.Remote, 0, op, operands, nil, nil), errors.ErrUnsupported)
			continue
		}
		want := make([]T, len(targets))
		for i := range want {
			want[i] = rule(targets[i], operands[i], compares[i])
		}
		takesCompare := op == weft.OpSwapMasked || op >= weft.OpSwapIfEqual && op <= weft.OpSwapIfGreaterOrEqual
		v, c := when(op == weft.OpRead, nil, operands), when(takesCompare, compares, nil)
		for _, fetch := range []bool{true, op == weft.OpRead || op == weft.OpSwap} {
			checkChange(x, fmt.Sprint(op, " fetching: ", fetch), targets, want, fetch, func(off int64, old []T) error {
				return weft.Atomic(x.w.ctx, x.Remote, off, op, v, c, old)
			})
		}
		if one := shorthand[T](x, op); one != nil {
			every := when(InGuest(), 61, 13)
			thin := func(s []T) (some []T) {
				for i := 0; i < len(s); i += every {
					some = append(some, s[i])
				}
				return some
			}
			checkChange(x, fmt.Sprint(op, " in short"), thin(targets), thin(want), true, func(off int64, old []T) (err error) {
				for i := 0; i < len(old) && err == nil; i++ {
					old[i], err = one(off+int64(i*sys.SizeOf[T]()), operands[i*every], compares[i*every])
				}
				return err
			})
		}
	}
}

func shorthand[T weft.Number](x *exposed, op weft.Op) func(off int64, v, c T) (T, error) {
	switch op {
	case weft.OpSum:
		return func(off int64, v, _ T) (T, error) { return weft.FetchAdd(x.w.ctx, x.Remote, off, v) }
	case weft.OpSwapIfEqual:
		return func(off int64, v, c T) (T, error) { return weft.CompareAndSwap(x.w.ctx, x.Remote, off, c, v) }
	}
	return nil
}

// checkChange checks that do turns the values before into those after, and leaves their neighbours alone.
func checkChange[T weft.Number](x *exposed, what string, before, after []T, fetch bool, do func(off int64, old []T) error) {
	x.w.Helper()
	neighbour := []T{7}
	NoError(x.w, x.Put(x.w.ctx, 0, sys.AsBytes(slices.Concat(neighbour, before, neighbour))))
	old, got := make([]T, when(fetch, len(before), 0)), make([]T, len(before)+2)
	NoError(x.w, do(int64(sys.SizeOf[T]()), old))
	NoError(x.w, x.Get(x.w.ctx, 0, sys.AsBytes(got)))
	if want := slices.Concat(neighbour, after, neighbour); !slices.EqualFunc(got, want, alike) {
		x.w.Fatalf("%s on %T: got %v, want %v", what, got[0], got, want)
	}
	if fetch && !slices.EqualFunc(old, before, alike) {
		x.w.Fatalf("%s on %T: fetched %v, want %v", what, got[0], old, before)
	}
}

func TestEveryAtomicOnEveryType(t *testing.T) {
	type named int16
	onEveryPath(t, func(_ *world, expose func(int, weft.Access) *exposed) {
		x := expose(8<<10, readWrite)
		for _, check := range []func(*exposed){checkInteger[int8], checkInteger[int16], checkInteger[int32], checkInteger[int64],
			checkInteger[uint8], checkInteger[uint16], checkInteger[uint32], checkInteger[uint64], checkInteger[named]} {
			check(x)
		}
		checkFloat[float32](x, math.MaxFloat32)
		checkFloat[float64](x, math.MaxFloat64)
		checkType(x, numberRules[complex64](), 0, 1, 1i, 2-3i, 0.5+4i, complex(math.MaxFloat32, 1), complex(float32(math.NaN()), 0))
	})
}

func TestALongArray(t *testing.T) {
	onEveryPath(t, func(w *world, expose func(int, weft.Access) *exposed) {
		const n = 300_000
		x, values := expose(4*n, readWrite), make([]uint32, n)
		copy(sys.AsBytes(values), Pattern(1, 4*n))
		NoError(w, x.client.posted(func(done weft.Notify) error { return weft.PostAtomic(x.Remote, 0, weft.OpXor, values, nil, nil, done) }))
		x.holds(Pattern(1, 4*n))
		NoError(w, weft.Atomic(w.ctx, x.Remote, 0, weft.OpXor, values, nil, values)) // operand and old may be one
		x.holds(make([]byte, 4*n))
		w.same("the old values", sys.AsBytes(values), Pattern(1, 4*n))
	})
}

func TestAMalformedAtomicChangesNothing(t *testing.T) {
	onEveryPath(t, func(w *world, expose func(int, weft.Access) *exposed) {
		x, one, two := expose(64, readWrite), []int32{1}, []int32{1, 1}
		for says, err := range map[string]error{
			"misaligned at offset 2":           weft.Atomic(w.ctx, x.Remote, 2, weft.OpSum, one, nil, nil),
			"misaligned at offset 4":           errorOf(weft.FetchAdd[complex64](w.ctx, x.Remote, 4, 1)),
			"misaligned at offset 1":           errorOf(weft.CompareAndSwap[uint16](w.ctx, x.Remote, 1, 0, 1)),
			"old needs 2 values and has 1":     weft.Atomic(w.ctx, x.Remote, 0, weft.OpSum, two, nil, one),
			"old needs 1 values and has 0":     weft.Atomic(w.ctx, x.Remote, 0, weft.OpSwap, one, nil, nil),
			"operand needs 2 values and has 1": weft.Atomic(w.ctx, x.Remote, 0, weft.OpSum, one, nil, two),
			"operand needs 0 values":           weft.Atomic(w.ctx, x.Remote, 0, weft.OpRead, one, nil, one),
			"compare needs 1 values":           weft.Atomic(w.ctx, x.Remote, 0, weft.OpSwapIfLess, one, nil, one),
			"compare needs 0 values":           weft.Atomic(w.ctx, x.Remote, 0, weft.OpSum, one, one, one),
		} {
			ErrorIs(w, err, weft.ErrOutOfRange)
			ErrorSays(w, err, says)
		}
		x.unharmed(make([]byte, 64))
	})
}

func TestAnAtomicThatIsMisalignedInTheOwnersMemory(t *testing.T) {
	onEveryTransport(t, func(w *world) {
		const n = 16 << 10
		c, s := w.pair(nil)
		first, second, ones := make([]byte, n+4), make([]byte, n), slices.Repeat([]uint64{1}, n/4)
		split := c.attach(Must(s.domain.RegisterBuffers([][]byte{first, second}, readWrite)))
		odd := c.attach(Must(s.domain.Register(second[1:], readWrite)))
		ErrorIs(w, weft.Atomic(w.ctx, split, 0, weft.OpSum, ones, nil, nil), weft.ErrOutOfRange)
		ErrorSays(w, errorOf(weft.FetchAdd[uint16](w.ctx, odd, 0, 1)), "misaligned in the owner's memory")
		NoError(w, c.peer.Flush(w.ctx))
		s.Stats()
		w.same("the buffers", slices.Concat(first, second), make([]byte, 2*n+4))
		Must(weft.FetchAdd[uint64](w.ctx, split, 0, 1))
		Must(weft.FetchAdd[uint32](w.ctx, split, n+4, 1))
	})
}

// The table to which the adders add: a uint64, a float64, a uint16 and two uint8 in one word, and a uint32.
const tableSize = 24

var additions = when(InGuest(), 31, 301)

func add(_ *weft.Domain, e *weft.Endpoint, p *weft.Peer, _ []string) {
	r := receiveKey(e, p)
	Say("attached")
	Hear()
	for range additions {
		Must(weft.FetchAdd[uint64](forever, r, 0, 1))
		for seen, want := uint32(1), uint32(0); seen != want; {
			want = seen
			seen = Must(weft.CompareAndSwap(forever, r, 20, want, want+1))
		}
		Must(weft.FetchAdd[float64](forever, r, 8, 0.5))
		Must(weft.FetchAdd[uint16](forever, r, 16, 1))
		must(weft.Atomic(forever, r, 18, weft.OpSum, []uint8{1, 3}, nil, nil))
	}
}

func receiveKey(e *weft.Endpoint, p *weft.Peer) *weft.Remote {
	key := make([]byte, weft.MaxKeySize)
	return Must(p.Attach(forever, key[:Must(e.Recv(forever, weft.AnyFrom(p), key)).Len]))
}

func TestEightProcessesLoseNoUpdate(t *testing.T) {
	onEveryTransport(t, func(w *world) {
		const adders = 8
		s := w.server(nil, nil)
		table := Must(s.domain.Alloc(tableSize, readWrite))
		keys := [][]byte{table.Key(), Must(table.Window(0, tableSize, readWrite)).Key()}
		var processes []*Process
		for i := range adders {
			p := s.spawn("add")
			NoError(w, s.peer.Send(w.ctx, 0, keys[i%2]))
			p.Expect("attached")
			processes = append(processes, p)
		}
		var own uint64
		var stop atomic.Bool
		adding := Go(func() error {
			for word := sys.View[atomic.Uint64](table.Bytes()); !stop.Load(); own++ {
				if word.Add(1); own%1024 == 0 {
					sys.YieldCPU()
				}
			}
			return nil
		})
		defer stop.Store(true)
		for _, p := range processes {
			p.Tell("add")
		}
		for _, p := range processes {
			p.Wait()
		}
		stop.Store(true)
		NoError(w, Await(w, adding))
		got, native, n := table.Bytes(), binary.NativeEndian, adders*additions
		Equal(w, "the uint64", native.Uint64(got), uint64(n)+own)
		Equal(w, "the uint32", native.Uint32(got[20:]), uint32(n))
		Equal(w, "the float64", math.Float64frombits(native.Uint64(got[8:])), float64(n)/2)
		Equal(w, "the uint16", native.Uint16(got[16:]), uint16(n))
		Equal(w, "the two uint8", [2]byte(got[18:]), [2]byte{byte(n), byte(3 * n)})
	})
}
