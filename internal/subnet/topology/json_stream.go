package topology

import (
	"bytes"
	"encoding"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"reflect"
	"strings"
	"time"
)

// A stream decodes JSON member by member, which keeps little in memory and gives each error its line.
type stream struct {
	decoder *json.Decoder
	in      io.Reader
	ahead   []byte // what the decoder has read, from offset on
	offset  int64
	lineNo  int // at offset
}

// members says what to do with each member of an object: a pointer is decoded into, and a func() error reads the value itself.
type members map[string]any

func newStream(in io.Reader, line int) *stream {
	s := &stream{in: in, lineNo: line}
	s.decoder = json.NewDecoder(s)
	return s
}

// Read is for the decoder.
func (s *stream) Read(p []byte) (int, error) {
	if s.line(); len(s.ahead) > maxItem {
		return 0, errItemSize
	}
	n, err := s.in.Read(p)
	s.ahead = append(s.ahead, p[:n]...)
	return n, err
}

// line returns the line that the decoder has got to.
func (s *stream) line() int {
	done := s.decoder.InputOffset() - s.offset
	s.lineNo += bytes.Count(s.ahead[:done], []byte("\n"))
	s.ahead, s.offset = s.ahead[done:], s.offset+done
	return s.lineNo
}

// fieldsOf returns the fields of a struct by the names in their tags.
func fieldsOf(pointer any) members {
	m := members{}
	for field, value := range reflect.ValueOf(pointer).Elem().Fields() {
		name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
		m[name] = value.Addr().Interface()
	}
	return m
}

// object reads an object, and skips the members that it does not know. It returns the line on which the object began.
func (s *stream) object(m members) (line int, err error) {
	return s.between('{', func() error {
		token, err := s.decoder.Token()
		if err != nil {
			return s.explain("", err)
		}
		key, _ := token.(string)
		switch to := m[key].(type) {
		case func() error:
			return to()
		case nil:
			return s.value(key, new(json.RawMessage))
		default:
			return s.value(key, to)
		}
	})
}

// list returns what reads an array by calling element for each.
func (s *stream) list(element func() error) func() error {
	return func() error {
		_, err := s.between('[', element)
		return err
	}
}

// between calls each until the bracket that it expects first is closed. It returns the line of that bracket.
func (s *stream) between(open json.Delim, each func() error) (line int, err error) {
	token, err := s.decoder.Token()
	if err != nil {
		return 0, s.explain("", err)
	}
	if line = s.line(); token != open {
		return 0, atLine(line, fmt.Errorf("expected %q here", open))
	}
	for s.decoder.More() {
		if err := each(); err != nil {
			return 0, err
		}
	}
	_, err = s.decoder.Token()
	return line, s.explain("", err)
}

func (s *stream) value(key string, to any) error {
	if err := s.decoder.Decode(to); err != nil {
		return s.explain(fmt.Sprintf("%.40q: ", key), err)
	}
	return nil
}

// end checks that nothing follows.
func (s *stream) end() error {
	_, err := s.decoder.Token()
	if errors.Is(err, io.EOF) {
		return nil
	}
	if err == nil || errors.As(err, new(*json.SyntaxError)) {
		err = errors.New("there is more after the closing brace")
	}
	return atLine(s.line(), err)
}

// explain puts an error of the decoder in the file's terms.
func (s *stream) explain(prefix string, err error) error {
	if err == nil {
		return nil
	}
	line := s.line()
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return atLine(line+bytes.Count(bytes.TrimRight(s.ahead, " \t\r\n"), []byte("\n")), errors.New("the file ends too early"))
	}
	if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		err = fmt.Errorf("expected %s, not this %.40s", expectation(wrong.Type), wrong.Value)
	}
	if wrong, ok := errors.AsType[*time.ParseError](err); ok {
		err = fmt.Errorf("%.40q is not a time like 2006-01-02T15:04:05Z", wrong.Value)
	}
	// The offset that the decoder gives is not from the start of anything, so the broken value is scanned again.
	again, ok := errors.AsType[*json.SyntaxError](json.Unmarshal(s.ahead, new(json.RawMessage)))
	if ok && again.Error() == err.Error() {
		line += bytes.Count(s.ahead[:max(again.Offset-1, 0)], []byte("\n"))
	}
	return atLine(line, fmt.Errorf("%s%w", prefix, err))
}

// expectation says what JSON a Go type takes.
func expectation(t reflect.Type) string {
	for t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	switch zero := reflect.Zero(t); {
	case t.Kind() == reflect.String || reflect.PointerTo(t).Implements(reflect.TypeFor[encoding.TextUnmarshaler]()):
		return "a string"
	case zero.CanUint():
		return fmt.Sprintf("a whole number of %d bits", t.Bits())
	case zero.CanInt():
		return "a whole number"
	case t.Kind() == reflect.Bool:
		return "true or false"
	case t.Kind() == reflect.Slice:
		return "an array"
	}
	return "an object"
}
