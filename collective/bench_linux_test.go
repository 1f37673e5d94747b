package collective_test

import (
	"testing"

	"github.com/weft/weft"
	"github.com/weft/weft/collective"
	. "github.com/weft/weft/internal/testenv"
)

// BenchmarkAlone measures the part of a short call that is no waiting. bench/versus measures jobs.
func BenchmarkAlone(b *testing.B) {
	ctx := b.Context()
	g, dst, src := Must(collective.Join(ctx, nil)), make([]float32, 2), make([]float32, 2)
	defer func() { _ = g.Close() }()
	for name, call := range map[string]func() error{
		"Barrier":   func() error { return g.Barrier(ctx) },
		"AllReduce": func() error { return collective.AllReduce(ctx, g, weft.OpSum, dst, src) },
		"AllToAll":  func() error { return collective.AllToAll(ctx, g, dst, src) },
	} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				if err := call(); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
