package slurm

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/weft/weft/ib"
	"github.com/weft/weft/internal/subnet/naming"
)

// Slurm allows 64 bytes in a switch's name. The rest is for suffixes.
const maxName = 50

var (
	illegal = regexp.MustCompile(`[^\w.-]+`)
	// Slurm takes the digits at the end of a name for a number, and so changes a name with too many.
	hugeNumber = regexp.MustCompile(`\d{19}$`)
)

// names makes the names of entries.
type names struct {
	switches map[string]int // how many have each name
	claimed  map[string]bool
}

func newNames(switches []*ib.Node) *names {
	n := &names{switches: map[string]int{}, claimed: map[string]bool{}}
	for _, s := range switches {
		n.switches[legalName(s)]++
	}
	return n
}

func legalName(s *ib.Node) string {
	return strings.Trim(illegal.ReplaceAllString(naming.Short(s), "_"), "_.-")
}

// of returns a switch's own name if that is usable and no other switch has it, or else a name with its GUID.
func (n *names) of(s *ib.Node) string {
	name := legalName(s)
	if name == "" || len(name) > maxName || hugeNumber.MatchString(name) || n.switches[name] > 1 {
		return fmt.Sprintf("switch-%016x", uint64(s.GUID))
	}
	return name
}

// claim returns name, with a number behind it if an entry already has it.
func (n *names) claim(name string) string {
	free := name
	for i := 2; n.claimed[free]; i++ {
		free = fmt.Sprint(name, "-", i)
	}
	n.claimed[free] = true
	return free
}

// hostlist returns names in Slurm's short form, as in gpu[001-016,018],login.
func hostlist(names []string) string {
	var items []string
	numbers := map[string][]string{}
	for _, name := range names {
		if prefix := strings.TrimRight(name, "0123456789"); prefix == name || prefix == "" || hugeNumber.MatchString(name) {
			items = append(items, name)
		} else {
			numbers[prefix] = append(numbers[prefix], name[len(prefix):])
		}
	}
	for prefix, list := range numbers {
		if len(list) == 1 {
			items = append(items, prefix+list[0])
		} else {
			items = append(items, prefix+"["+ranges(list)+"]")
		}
	}
	slices.SortFunc(items, naming.Compare)
	return strings.Join(items, ",")
}

// ranges joins consecutive numbers. Slurm pads those of a range to the width of its first.
func ranges(numbers []string) string {
	slices.SortFunc(numbers, naming.Compare)
	var list []string
	for len(numbers) > 0 {
		first, length := numbers[0], 1
		start, _ := strconv.ParseUint(first, 10, 64) // hugeNumber has kept out what does not fit
		for length < len(numbers) && numbers[length] == fmt.Sprintf("%0*d", len(first), start+uint64(length)) {
			length++
		}
		if length > 1 {
			first += "-" + numbers[length-1]
		}
		list, numbers = append(list, first), numbers[length:]
	}
	return strings.Join(list, ",")
}
