package topology

import (
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"
	"unicode"

	"github.com/weft/weft/ib"
)

// Names are what an operator calls nodes, by node GUID.
type Names map[ib.GUID]string

// ReadNames reads a node name map of infiniband-diags, whose lines are like this:
//
//	0x0002c90300a1b2c0 "leaf 3" # a comment
//
// As there, the quotes are optional and the first name for a GUID counts. Errors begin with "name:LINE: ".
func ReadNames(name string, r io.Reader) (Names, error) {
	names := Names{}
	if err := eachLine(open(r), 1, func(_ int, text string) error { return names.readLine(text) }); err != nil {
		return nil, inFile(name, err)
	}
	return names, nil
}

// Apply replaces the descriptions of the nodes that have a name, and returns the old ones.
func (n Names) Apply(f *ib.Fabric) map[*ib.Node]string {
	old, taken := map[*ib.Node]string{}, map[ib.GUID]bool{}
	if len(n) == 0 {
		return old
	}
	for _, node := range f.Nodes {
		taken[node.GUID] = true
	}
	for _, node := range f.Nodes {
		name, ok := n[node.GUID]
		if !ok && HasPortGUID(node) && !taken[UsualNodeGUID(node.Ports[0])] {
			name, ok = n[UsualNodeGUID(node.Ports[0])]
		}
		if ok {
			old[node], node.Description = node.Description, name
		}
	}
	return old
}

func (n Names) readLine(text string) error {
	if text[0] == '#' {
		return nil
	}
	end := strings.IndexFunc(text+" ", func(r rune) bool { return unicode.IsSpace(r) || r == '"' || r == '#' })
	guid, err := parseMapGUID(text[:end])
	if err != nil {
		return fmt.Errorf(`%.60q does not begin with a GUID, as in 0x0002c90300a1b2c0 "leaf 3"`, text)
	}
	name, err := parseName(strings.TrimSpace(text[end:]))
	if err != nil {
		return err
	}
	if _, ok := n[guid]; !ok && name != "" {
		n[guid] = name
	}
	if len(n) > maxCount {
		return errCount
	}
	return nil
}

// parseMapGUID takes a short number without "0x" as decimal, as infiniband-diags do. Sixteen digits, or digits with colons, are
// a GUID as other tools print it.
func parseMapGUID(text string) (guid ib.GUID, err error) {
	if len(text) == 16 || strings.ContainsAny(text, "xX:") {
		err = guid.UnmarshalText([]byte(text))
		return guid, err
	}
	n, err := strconv.ParseUint(text, 0, 64)
	return ib.GUID(n), err
}

func parseName(text string) (string, error) {
	quoted, ok := strings.CutPrefix(text, `"`)
	if !ok {
		name, _, _ := strings.Cut(text, "#")
		if strings.Contains(name, `"`) {
			return "", errors.New("the name has a quote, but does not begin with one")
		}
		return strings.TrimSpace(name), nil
	}
	name, _, ok := strings.Cut(quoted, `"`)
	if !ok {
		return "", errors.New("the name has no closing quote")
	}
	return name, nil
}
