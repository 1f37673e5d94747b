package wire

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/weft/weft/internal/errs"
	. "github.com/weft/weft/internal/testenv"
)

var sample = Hello{ID: [16]byte{1, 15: 2}, Name: "näme", MaxMessage: 1 << 40, Layout: 3, Verdict: Denied, Reason: "no"}

func TestAHelloIsReadWholeAndNoFurther(t *testing.T) {
	r := bytes.NewReader(append(sample.Encode(), "doorbell"...))
	Equal(t, "the hello", Must(ReadHello(iotest.OneByteReader(r))), sample)
	Equal(t, "the bytes left", r.Len(), len("doorbell"))
}

// withField returns the sample with one more field.
func withField(field ...byte) []byte {
	b := append(sample.Encode(), field...)
	binary.LittleEndian.PutUint16(b[6:], uint16(len(b)-prefixSize))
	return b
}

func TestALaterVersionCanAddFields(t *testing.T) {
	Equal(t, "the hello", Must(ReadHello(bytes.NewReader(withField(200, 2, 0, 'h', 'i')))), sample)
}

func TestABadHelloIsRefused(t *testing.T) {
	for _, b := range [][]byte{
		withField(fieldID, 1, 0, 0), withField(fieldLayout, 0, 0), withField(fieldVerdict, 0, 0), withField(200, 9, 0), withField(200),
		withField(append([]byte{fieldName, 0, 1}, make([]byte, 256)...)...), []byte("WEFT\x01\x00\xff\xff"),
	} {
		_, err := ReadHello(bytes.NewReader(b))
		ErrorIs(t, err, errs.ErrProtocol)
	}
}

func TestALongReasonIsCut(t *testing.T) {
	h := Hello{Reason: strings.Repeat("x", 1<<17)}
	Equal(t, "its length", len(Must(ReadHello(bytes.NewReader(h.Encode()))).Reason), MaxReason)
}

func FuzzHello(f *testing.F) {
	f.Add(sample.Encode())
	f.Add(withField(200, 2, 0, 'h', 'i'))
	f.Fuzz(func(t *testing.T, b []byte) {
		h, err := ReadHello(bytes.NewReader(b))
		if err == nil {
			Equal(t, "the hello, encoded and read again", Must(ReadHello(bytes.NewReader(h.Encode()))), h)
		} else if !errors.Is(err, io.EOF) && !errors.Is(err, io.ErrUnexpectedEOF) {
			ErrorIs(t, err, errs.ErrProtocol)
		}
	})
}

func TestCost(t *testing.T) {
	for length, want := range map[int]int{0: 448, 64: 448, 65: 512, 4096: 4480, 4097: 8576, EagerSize: MaxCost, EagerSize + 1: 384} {
		Equal(t, fmt.Sprint("the cost of ", length), Cost(length), want)
	}
}
