// Command train trains a small neural network on all ranks of a job. Each computes the gradient of its share of a batch, and
// AllReduce adds them up.
//
//	weft run -n 4 --keep-going train
//
// It ends with the same model, bit for bit, on any number of ranks. Kill one while it runs: the others go on, and still do.
package main

import (
	"context"
	"crypto/sha256"
	"errors"
	"flag"
	"fmt"
	"log"

	"github.com/weft/weft"
	"github.com/weft/weft/collective"
)

var (
	steps = flag.Int64("steps", 3000, "how many batches to train on")
	batch = flag.Int("batch", 2048, "how many samples a batch has")
)

func main() {
	flag.Parse()
	if err := run(context.Background()); err != nil {
		log.Fatal(err)
	}
}

// A trainer is the same at all ranks after each step.
type trainer struct {
	model model
	done  int64 // steps
}

func run(ctx context.Context) error {
	g, err := collective.Join(ctx, nil)
	if err != nil {
		return err
	}
	t := &trainer{model: newModel()}
	for err = t.train(ctx, g); errors.Is(err, weft.ErrPeerLost); err = t.train(ctx, g) {
		log.Printf("going on after %v", err)
		if g, err = g.Shrink(ctx); err != nil {
			return err
		}
	}
	if err == nil && g.Rank() == 0 {
		fmt.Printf("model %.8x, %.1f%% right\n", sha256.Sum256(weft.Bytes(t.model[:])), 100*t.model.accuracy())
	}
	return errors.Join(err, g.Close())
}

func (t *trainer) train(ctx context.Context, g *collective.Group) error {
	if err := t.catchUp(ctx, g); err != nil {
		return err
	}
	sum := new(gradient)
	for ; t.done < *steps; t.done++ {
		if g.Rank() == 0 && t.done%500 == 0 {
			fmt.Printf("step %d on %d ranks, %.1f%% right\n", t.done, g.Size(), 100*t.model.accuracy())
		}
		clear(sum[:])
		for i := g.Rank(); i < *batch; i += g.Size() {
			sum.add(&t.model, sampleAt(int(t.done)**batch+i))
		}
		if err := collective.AllReduce(ctx, g, weft.OpSum, sum[:], sum[:]); err != nil {
			return err
		}
		t.model.descend(sum, *batch)
	}
	return nil
}

// catchUp gives all ranks the state of the one that is furthest. When a rank dies, some may have completed a step that others
// have not.
func (t *trainer) catchUp(ctx context.Context, g *collective.Group) error {
	size := int64(g.Size())
	furthest := []int64{t.done*size + int64(g.Rank())}
	if err := collective.AllReduce(ctx, g, weft.OpMax, furthest, furthest); err != nil {
		return err
	}
	latest := t.model // a collective that fails may leave its buffer half written
	if err := collective.Broadcast(ctx, g, int(furthest[0]%size), latest[:]); err != nil {
		return err
	}
	t.model, t.done = latest, furthest[0]/size
	return nil
}
