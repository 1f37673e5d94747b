package lids

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"strconv"
	"strings"

	"github.com/weft/weft/internal/atomicfile"
	"github.com/weft/weft/internal/subnet/topology"
)

// Load reads what [Book.Save] or OpenSM wrote. A missing file is an empty Book. Of a range of LIDs, the first is kept.
//
// A LID that is listed for two ports is no damage: Assign gives it to the one that has it, or else to the first that comes.
func Load(path string) (Book, error) {
	switch _, err := atomicfile.Stat(path); {
	case errors.Is(err, fs.ErrNotExist):
		return Book{}, nil
	case err != nil:
		return nil, err
	}
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = f.Close() }()
	return read(path, f)
}

func read(name string, r io.Reader) (Book, error) {
	b := Book{}
	if err := topology.Lines(name, r, b.readLine); err != nil {
		return nil, err
	}
	return b, nil
}

func (b Book) readLine(text string) error {
	text, _, _ = strings.Cut(text, "#")
	fields := strings.Fields(text)
	if len(fields) == 0 {
		return nil
	}
	if len(fields) != 3 {
		return fmt.Errorf("want a GUID, a first LID and a last LID, not %.60q", text)
	}
	guid, ok := parseHex(fields[0])
	if !ok {
		return fmt.Errorf("%.40q is no GUID: want 0x and up to 16 hexadecimal digits", fields[0])
	}
	lid, err := parseRange(fields[1], fields[2])
	if err != nil {
		return err
	}
	if earlier, ok := b[guid]; ok && earlier != lid {
		return fmt.Errorf("GUID 0x%016x has LID 0x%04x here and 0x%04x on an earlier line", guid, lid, earlier)
	}
	b[guid] = lid
	return nil
}

// parseRange returns the first LID.
func parseRange(from, to string) (uint16, error) {
	first, err := parseLID(from)
	if err != nil {
		return 0, err
	}
	last, err := parseLID(to)
	if err == nil && last < first {
		err = fmt.Errorf("the last LID, 0x%04x, is below the first, 0x%04x", last, first)
	}
	return first, err
}

// parseLID also takes decimal, as OpenSM does, but not with a leading zero, which would be octal there.
func parseLID(text string) (uint16, error) {
	n, ok := parseHex(text)
	if !ok && (text == "0" || text[0] != '0') {
		var err error
		n, err = strconv.ParseUint(text, 10, 64)
		ok = err == nil
	}
	switch {
	case !ok:
		return 0, fmt.Errorf("%.40q is no LID: want one such as 0x001a or 26", text)
	case n == 0 || n > maxUnicast:
		return 0, fmt.Errorf("LID 0x%04x is not in 0x0001 to %#x", n, maxUnicast)
	}
	return uint16(n), nil
}

func parseHex(text string) (uint64, bool) {
	digits, marked := strings.CutPrefix(strings.ToLower(text), "0x")
	n, err := strconv.ParseUint(digits, 16, 64)
	return n, marked && err == nil
}
