package snapshot

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"
	"unicode/utf16"
	"unicode/utf8"
)

// MaxList is the most elements in each list.
const MaxList = 20_000

// Encode returns s as one line of JSON. Characters that are not printable are escaped, so that the line is harmless in a terminal:
// encoding/json leaves in DEL, the C1 controls and those of bidirectional text.
func Encode(s *Snapshot) ([]byte, error) {
	text, err := json.Marshal(s)
	if err != nil {
		return nil, err
	}
	out := make([]byte, 0, len(text)+1)
	for {
		at := bytes.IndexFunc(text, unprintable)
		if at < 0 {
			return append(append(out, text...), '\n'), nil
		}
		r, size := utf8.DecodeRune(text[at:])
		out, text = append(out, text[:at]...), text[at+size:]
		for _, unit := range utf16.AppendRune(nil, r) {
			out = fmt.Appendf(out, `\u%04x`, unit)
		}
	}
}

var errNoSnapshot = errors.New("the answer is not a snapshot of Weft")

// Decode reads a snapshot from a source that it does not trust.
func Decode(r io.Reader, maxSize int) (*Snapshot, error) {
	text, err := io.ReadAll(io.LimitReader(r, int64(maxSize)+1))
	switch {
	case err != nil:
		return nil, err
	case len(text) > maxSize:
		return nil, fmt.Errorf("%w: it has more than %d MiB", errNoSnapshot, maxSize>>20)
	}
	s := new(Snapshot)
	switch err = json.Unmarshal(text, s); {
	case s.Version > Version:
		return nil, fmt.Errorf("the snapshot has version %d, and this build reads version %d", s.Version, Version)
	case err != nil:
		return nil, fmt.Errorf("%w: %w", errNoSnapshot, err)
	case s.Version != Version:
		return nil, fmt.Errorf(`%w: it lacks the field "weft_snapshot"`, errNoSnapshot)
	}
	return s, nil
}

// A List is decoded only up to MaxList, since an element takes a hundred times more memory than its shortest text.
type List[T any] []T

// UnmarshalJSON implements json.Unmarshaler.
func (l *List[T]) UnmarshalJSON(text []byte) error {
	d := json.NewDecoder(bytes.NewReader(text))
	if start, _ := d.Token(); start != json.Delim('[') { // the caller has checked the syntax
		return errors.New("a list is not an array")
	}
	for *l = (List[T]{}); d.More(); {
		if len(*l) == MaxList {
			return fmt.Errorf("a list has more than %d elements", MaxList)
		}
		var element T
		if err := d.Decode(&element); err != nil {
			return err
		}
		*l = append(*l, element)
	}
	return nil
}

// Text returns s for a label or a terminal: as it is if that is printable UTF-8, and otherwise quoted as in Go.
func Text(s string) string {
	if utf8.ValidString(s) && !strings.ContainsFunc(s, unprintable) {
		return s
	}
	return strconv.Quote(s)
}

func unprintable(r rune) bool { return !strconv.IsPrint(r) }
