package list

import (
	"flag"
	"slices"
	"testing"

	"pgregory.net/rapid"

	. "github.com/weft/weft/internal/testenv"
)

func TestMain(m *testing.M) {
	Seed()
	m.Run()
}

type item struct {
	key  uint64
	node Node[item]
	link Link[item]
}

func TestTableAndListAgreeWithSlices(t *testing.T) {
	NoError(t, flag.Set("rapid.steps", "200"))
	rapid.Check(t, func(t *rapid.T) {
		var table Table[item]
		var list List[item]
		var inTable, inList []*item
		add := func(key uint64) *item {
			it := &item{key: key}
			it.node.Value, it.link.Value = it, it
			list.Push(&it.link)
			inList = append(inList, it)
			return it
		}
		index := func(t *rapid.T) int {
			if len(inTable) == 0 {
				t.Skip()
			}
			return rapid.IntRange(0, len(inTable)-1).Draw(t, "index")
		}
		push := func(t *rapid.T) {
			it := add(rapid.Uint64Range(0, 40).Draw(t, "key"))
			table.Push(it.key, &it.node)
			inTable = append(inTable, it)
		}
		t.Repeat(map[string]func(*rapid.T){
			"push": push, "push more": push,
			"insert": func(t *rapid.T) {
				i := index(t)
				it := add(inTable[i].key)
				table.InsertBefore(&inTable[i].node, &it.node)
				inTable = slices.Insert(inTable, i, it)
			},
			"remove twice": func(t *rapid.T) {
				it := inTable[index(t)]
				for range 2 {
					table.Remove(&it.node)
					list.Remove(&it.link)
				}
				table.Trim()
				gone := func(other *item) bool { return other == it }
				inTable, inList = slices.DeleteFunc(inTable, gone), slices.DeleteFunc(inList, gone)
			},
			"rotate": func(t *rapid.T) {
				index(t)
				list.Rotate()
				inList = append(inList[1:], inList[0])
			},
			"": func(t *rapid.T) {
				if !slices.Equal(slices.Collect(list.All()), inList) || len(slices.Collect(table.All())) != len(inTable) {
					t.Fatal("the list differs, or the table's size")
				}
				for key := range uint64(41) {
					want := slices.DeleteFunc(slices.Clone(inTable), func(it *item) bool { return it.key != key })
					if !slices.Equal(slices.Collect(table.Queue(key)), want) {
						t.Fatalf("the queue of key %d differs", key)
					}
				}
			},
		})
	})
}

func TestBucketsStayShort(t *testing.T) {
	for _, stride := range []uint64{1, 1 << 20, 1 << 44} {
		var table Table[item]
		for i := range uint64(100_000) {
			table.Push(i*stride, new(Node[item]))
			table.Push(7, new(Node[item])) // a long queue lengthens no bucket
		}
		steps := 0
		for _, n := range table.buckets {
			for depth := 1; n != nil; n, depth = n.chain, depth+1 {
				steps += depth
			}
		}
		if mean := float64(steps) / float64(table.keys); mean > 2 {
			t.Errorf("with keys %d apart, finding one takes %.1f steps", stride, mean)
		}
	}
}
