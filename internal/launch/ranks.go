package launch

import (
	"fmt"
	"strconv"
	"strings"
)

// maxNamed keeps a message about a large job short.
const maxNamed = 16

// Missing says that some ranks, at least one, have not arrived.
func Missing(ranks []int) string {
	if len(ranks) == 1 {
		return fmt.Sprintf("rank %d has not arrived", ranks[0])
	}
	var names []string
	for _, rank := range ranks[:min(len(ranks), maxNamed)] {
		names = append(names, strconv.Itoa(rank))
	}
	if len(ranks) > maxNamed {
		names = append(names, fmt.Sprint(len(ranks)-maxNamed, " more"))
	}
	last := len(names) - 1
	return fmt.Sprintf("ranks %s and %s have not arrived", strings.Join(names[:last], ", "), names[last])
}
