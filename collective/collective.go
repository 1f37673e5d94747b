package collective

import (
	"context"

	"github.com/weft/weft"
	"github.com/weft/weft/internal/coll"
)

// Barrier returns once all ranks have called it.
func (g *Group) Barrier(ctx context.Context) error {
	return g.run(ctx, &coll.Call{Kind: coll.Barrier})
}

// Broadcast copies the root's buf to that of every other rank.
func Broadcast[T weft.Number](ctx context.Context, g *Group, root int, buf []T) error {
	return g.run(ctx, &coll.Call{Kind: coll.Broadcast, Type: typeOf[T](), Root: root, Dst: weft.Bytes(buf)})
}

// AllReduce combines the src of all ranks, value by value, into the dst of each, which has the same length.
//
// op is OpSum or OpProduct; OpMin or OpMax, except for complex numbers; or OpAnd, OpOr or OpXor, for integers. [Float16] and
// [BFloat16] have only OpSum. The arithmetic is Go's, with its built-in min and max: integers wrap around, and a NaN at any rank
// gives NaN. On one host the values are combined in the order of the ranks.
func AllReduce[T weft.Number](ctx context.Context, g *Group, op weft.Op, dst, src []T) error {
	return g.reduce(ctx, op, &coll.Call{Kind: coll.AllReduce, Type: typeOf[T](), Dst: weft.Bytes(dst), Src: weft.Bytes(src)})
}

// Reduce is [AllReduce] with a result only at the root. The dst of other ranks is ignored.
func Reduce[T weft.Number](ctx context.Context, g *Group, root int, op weft.Op, dst, src []T) error {
	return g.reduce(ctx, op, &coll.Call{Kind: coll.Reduce, Type: typeOf[T](), Root: root, Dst: weft.Bytes(dst), Src: weft.Bytes(src)})
}

// ReduceScatter is [AllReduce] with block i of the result at rank i. src has Size times the length of dst.
func ReduceScatter[T weft.Number](ctx context.Context, g *Group, op weft.Op, dst, src []T) error {
	return g.reduce(ctx, op, &coll.Call{Kind: coll.ReduceScatter, Type: typeOf[T](), Dst: weft.Bytes(dst), Src: weft.Bytes(src)})
}

// Gather copies the src of rank i to block i of the root's dst, which has Size times its length. The dst of other ranks is ignored.
func Gather[T weft.Number](ctx context.Context, g *Group, root int, dst, src []T) error {
	return g.run(ctx, &coll.Call{Kind: coll.Gather, Type: typeOf[T](), Root: root, Dst: weft.Bytes(dst), Src: weft.Bytes(src)})
}

// Scatter copies block i of the root's src to the dst of rank i. src has Size times the length of dst, and is ignored at other ranks.
func Scatter[T weft.Number](ctx context.Context, g *Group, root int, dst, src []T) error {
	return g.run(ctx, &coll.Call{Kind: coll.Scatter, Type: typeOf[T](), Root: root, Dst: weft.Bytes(dst), Src: weft.Bytes(src)})
}

// AllGather copies the src of rank i to block i of every rank's dst, which has Size times its length.
func AllGather[T weft.Number](ctx context.Context, g *Group, dst, src []T) error {
	return g.run(ctx, &coll.Call{Kind: coll.AllGather, Type: typeOf[T](), Dst: weft.Bytes(dst), Src: weft.Bytes(src)})
}

// AllGatherV is [AllGather] with blocks of different lengths: rank i gives counts[i] values. All ranks have the same counts, which
// add up to the length of dst.
func AllGatherV[T weft.Number](ctx context.Context, g *Group, dst []T, counts []int, src []T) error {
	return g.run(ctx, &coll.Call{Kind: coll.AllGatherV, Type: typeOf[T](), Dst: weft.Bytes(dst), DstCounts: counts, Src: weft.Bytes(src)})
}

// AllToAll copies block j of rank i's src to block i of rank j's dst. Both have the same length, and consist of Size equal blocks.
func AllToAll[T weft.Number](ctx context.Context, g *Group, dst, src []T) error {
	return g.run(ctx, &coll.Call{Kind: coll.AllToAll, Type: typeOf[T](), Dst: weft.Bytes(dst), Src: weft.Bytes(src)})
}

// AllToAllV is [AllToAll] with blocks of different lengths: this rank sends srcCounts[i] values to rank i, and gets dstCounts[i]
// from it. The counts add up to the lengths of their slices.
func AllToAllV[T weft.Number](ctx context.Context, g *Group, dst []T, dstCounts []int, src []T, srcCounts []int) error {
	return g.run(ctx, &coll.Call{
		Kind: coll.AllToAllV, Type: typeOf[T](), Dst: weft.Bytes(dst), DstCounts: dstCounts, Src: weft.Bytes(src), SrcCounts: srcCounts,
	})
}
