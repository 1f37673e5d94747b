package metrics

import "github.com/weft/weft/internal/snapshot"

const (
	// maxNames is for the names of AddListener and AddStream, and likewise of AddRPC. maxMethods is for each of the latter.
	maxNames   = 256
	maxMethods = 1024

	// other is the label of whatever is past a limit, and of methods without a name.
	other = "(other)"
)

// A labelSet is the values that one label has had. It only grows, so a name never moves from one series to another.
type labelSet map[string]bool

// valueFor returns the label of a name, which can be any bytes. Several names can get the same label, so callers add up by label.
func (s *labelSet) valueFor(name string, limit int) string {
	value := snapshot.Text(name)
	if !(*s)[value] && len(*s) >= limit {
		return other
	}
	if *s == nil {
		*s = labelSet{}
	}
	(*s)[value] = true
	return value
}

// A pruning says when to look for the sources that have finished, in a program that keeps adding them and is never scraped.
type pruning struct{ at int }

// ifDue calls prune whenever the number of sources has doubled. That returns how many are left.
func (p *pruning) ifDue(sources int, prune func() int) {
	if sources > p.at {
		p.at = 2 * prune()
	}
}
