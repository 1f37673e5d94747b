package topology

import (
	"errors"
	"fmt"
	"io"
	"regexp"
	"strings"

	"github.com/weft/weft/ib"
	"github.com/weft/weft/internal/subnet/render"
)

// A textFormat is one of the two forms of ibnetdiscover's output.
type textFormat interface {
	readLine(line int, text string) error
	// result returns the fabric, and the node at which its directed routes begin if that is known.
	result() (f *ib.Fabric, origin *ib.Node, err error)
}

// A textReader takes ibnetdiscover's messages out of its output, and gives the rest to the reader of the format.
type textReader struct {
	net      *netReader
	format   textFormat // nil until a line has shown which it is
	warnings []warning
	// unfinished is the start of a line that a message has interrupted. Standard output is written in blocks, and standard
	// error at once.
	unfinished string
}

func readText(in io.Reader, line int) (*ib.Fabric, error) {
	r, last := &textReader{net: newNetReader()}, line
	err := eachRawLine(in, line, func(line int, text string) error {
		last = line
		return r.readRawLine(line, text)
	})
	if err == nil {
		err = atLine(last, r.readLine(last, strings.TrimSpace(r.unfinished)))
	}
	switch {
	case err != nil:
		return nil, err
	case r.format == nil && len(r.warnings) > 0:
		return nil, atLine(r.warnings[0].line, fmt.Errorf("the file has no nodes, since ibnetdiscover failed: %.200s", r.warnings[0].text))
	case r.format == nil:
		return nil, atLine(line, errors.New("the file has no nodes; "+knownFormats))
	}
	f, origin, err := r.format.result()
	if err != nil {
		return nil, err
	}
	f.Problems = append(f.Problems, problemsOf(r.warnings, origin)...)
	if origin != nil && origin.Type != ib.Switch && len(f.Nodes) == 1 && !render.Unseen(f) {
		f.Problems = append(f.Problems, ib.Problem{Err: fmt.Errorf("%w: ibnetdiscover found only its own adapter", ib.ErrCutShort)})
	}
	return f, nil
}

func (r *textReader) readRawLine(line int, text string) error {
	output, message, found := cutMessage(text)
	r.unfinished += output
	if !found {
		text, r.unfinished = r.unfinished, ""
		return r.readLine(line, strings.TrimSpace(text))
	}
	if meansIncomplete(message) {
		r.warnings = append(r.warnings, warning{line, strings.Clone(message)})
	}
	switch {
	case len(r.warnings) > maxCount:
		return errCount
	case len(r.unfinished) > maxItem:
		return errItemSize
	}
	return nil
}

// fromTerminal matches the prompts, and the lines of nohup and script, that are around output copied from a terminal.
var fromTerminal = regexp.MustCompile(`^(?:nohup: |Script (?:started|done) on |(?:\[[\w.-]+@[^]]*]|[\w.-]+@\S+)[#$](?: |$)|\$ )`)

func (r *textReader) readLine(line int, text string) error {
	switch {
	case text == "" || isProgress(text) || fromTerminal.MatchString(text):
		return nil
	case text[0] == '#':
		return r.net.readComment(text)
	case r.format != nil:
	case portsStart.MatchString(text):
		r.format = newPortsReader()
	case netStart.MatchString(text):
		r.format = r.net
	case text[0] == '{' || strings.HasPrefix(text, "//") || strings.HasPrefix(text, "/*"):
		return errors.New("JSON can have no comments; " + knownFormats)
	default:
		return fmt.Errorf("%.40q: %w", text, errFormat)
	}
	return r.format.readLine(line, text)
}
