package topology

import (
	"cmp"
	"encoding/hex"
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/weft/weft/ib"
	"github.com/weft/weft/internal/subnet/naming"
)

// pattern compiles an expression that ignores case, in which a space stands for any amount of white space, and "~" for some.
func pattern(s string) *regexp.Regexp {
	return regexp.MustCompile("(?i)" + strings.NewReplacer(" ", `[\s\pZ]*`, "~", `[\s\pZ]+`).Replace(s))
}

const (
	portPattern = `\[ (\d+) \] (?:\[ ext \d+ \])? (?:\( ([^()\s]*) \))?` // number, GUID
	lidPattern  = `lid~(\d\w*)(?:~lmc (\w+))?`
)

var (
	netStart    = pattern(`^(?:(?:switch|ca|hca|rt) \d+ "|(?:vendid|devid|\w+guids?|width|speed|pdebug) =|non-chassis nodes|chassis \d+|include~")`)
	nodeLine    = pattern(`^(switch|ca|hca|rt) (\d+) "([^"]*)" (?:#(.*))?$`)
	cableLine   = pattern(`^` + portPattern + ` "([^"]*)" (?:` + portPattern + `)?(?: [ws] = \w+)* (?:#(.*))?$`)
	settingLine = pattern(`^(\w+) = ([^\s\pZ(#]+) (?:\( ([^()\s]*) \))? (?:#.*)?$`)
	// The headings of "ibnetdiscover -g", and commands for ibsim's console.
	ignoredLine = pattern(`^(?:non-chassis nodes|chassis \d+|hostname:|do~)`)
	ibsimOnly   = pattern(`^(?:include\b|module\b|@|\w+ \+)`)

	guidID   = pattern(`^[SHR]-([0-9a-f]{16})$`)
	ownLID   = pattern(`^ (?:(?:base|enhanced) port 0)? ` + lidPattern)
	linkRate = pattern(`^ lid \w+~(\d+x|\?+) (\w*)`)
	// plannedRate is anywhere in a comment that somebody has written.
	plannedRate = pattern(`\b(?:(\d+x)([a-z]{3}(?:10)?)|(\d+x~)?([SDQFEHNX]DR(?:10)?))\b`)
	generated   = pattern(`^# Topology file: generated on (.*)`)
	initiated   = pattern(`^# Initiated from node ([0-9a-f]+) port ([0-9a-f]+)`)
	exactLine   = pattern(`^` + exactPrefix + `((?:[0-9a-f]{2})+)$`)
	// problemLine has a node's GUID and a port's number, if the problem is at a port.
	problemLine = pattern(`^` + problemPrefix + `(?:~at~(0x[0-9a-f]{1,16})/(\d+))?: (.*)`)
)

var recordTypes = map[string]ib.NodeType{"switch": ib.Switch, "ca": ib.Adapter, "hca": ib.Adapter, "rt": ib.Router}

type netReader struct {
	*builder[string]
	node     *ib.Node // to which cables belong
	next     preamble
	lastLine int
	problems []netProblem

	localNode, localPort ib.GUID
}

type netProblem struct {
	node ib.GUID
	port string
	text string
}

// A preamble is what the lines above a node's own say of it.
type preamble struct {
	line                       int // of its GUID, if it has one
	guid, systemGUID, portGUID ib.GUID
	vendor                     uint32
	device                     uint16
	exact                      []byte
}

func newNetReader() *netReader { return &netReader{builder: newBuilder[string]()} }

func (r *netReader) result() (*ib.Fabric, *ib.Node, error) {
	f, err := r.finish()
	if err != nil {
		return nil, nil, err
	}
	nodes := make(map[ib.GUID]*ib.Node, len(f.Nodes))
	for _, n := range f.Nodes {
		nodes[n.GUID] = n
	}
	origin := nodes[r.localNode]
	switch {
	case r.next.line != 0:
		return nil, nil, atLine(r.next.line, errors.New("the file ends before the node that has this GUID"))
	case len(r.cables) == 0 && (len(f.Nodes) == 0 || r.localNode != 0 && origin == nil):
		return nil, nil, atLine(r.lastLine, errors.New("the file ends too early"))
	}
	for _, p := range r.problems {
		err := savedError{p.text, strings.Contains(p.text, ib.ErrDuplicateGUID.Error())}
		f.Problems = append(f.Problems, ib.Problem{Port: portOf(nodes[p.node], p.port), Err: err})
	}
	for p := range f.Ports() {
		if r.localNode != 0 && p.Node == origin && p.GUID == r.localPort {
			f.Local = p
			break
		}
	}
	return f, origin, nil
}

func (r *netReader) readLine(line int, text string) error {
	r.lastLine = line
	if text[0] == '[' {
		return r.readCable(line, text)
	}
	if ibsimOnly.MatchString(text) {
		return fmt.Errorf("%.60q is for ibsim alone: load the file there, and save what is discovered", text)
	}
	if m := settingLine.FindStringSubmatch(text); m != nil {
		return r.readSetting(line, strings.ToLower(m[1]), m[2], m[3])
	}
	if m := nodeLine.FindStringSubmatch(text); m != nil {
		return r.readNode(line, recordTypes[strings.ToLower(m[1])], m[2], m[3], m[4])
	}
	if ignoredLine.MatchString(text) {
		return nil
	}
	return fmt.Errorf(`%.60q is not a node (Switch 36 "ID"), a cable ([1] "ID"[2]) or a setting (caguid=0x1)`, text)
}

// readComment takes what it can, and ignores the rest.
func (r *netReader) readComment(text string) error {
	if m := exactLine.FindStringSubmatch(text); m != nil {
		r.next.exact, _ = hex.AppendDecode(r.next.exact, []byte(m[1]))
	} else if m := generated.FindStringSubmatch(text); m != nil {
		r.fabric.Time, _ = time.ParseInLocation(time.ANSIC, strings.Join(strings.Fields(m[1]), " "), time.Local)
	} else if m := initiated.FindStringSubmatch(text); m != nil {
		_, _ = r.localNode.UnmarshalText([]byte(m[1])), r.localPort.UnmarshalText([]byte(m[2]))
	} else if m := problemLine.FindStringSubmatch(text); m != nil {
		p := netProblem{port: m[2], text: m[3]}
		_ = parseGUID(m[1], &p.node) // the pattern has checked it
		r.problems = append(r.problems, p)
		return r.grow(1)
	}
	return nil
}

func (r *netReader) readSetting(line int, key, value, portGUID string) error {
	switch key {
	case "switchguid", "caguid", "hcaguids", "rtguid":
		r.next.line, r.node = line, nil
		return cmp.Or(parseGUID(value, &r.next.guid), parseGUID(portGUID, &r.next.portGUID))
	case "sysimgguid":
		return parseGUID(value, &r.next.systemGUID)
	case "vendid":
		return parseNumber("vendor ID", value, &r.next.vendor)
	case "devid":
		return parseNumber("device ID", value, &r.next.device)
	case "width", "speed", "pdebug": // ibsim's defaults
		return nil
	}
	return fmt.Errorf("there is no setting %.40q", key)
}

func (r *netReader) readNode(line int, t ib.NodeType, ports, id, comment string) error {
	pre := r.next
	n := &ib.Node{Type: t, GUID: pre.guid, SystemGUID: pre.systemGUID, VendorID: pre.vendor, DeviceID: pre.device}
	r.node, r.next = n, preamble{}
	var err error
	if n.NumPorts, err = strconv.Atoi(ports); err != nil {
		return fmt.Errorf("a node has up to %d ports, not %.40s", maxPort, ports)
	}
	if guid, ok := guidOf(id); ok {
		if pre.line != 0 && guid != n.GUID {
			return fmt.Errorf("node %q does not have the GUID that line %d gives it", id, pre.line)
		}
		n.GUID = guid
	} else if pre.line == 0 {
		n.GUID = naming.FirstPlaceholder + ib.GUID(len(r.fabric.Nodes)+1)
	}
	before, description, after := splitComment(comment)
	switch {
	case len(pre.exact) > 0 && shown(string(pre.exact)) == description: // unless someone has renamed the node since
		n.Description = string(pre.exact)
	case before == comment || !naming.HasGUID(n) && (description == "" || strings.TrimSpace(before) != ""): // a plan's remark
		n.Description = id
	default:
		n.Description = description
	}
	if err := r.addNode(line, nodeKey(id), n); err != nil || t != ib.Switch {
		return err
	}
	own := &ib.Port{Node: n, GUID: pre.portGUID}
	if naming.HasGUID(n) {
		own.GUID = cmp.Or(own.GUID, n.GUID)
	}
	return cmp.Or(parseLID(cmp.Or(after, before), own), r.addPort(own))
}

func (r *netReader) readCable(line int, text string) error {
	m := cableLine.FindStringSubmatch(text)
	if m == nil {
		return fmt.Errorf(`%.60q is not a cable, which begins like [1] "ID"[2]`, text)
	}
	if r.node == nil {
		return errors.New("this cable comes before the line of its node")
	}
	var number, peerPort uint8
	if err := cmp.Or(parseNumber("port", m[1], &number), parseNumber("port", cmp.Or(m[4], "1"), &peerPort)); err != nil {
		return err
	}
	p := &ib.Port{Node: r.node, Number: int(number)}
	before, _, after := splitComment(m[6])
	if r.node.Type == ib.Switch {
		own := r.node.Ports[0]
		p.GUID, p.LID, p.LMC = own.GUID, own.LID, own.LMC
	} else if err := cmp.Or(parseGUID(m[2], &p.GUID), parseLID(before, p)); err != nil {
		return err
	}
	if err := readRate(before, after, p); err != nil {
		return err
	}
	r.cables = append(r.cables, cable[string]{line, p, nodeKey(m[3]), int(peerPort)})
	return r.addPort(p)
}

// readRate takes the parts of a cable's comment around the description. A speed that it does not know is an error only in a
// plan, where it is a typing error and would turn a check off.
func readRate(before, after string, p *ib.Port) error {
	if m := linkRate.FindStringSubmatch(cmp.Or(after, before)); m != nil {
		parseRate(m[1], m[2], p)
		return nil
	}
	m := plannedRate.FindStringSubmatch(before + " " + after)
	if m == nil {
		return nil
	}
	if width := strings.TrimSpace(m[1] + m[3]); width != "" {
		if err := p.Width.UnmarshalText([]byte(width)); err != nil {
			return err
		}
	}
	return p.Speed.UnmarshalText([]byte(m[2] + m[4]))
}

// splitComment cuts at the outermost quotes, since ibnetdiscover does not escape those in a description.
func splitComment(comment string) (before, quoted, after string) {
	i, j := strings.IndexByte(comment, '"'), strings.LastIndexByte(comment, '"')
	if i == j {
		return comment, "", ""
	}
	return comment[:i], comment[i+1 : j], comment[j+1:]
}

func guidOf(id string) (guid ib.GUID, ok bool) {
	m := guidID.FindStringSubmatch(id)
	ok = m != nil && guid.UnmarshalText([]byte(m[1])) == nil
	return guid, ok
}

// nodeKey makes the case of a GUID in an ID irrelevant. It does not keep the line alive.
func nodeKey(id string) string {
	if guidID.MatchString(id) {
		id = strings.ToUpper(id[:1]) + strings.ToLower(id[1:])
	}
	return strings.Clone(id)
}

// parseGUID leaves guid alone if there is no text.
func parseGUID(text string, guid *ib.GUID) error {
	if text == "" {
		return nil
	}
	return guid.UnmarshalText([]byte(text))
}

// parseRate leaves a width or a speed unknown if it has no name here.
func parseRate(width, speed string, p *ib.Port) {
	_, _ = p.Width.UnmarshalText([]byte(width)), p.Speed.UnmarshalText([]byte(speed))
}

func parseLID(text string, p *ib.Port) error {
	m := ownLID.FindStringSubmatch(text)
	if m == nil {
		return nil
	}
	return cmp.Or(parseNumber("LID", m[1], &p.LID), parseNumber("LMC", cmp.Or(m[2], "0"), &p.LMC))
}

// parseNumber takes decimal, in which leading zeros mean nothing, or hexadecimal after "0x".
func parseNumber[T uint8 | uint16 | uint32](what, text string, v *T) error {
	digits, isHex := strings.CutPrefix(strings.ToLower(text), "0x")
	base := 10
	if isHex {
		base = 16
	}
	n, err := strconv.ParseUint(digits, base, 64)
	if err != nil || n > uint64(^T(0)) {
		return fmt.Errorf("%s %.40q is not a number up to %d", what, text, ^T(0))
	}
	*v = T(n)
	return nil
}
