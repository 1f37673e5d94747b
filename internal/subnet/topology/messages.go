package topology

import (
	"cmp"
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"github.com/weft/weft/ib"
)

// sourceFile is how libibnetdisc begins a message. Its directory depends on the build, and nothing separates that from the
// output that it interrupts, so only the usual directories are taken for a part of it.
const sourceFile = `(?:^[./]\S*/|/(?:build\w*|home|opt|root|tmp|usr|var)/\S*/|\.\.?/)?(?:libibnetdisc/)?(?:src/)?` +
	`(?:query_smp|ibnetdisc|ibnetdisc_cache|chassis)\.c:\d+; `

var (
	messageStart = regexp.MustCompile(sourceFile + `|ib(?:warn|panic|debug): \[\d+\] |(?:^[./]\S*/)?ibnetdiscover: iberror: |^WARNING failed `)
	progressLine = pattern(`^DR~path~.*~->~(?:new|known)~`)

	failure = regexp.MustCompile(`(?i)fail|bad status|can't|error|too long|outstanding|OOM`)
	// These failures lose nothing of the topology: those of SwitchInfo and of Mellanox's own port attribute, a port that was seen
	// twice, the cache file, and a timeout that the next message repeats with its route.
	harmlessFailure = regexp.MustCompile(`Attr 0x(?:12|ff90):|to insert new|caching|^_do_madrpc: `)

	directedRoute = regexp.MustCompile(`DR path (?:slid \d+; dlid \d+; )?(0(?:,\d+)*)(?: port (\d+))?`)
	failedRequest = regexp.MustCompile(`Attr (0x\w+):(\d+)\) (.*)`)
)

// cutMessage splits a line where a message of ibnetdiscover or its libraries begins.
func cutMessage(text string) (output, message string, found bool) {
	if !strings.Contains(text, ": ") && !strings.Contains(text, ".c:") && !strings.HasPrefix(text, "WARNING") {
		return text, "", false // much quicker than the expression
	}
	at := messageStart.FindStringIndex(text)
	if at == nil {
		return text, "", false
	}
	output, message = text[:at[0]], strings.TrimSpace(text[at[1]:])
	inDescription := strings.Count(message, `"`)%2 == 1 || strings.HasSuffix(strings.TrimRight(message, " )"), "'")
	if commentedOut := strings.TrimSpace(output) == "#"; commentedOut || inDescription {
		return text, "", false
	}
	return output, message, true
}

// isProgress reports whether text is one of the lines that "ibnetdiscover -s" adds.
func isProgress(text string) bool {
	return strings.HasPrefix(text, "DR") && progressLine.MatchString(text)
}

func meansIncomplete(message string) bool {
	return failure.MatchString(message) && !harmlessFailure.MatchString(message)
}

// A warning says that ibnetdiscover could not read something.
type warning struct {
	line int
	text string
}

// problemsOf follows the directed routes of the warnings from origin, which may be nil. Repeated warnings give one problem.
func problemsOf(warnings []warning, origin *ib.Node) (problems []ib.Problem) {
	seen := map[string]bool{}
	for _, w := range warnings {
		if !seen[w.text] {
			seen[w.text] = true
			problems = append(problems, w.problem(origin))
		}
	}
	return problems
}

func (w warning) problem(origin *ib.Node) ib.Problem {
	route := directedRoute.FindStringSubmatch(w.text)
	if route == nil {
		return ib.Problem{Err: fmt.Errorf("ibnetdiscover warned: %s", w.text)}
	}
	exit, node := follow(origin, route[1])
	port, what, cause := exit, "a node", w.text
	attribute, number := "", route[2]
	if m := failedRequest.FindStringSubmatch(w.text); m != nil {
		attribute, number, cause = m[1], m[2], m[3]
	}
	const nodeDescription, portInfo = "0x10", "0x15"
	switch {
	case attribute == nodeDescription:
		what = "the description of a node"
	case attribute == portInfo || route[2] != "":
		port, what = cmp.Or(portOf(node, number), exit), "port "+number+" of a node"
	}
	return ib.Problem{Port: port, Err: fmt.Errorf("ibnetdiscover could not read %s, at DR path %s: %s", what, route[1], cause)}
}

// follow returns the port by which a route such as "0,1,7" leaves on its last hop, and the node at its end. Either is nil if the
// file does not have it.
func follow(origin *ib.Node, route string) (exit *ib.Port, node *ib.Node) {
	node = origin
	for _, hop := range strings.Split(route, ",")[1:] {
		exit, node = portOf(node, hop), nil
		if exit != nil && exit.Peer != nil {
			node = exit.Peer.Node
		}
	}
	return exit, node
}

func portOf(n *ib.Node, number string) *ib.Port {
	i, err := strconv.Atoi(number)
	if n == nil || err != nil {
		return nil
	}
	return n.Port(i)
}
