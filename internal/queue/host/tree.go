package host

import (
	"cmp"
	"math/rand/v2"
)

// A tree is a set in the order of distinct keys. Each member also has a need, and the tree finds the first member whose
// need is within a limit without looking at the others. It is a treap, so each call takes logarithmic time.
type tree[K cmp.Ordered, V any] struct{ root *node[K, V] }

// A node is a place in one tree. It is a field of its value, so joining a tree allocates nothing.
type node[K cmp.Ordered, V any] struct {
	key         K
	value       V
	need        int
	least       int    // the lowest need in this subtree
	priority    uint32 // 0 while the node is in no tree
	left, right *node[K, V]
}

// put adds n, or moves it if it is a member already.
func (t *tree[K, V]) put(n *node[K, V], key K, need int, value V) {
	t.remove(n)
	*n = node[K, V]{key: key, value: value, need: need, least: need, priority: rand.Uint32() | 1}
	below, above := t.root.split(key)
	t.root = below.join(n).join(above)
}

// remove does nothing if n is in no tree.
func (t *tree[K, V]) remove(n *node[K, V]) {
	if n.priority != 0 {
		t.root = t.root.without(n)
		*n = node[K, V]{}
	}
}

// firstWithin returns the first value whose need is at most limit, or the zero value.
func (t *tree[K, V]) firstWithin(limit int) (none V) {
	for n := t.root; n != nil && n.least <= limit; {
		switch {
		case n.left != nil && n.left.least <= limit:
			n = n.left
		case n.need <= limit:
			return n.value
		default:
			n = n.right
		}
	}
	return none
}

// smallest returns the first of the values with the lowest need, or the zero value.
func (t *tree[K, V]) smallest() (none V) {
	if t.root == nil {
		return none
	}
	return t.firstWithin(t.root.least)
}

// after returns the first value whose key is above this key, or the zero value.
func (t *tree[K, V]) after(key K) (value V) {
	for n := t.root; n != nil; {
		if n.key > key {
			value, n = n.value, n.left
		} else {
			n = n.right
		}
	}
	return value
}

func (n *node[K, V]) split(key K) (below, above *node[K, V]) {
	switch {
	case n == nil:
		return nil, nil
	case n.key < key:
		n.right, above = n.right.split(key)
		return n.updated(), above
	default:
		below, n.left = n.left.split(key)
		return below, n.updated()
	}
}

// join needs every key of n to be below every key of above.
func (n *node[K, V]) join(above *node[K, V]) *node[K, V] {
	switch {
	case n == nil:
		return above
	case above == nil:
		return n
	case n.priority > above.priority:
		n.right = n.right.join(above)
		return n.updated()
	default:
		above.left = n.join(above.left)
		return above.updated()
	}
}

func (n *node[K, V]) without(member *node[K, V]) *node[K, V] {
	switch {
	case n == member:
		return n.left.join(n.right)
	case member.key < n.key:
		n.left = n.left.without(member)
	default:
		n.right = n.right.without(member)
	}
	return n.updated()
}

// updated follows a change of n's children, and returns n.
func (n *node[K, V]) updated() *node[K, V] {
	n.least = n.need
	if n.left != nil {
		n.least = min(n.least, n.left.least)
	}
	if n.right != nil {
		n.least = min(n.least, n.right.least)
	}
	return n
}
