package perf

import (
	"fmt"
	"strconv"
	"testing"

	. "github.com/weft/weft/internal/testenv"
)

func TestParseSize(t *testing.T) {
	for text, want := range map[string]Size{
		"0": 0, "64": 64, "64B": 64, "4K": 4096, "4k": 4096, "4KB": 4096, "4Ki": 4096, "4 KiB": 4096, "1MiB": 1 << 20, "8G": 8 << 30,
	} {
		Equal(t, text, Must(ParseSize(text)), want)
		Equal(t, "printed and parsed", Must(ParseSize(want.String())), want)
	}
	for _, text := range []string{"", "K", "-1", "1.5M", "4X", "4iB", "9G", "99999999999999999999", "1e3"} {
		_, err := ParseSize(text)
		ErrorSays(t, err, strconv.Quote(text))
	}
}

func TestCheckingFindsAnyWrongByte(t *testing.T) {
	p := newPayloads(Trial{Test: Bandwidth, Size: 21, Check: true})
	buf := p.message(5)
	NoError(t, p.verify(5, len(buf)))
	ErrorSays(t, p.verify(5, len(buf)-1), "20 bytes")
	ErrorSays(t, p.verify(5+Window, len(buf)), "byte 0") // what the buffer held a window earlier
	for i := range buf {
		buf[i]++
		ErrorSays(t, p.verify(5, len(buf)), fmt.Sprintf("byte %d ", i))
		buf[i]--
	}
}

func TestFiguresHaveThreeDigits(t *testing.T) {
	for nanos, want := range map[float64]string{9.5: "9.50 ns", 99.96: "100 ns", 999.6: "1.00 µs", 12345: "12.3 µs", 3e12: "3000 s"} {
		Equal(t, "the text", FormatNanos(nanos), want)
	}
}
