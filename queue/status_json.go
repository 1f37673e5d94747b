package queue

import (
	"encoding/json"
	"math"
)

// unmarshalStatus gives math.MaxInt for a size of a 64-bit host that the int of a 32-bit client cannot hold.
func unmarshalStatus(text []byte, s *Status) error {
	wide := struct {
		*Status
		MaxBytes    int64 `json:"max_bytes"`
		MaxItemSize int64 `json:"max_item_size_bytes"`
		Bytes       int64 `json:"bytes"`
		PoolBytes   int64 `json:"pool_bytes"`
		PoolFree    int64 `json:"pool_free_bytes"`
	}{Status: s}
	err := json.Unmarshal(text, &wide)
	fit := func(n int64) int { return int(min(n, math.MaxInt)) }
	s.MaxBytes, s.MaxItemSize, s.Bytes = fit(wide.MaxBytes), fit(wide.MaxItemSize), fit(wide.Bytes)
	s.PoolBytes, s.PoolFree = fit(wide.PoolBytes), fit(wide.PoolFree)
	return err
}
