package check

import (
	"cmp"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/weft/weft/ib"
	"github.com/weft/weft/internal/subnet/render"
	"github.com/weft/weft/internal/subnet/topology"
)

var (
	// otherOutput matches the lines of a report that are no findings, so that all of one can be pasted.
	otherOutput   = regexp.MustCompile(`^(?:note:|not checked:|weft:|(?:No|\d+) findings? in )`)
	exceptionLine = regexp.MustCompile(`^(?:accepted: +)?(\w*):? *(.*)$`)

	// targetForms are the ways to name a node and perhaps its port. The first that matches counts.
	targetForms = []*regexp.Regexp{
		regexp.MustCompile(`^"([^"]+)" ?(?:[/[] ?(\d+) ?]?)? ?(?:#.*)?$`),
		regexp.MustCompile(`^[^#].*? \((0[xX]\w{16})\)() (?:is missing|was replaced by)`), // pasted, about a node
		regexp.MustCompile(`^([^#]*?[^]#])() (?:is missing(?:$|,| \(| #)|was replaced by )`),
		regexp.MustCompile(`^[^#].* \(at (0[xX]\w+)/(\d+)\) ?(?:#.*)?$`), // pasted, about a port
		regexp.MustCompile(`^([^#"]+?) ?\[ ?(\d+) ?]`),
		regexp.MustCompile(`^([^#"[]+?)(?:/(\d+))? ?(?:#.*)?$`),
	}
)

// ReadExceptions reads a file that has a finding on each line: either as [Report.WriteText] prints it, or as its kind and a node
// or port.
//
//	degraded_link leaf-3[12]          # a comment
//	port_errors   0x0002c90300a1b2c0/1
//	missing_node  "node17 mlx5_0"
//	no_master
//
// name is for errors.
func ReadExceptions(name string, r io.Reader) (*Exceptions, error) {
	e := &Exceptions{targets: map[target][]int{}}
	if err := topology.Lines(name, r, e.readLine); err != nil {
		return nil, err
	}
	return e, nil
}

func (e *Exceptions) readLine(line string) error {
	line = strings.Join(strings.Fields(line), " ")
	if line[0] == '#' || otherOutput.MatchString(line) {
		return nil
	}
	m := exceptionLine.FindStringSubmatch(line)
	kind := Kind(strings.ToLower(m[1]))
	if !slices.Contains(findingKinds, kind) {
		return fmt.Errorf("%.40q is no kind of finding; those are %s", cmp.Or(m[1], line), strings.Trim(fmt.Sprint(findingKinds), "[]"))
	}
	t, err := parseTarget(kind, m[2])
	if err != nil {
		return err
	}
	e.targets[t], e.lines = append(e.targets[t], len(e.lines)), append(e.lines, render.Text(line))
	return nil
}

func parseTarget(kind Kind, text string) (target, error) {
	t := target{kind: kind, port: anyPort}
	if kind == NoMaster || kind == SeveralMasters && (text == "" || text[0] == '#') {
		return t, nil
	}
	for _, form := range targetForms {
		m := form.FindStringSubmatch(text)
		if m == nil || canonical(m[1]) == "" {
			continue
		}
		t.name = withoutDomain(canonical(m[1]))
		var guid ib.GUID
		if strings.HasPrefix(t.name, "0x") && guid.UnmarshalText([]byte(t.name)) == nil {
			t.name = guid.String()
		}
		if m[2] == "" {
			return t, nil
		}
		port, err := strconv.ParseUint(m[2], 10, 8)
		if err != nil {
			return t, fmt.Errorf("port %.40q is not a number up to 255", m[2])
		}
		t.port = int(port)
		return t, nil
	}
	return t, fmt.Errorf(`%s needs a node or a port after it, such as leaf-3, leaf-3[12], "node17 mlx5_0" or 0x0002c90300a1b2c0/1`, kind)
}
