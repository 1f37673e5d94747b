package host

import (
	"slices"
	"testing"

	"pgregory.net/rapid"
)

func TestATreeFindsWhatASearchOfAllMembersFinds(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		const keys = 32
		var set tree[int, int] // a value is its key plus one
		var nodes [keys]node[int, int]
		var needs [keys]int // 0 for no member
		for range 100 {
			key := rapid.IntRange(0, keys-1).Draw(t, "key")
			if needs[key] = rapid.IntRange(0, 9).Draw(t, "need"); needs[key] == 0 {
				set.remove(&nodes[key])
			} else {
				set.put(&nodes[key], key, needs[key], key+1)
			}
			limit := rapid.IntRange(0, 9).Draw(t, "limit")
			want := slices.IndexFunc(needs[:], func(need int) bool { return need > 0 && need <= limit }) + 1
			if got := set.firstWithin(limit); got != want {
				t.Fatalf("the first within %d of %v is %d, not %d", limit, needs, want, got)
			}
			if want = slices.IndexFunc(needs[key+1:], func(need int) bool { return need > 0 }) + 1; want > 0 {
				want += key + 1
			}
			if got := set.after(key); got != want {
				t.Fatalf("the first after %d of %v is %d, not %d", key, needs, want, got)
			}
		}
	})
}
