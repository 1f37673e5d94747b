package render

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/weft/weft/ib"
	"github.com/weft/weft/internal/subnet/naming"
)

const (
	maxLabel      = 24 // characters
	minGUIDDigits = 6
	guidSeparator = " · "
	ellipsis      = "…"
)

// labelsOf returns a short label for each node, which no node with another GUID has. A long name loses the words that are not
// needed to tell it from the others. Where names do not tell nodes apart, the end of the GUID is added.
func labelsOf(nodes []*ib.Node) map[*ib.Node]string {
	names, labels, uses := splitNames(shortNames(nodes)), make(map[*ib.Node]string, len(nodes)), map[string]int{}
	for n, name := range names {
		labels[n] = name.shorten(maxLabel)
		uses[labels[n]]++
	}
	// A name with the separator in it could be the same as the label that another node is about to get.
	ambiguous := slices.DeleteFunc(slices.Clone(nodes), func(n *ib.Node) bool {
		return uses[labels[n]] == 1 && !strings.Contains(labels[n], guidSeparator)
	})
	digits := digitsToTellApart(ambiguous)
	for _, n := range ambiguous {
		suffix := guidSeparator + lastDigits(n.GUID, digits)
		labels[n] = names[n].shorten(maxLabel-utf8.RuneCountInString(suffix)) + suffix
	}
	return labels
}

// shortNames returns the shortName of each node, or its whole description where different ones have the same shortName.
func shortNames(nodes []*ib.Node) map[*ib.Node]string {
	sharing := map[string][]*ib.Node{}
	for _, n := range nodes {
		name := shortName(n)
		sharing[name] = append(sharing[name], n)
	}
	names := make(map[*ib.Node]string, len(nodes))
	for name, group := range sharing {
		differ := slices.ContainsFunc(group, func(n *ib.Node) bool { return n.Description != group[0].Description })
		for _, n := range group {
			if differ {
				name = n.Description
			}
			names[n] = cmp.Or(strings.Join(strings.Fields(Text(name)), " "), n.GUID.String())
		}
	}
	return names
}

// shortName returns a description without a host's domain, a managed switch's model, or the maker's name that firmware adds.
func shortName(n *ib.Node) string {
	if host := naming.Host(n); host != "" {
		return host + " " + naming.Adapter(n)
	}
	return strings.TrimSuffix(naming.Short(n), " Mellanox Technologies")
}

func lastDigits(g ib.GUID, digits int) string { return fmt.Sprintf("%016x", uint64(g))[16-digits:] }

// digitsToTellApart returns how many digits at the end of these nodes' GUIDs differ for all of them.
func digitsToTellApart(nodes []*ib.Node) int {
	for digits := minGUIDDigits; digits < 16; digits++ {
		ends := map[string]bool{}
		for _, n := range nodes {
			ends[lastDigits(n.GUID, digits)] = true
		}
		if len(ends) == len(nodes) {
			return digits
		}
	}
	return 16
}

// A word is some letters and then some digits, with the punctuation before them. The limits split a name that has no punctuation.
var wordPattern = regexp.MustCompile(`[^\pL\pN]{0,3}\pL{0,12}\pN{0,6}`)

// A splitName is a name as its words, from the last to the first.
type splitName struct {
	words  []string
	needed []bool // the word tells this name from another that ends with the same words
}

func splitNames(names map[*ib.Node]string) map[*ib.Node]splitName {
	split := make(map[*ib.Node]splitName, len(names))
	for n, name := range names {
		words := wordPattern.FindAllString(name, -1)
		slices.Reverse(words)
		split[n] = splitName{words, make([]bool, len(words))}
	}
	markNeeded(slices.Collect(maps.Values(split)), 0)
	return split
}

// markNeeded marks the words from i on, in names whose words before i are the same.
func markNeeded(names []splitName, i int) {
	if len(names) < 2 {
		return
	}
	byWord := map[string][]splitName{}
	for _, name := range names {
		if i < len(name.words) {
			byWord[name.words[i]] = append(byWord[name.words[i]], name)
		}
	}
	for _, same := range byWord {
		for _, name := range same {
			name.needed[i] = len(same) < len(names)
		}
		markNeeded(same, i+1)
	}
}

// shorten returns as many of the name's words as fit into limit characters.
func (s splitName) shorten(limit int) string {
	keep := slices.Repeat([]bool{true}, len(s.words))
	label := s.join(keep)
	for _, i := range slices.Backward(s.byImportance()) {
		if utf8.RuneCountInString(label) <= limit {
			break
		}
		keep[i] = false
		label = s.join(keep)
	}
	return label
}

// byImportance returns the indexes of the words: first the needed ones, then those that stand closest before a needed one, as
// "leaf" does in leaf-17, and then the rest from left to right.
func (s splitName) byImportance() []int {
	order, distance, latest := make([]int, len(s.words)), make([]int, len(s.words)), -1
	for i, needed := range s.needed {
		if needed {
			latest = i
		}
		order[i], distance[i] = i, i-latest
		if latest < 0 {
			distance[i] = 2*len(s.words) - i
		}
	}
	slices.SortStableFunc(order, func(i, j int) int { return cmp.Compare(distance[i], distance[j]) })
	return order
}

// join returns the kept words, with an ellipsis for each run of others.
func (s splitName) join(keep []bool) string {
	var label strings.Builder
	gap := false
	for i, word := range slices.Backward(s.words) {
		switch {
		case keep[i] && gap:
			label.WriteString(strings.TrimLeft(word, " -_./:;"))
		case keep[i]:
			label.WriteString(word)
		case !gap:
			label.WriteString(ellipsis)
		}
		gap = !keep[i]
	}
	return label.String()
}
