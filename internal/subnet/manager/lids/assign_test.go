package lids

import (
	"maps"
	"math/rand/v2"
	"slices"
	"testing"

	. "github.com/weft/weft/internal/testenv"
)

func TestAssign(t *testing.T) {
	const a, b, c, absent = 0xa, 0xb, 0xc, 0xf
	for name, tc := range map[string]struct {
		book   Book
		claims []Claim
		limit  int
		want   []uint16
		after  Book
	}{
		"new ports":                 {Book{}, []Claim{{a, 0, false}, {b, 0xffff, true}}, 9, []uint16{1, 2}, Book{a: 1, b: 2}},
		"agreement settles a clash": {Book{b: 5}, []Claim{{a, 5, true}, {b, 5, true}}, 9, []uint16{1, 5}, Book{a: 1, b: 5}},
		"activity beats agreement":  {Book{a: 5}, []Claim{{a, 5, false}, {b, 5, true}}, 9, []uint16{1, 5}, Book{a: 1, b: 5}},
		"activity beats memory":     {Book{a: 5, b: 6}, []Claim{{a, 0, false}, {b, 5, true}}, 9, []uint16{1, 5}, Book{a: 1, b: 5}},
		"activity beats absence":    {Book{absent: 5}, []Claim{{a, 5, true}}, 9, []uint16{5}, Book{a: 5}},
		"memory beats an idle LID":  {Book{b: 5}, []Claim{{a, 5, false}, {b, 7, false}}, 9, []uint16{1, 5}, Book{a: 1, b: 5}},
		"an idle LID is kept":       {Book{}, []Claim{{a, 0, false}, {b, 1, false}}, 9, []uint16{2, 1}, Book{a: 2, b: 1}},
		"unless it is reserved":     {Book{absent: 1}, []Claim{{a, 1, false}}, 9, []uint16{2}, Book{a: 2, absent: 1}},
		"a vacated LID is free":     {Book{a: 1}, []Claim{{a, 5, true}, {b, 1, false}}, 9, []uint16{5, 1}, Book{a: 5, b: 1}},
		"a clash goes to the first": {Book{}, []Claim{{a, 5, true}, {b, 5, true}}, 9, []uint16{5, 1}, Book{a: 5, b: 1}},
		"reserved LIDs go last": {
			Book{absent: 1}, []Claim{{a, 0, false}, {b, 0, false}, {c, 0, false}}, 3, []uint16{2, 1, 0}, Book{a: 2, b: 1},
		},
		"the limit has fallen":  {Book{a: 9, absent: 10}, []Claim{{a, 9, true}}, 9, []uint16{1}, Book{a: 1, absent: 10}},
		"no multicast LID":      {Book{}, []Claim{{a, 0xc000, true}, {b, 0xbfff, true}}, 1 << 20, []uint16{1, 0xbfff}, Book{a: 1, b: 0xbfff}},
		"no room":               {Book{a: 1}, []Claim{{a, 1, true}}, -1, []uint16{0}, Book{a: 1}},
		"a LID listed for two":  {Book{a: 5, b: 5, absent: 5}, []Claim{{a, 0, false}, {b, 5, false}}, 9, []uint16{1, 5}, Book{a: 1, b: 5}},
		"two ports of one GUID": {Book{a: 5}, []Claim{{a, 5, true}, {a, 6, true}}, 9, []uint16{5, 6}, Book{a: 5}},
	} {
		t.Run(name, func(t *testing.T) {
			book := maps.Clone(tc.book)
			got, changed := book.Assign(tc.claims, tc.limit)
			if !slices.Equal(got, tc.want) || !maps.Equal(book, tc.after) {
				t.Fatalf("got %v and %v, want %v and %v", got, book, tc.want, tc.after)
			}
			Equal(t, "changed", changed, !maps.Equal(book, tc.book))
		})
	}
}

// More ports than LIDs, with clashes everywhere: every LID is used once, and a restart of the whole subnet moves none.
func TestAssignFullSubnet(t *testing.T) {
	random, book, claims := rand.New(rand.NewPCG(1, 2)), Book{}, make([]Claim, 50_000)
	for i := range claims {
		claims[i] = Claim{uint64(i), uint16(random.Uint32()), random.IntN(2) == 0}
		book[random.Uint64N(100_000)] = 1 + uint16(random.IntN(maxUnicast))
	}
	first, _ := book.Assign(claims, 1<<16)
	for i, lid := range slices.Sorted(slices.Values(first))[len(claims)-maxUnicast-1:] {
		Equal(t, "LID", int(lid), i)
	}
	Equal(t, "entries", len(book), maxUnicast)

	for i := range claims {
		claims[i].LID, claims[i].Active = 0, false
	}
	second, changed := book.Assign(claims, 1<<16)
	Equal(t, "the same LIDs", slices.Equal(first, second), true)
	Equal(t, "changed", changed, false)
}

func BenchmarkAssign(b *testing.B) {
	claims := make([]Claim, 49_000)
	for i := range claims {
		claims[i].GUID = uint64(i)
	}
	for b.Loop() {
		Book{}.Assign(claims, 1<<16)
	}
}
