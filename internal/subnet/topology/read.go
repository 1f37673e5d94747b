// Package topology writes fabrics to files and reads them back, as JSON or in ibnetdiscover's format. It also reads
// ibnetdiscover's ports report, and the node name maps of infiniband-diags.
package topology

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/weft/weft/ib"
	"github.com/weft/weft/internal/subnet/render"
)

// The bounds on input are well above what a subnet needs, which has at most 49,151 LIDs.
const (
	maxFile  = 512 << 20
	maxItem  = 1 << 20 // bytes in a line of text or a JSON value
	maxCount = 1 << 20 // nodes and ports together; also names, and references to ports
)

var (
	errFileSize = fmt.Errorf("the file is larger than %d MiB", maxFile>>20)
	errItemSize = fmt.Errorf("a line or value is longer than %d MiB", maxItem>>20)
	errCount    = fmt.Errorf("the file has more than %d entries", maxCount)
)

const knownFormats = "weft reads the JSON of `weft ib discover --format json`, the output of `ibnetdiscover` or `ibnetdiscover -p`, " +
	"and cabling plans in ibsim's net format, all as uncompressed text"

var errFormat = errors.New("the format is unknown; " + knownFormats)

// Read reads what [WriteJSON], [WriteNet] or ibnetdiscover wrote, or a cabling plan in the format of ibsim, whose nodes need not
// have GUIDs: see [naming.HasGUID]. What ibnetdiscover could not read is among the Problems. Errors begin with "name:LINE: ".
func Read(name string, r io.Reader) (*ib.Fabric, error) {
	in, read := open(r), readText
	line, first, err := skipSpace(in)
	if err != nil {
		return nil, inFile(name, atLine(line, err))
	}
	if head, _ := in.Peek(64); bytes.Contains(head, []byte{0}) { // the next read returns the error again
		return nil, inFile(name, atLine(line, errFormat))
	}
	if first == '{' {
		read = readJSON
	}
	f, err := read(in, line)
	return f, inFile(name, err)
}

// Lines calls do with the trimmed text of each line that is not blank, for a format of another package. Errors, those of do as
// well, begin with "name:LINE: ".
func Lines(name string, r io.Reader, do func(text string) error) error {
	return inFile(name, eachLine(open(r), 1, func(_ int, text string) error {
		if strings.Contains(text, "\x00") {
			return errors.New("the line has NUL bytes: the file is damaged, or is UTF-16 and must be saved as UTF-8")
		}
		return do(text)
	}))
}

// open undoes the encoding that a byte order mark announces, and bounds the size.
func open(r io.Reader) *bufio.Reader {
	return bufio.NewReader(transform.NewReader(&bounded{r, maxFile}, unicode.BOMOverride(transform.Nop)))
}

// bounded is an io.LimitedReader whose limit cannot be taken for the end of the file.
type bounded struct {
	io.Reader
	left int
}

func (b *bounded) Read(p []byte) (int, error) {
	n, err := b.Reader.Read(p)
	if b.left -= n; b.left < 0 {
		return 0, errFileSize
	}
	return n, err
}

// skipSpace returns the first byte that is not white space, still unread, and its line.
func skipSpace(in *bufio.Reader) (line int, first byte, err error) {
	for line = 1; ; {
		switch first, err = in.ReadByte(); {
		case errors.Is(err, io.EOF):
			return 1, 0, errors.New("the file is empty")
		case err != nil:
			return line, 0, err
		case first == '\n':
			line++
		case first != ' ' && first != '\t' && first != '\r':
			return line, first, in.UnreadByte()
		}
	}
}

// eachLine calls do with the number and the trimmed text of each line that is not blank.
func eachLine(in io.Reader, line int, do func(line int, text string) error) error {
	return eachRawLine(in, line, func(line int, text string) error {
		if text = strings.TrimSpace(text); text == "" {
			return nil
		}
		return do(line, text)
	})
}

// eachRawLine calls do with the number and the text of every line.
func eachRawLine(in io.Reader, line int, do func(line int, text string) error) error {
	lines := bufio.NewScanner(in)
	lines.Buffer(nil, maxItem)
	for ; lines.Scan(); line++ {
		if lines.Err() != nil { // the last line is only a part of one
			break
		}
		text := lines.Text()
		// Otherwise a whole file could pass for one comment.
		if strings.Contains(strings.TrimSpace(text), "\r") {
			return atLine(line, errors.New("a line ends in CR alone: save the file with LF or CRLF"))
		}
		if err := do(line, text); err != nil {
			return atLine(line, err)
		}
	}
	if errors.Is(lines.Err(), bufio.ErrTooLong) {
		return atLine(line, errItemSize)
	}
	return atLine(line, lines.Err())
}

type lineError struct {
	line int
	err  error
}

// The text may quote the file.
func (e lineError) Error() string { return fmt.Sprintf("%d: %s", e.line, render.Text(e.err.Error())) }
func (e lineError) Unwrap() error { return e.err }

// atLine gives a line to an error that has none yet.
func atLine(line int, err error) error {
	if err == nil || errors.As(err, new(lineError)) {
		return err
	}
	return lineError{line, err}
}

func inFile(name string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s:%w", name, err)
}
