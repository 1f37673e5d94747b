package queue

import (
	"math"
	"testing"

	"github.com/weft/weft/internal/testenv"
)

func TestASizeInAStatusIsCutToAnInt(t *testing.T) {
	var s Status
	testenv.NoError(t, unmarshalStatus([]byte(`{"depth":1,"max_bytes":2,"max_item_size_bytes":3,"bytes":4,"pool_free_bytes":5,"pool_bytes":5368709120}`), &s))
	testenv.Equal(t, "the figures", [...]int{s.Depth, s.MaxBytes, s.MaxItemSize, s.Bytes, s.PoolFree, s.PoolBytes}, [...]int{1, 2, 3, 4, 5, min(5<<30, math.MaxInt)})
}
