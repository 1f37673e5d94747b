package render

import "github.com/weft/weft/ib"

// An Entry is one line of a check's report, which [HTML] lists and marks.
type Entry struct {
	Class Class
	Kind  string   // entries are grouped by it; may be empty
	Port  *ib.Port // may be nil. An entry is only listed unless this is a port of the fabric that is drawn.
	Text  string
}

// A Class says how much attention an [Entry] needs.
type Class int

// The classes, from the most prominent down. The page's script has them in the same order.
const (
	Finding    Class = iota // something is wrong
	NotChecked              // something may be wrong
	Note                    // something is unusual
	Accepted                // a finding that the operator knows of
)
