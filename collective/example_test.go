package collective_test

import (
	"context"
	"fmt"
	"log"

	"github.com/weft/weft"
	"github.com/weft/weft/collective"
)

// Under "weft run -n 4", this prints the sums 6 and 4. Without a launcher it is a job of one.
func Example() {
	ctx := context.Background()
	g, err := collective.Join(ctx, nil)
	if err != nil {
		log.Fatal(err)
	}
	values := []float32{float32(g.Rank()), 1}
	if err := collective.AllReduce(ctx, g, weft.OpSum, values, values); err != nil {
		log.Fatal(err)
	}
	if g.Rank() == 0 {
		fmt.Println(values)
	}
	_ = g.Close()
	// Output: [0 1]
}
