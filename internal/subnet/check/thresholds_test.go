package check

import (
	"fmt"
	"io"
	"maps"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/weft/weft/ib"
	"github.com/weft/weft/internal/testenv"
)

var sameThresholds = map[string]string{
	"clean":    "SymbolErrorCounter=10\nPortXmitWait=1000\n",
	"Windows":  "\ufeffSymbolErrorCounter=10\r\nPortXmitWait=1000\r\n",
	"UTF-16":   "\xff\xfe" + strings.Join(strings.Split("SymbolErrorCounter=10\nPortXmitWait=1000", ""), "\x00") + "\x00",
	"comments": "#LinkDownedCounter=10\n\n  # more\nSymbolErrorCounter=10 # a day\nPortXmitWait=1000",
	"spacing":  " \tsymbolerrorcounter =\t10 \nPORTXMITWAIT = 1000\n \n",
	"as in C":  "SymbolErrorCounter=012\nPortXmitWait=0x3E8",
	"repeated": "PortXmitWait=1\nSymbolErrorCounter=10\nPortXmitWait=1000",
}

func TestReadThresholds(t *testing.T) {
	for name, text := range sameThresholds {
		got, err := ReadThresholds(name, strings.NewReader(text))
		testenv.NoError(t, err)
		testenv.Equal(t, name, fmt.Sprint(got), fmt.Sprint(Thresholds{ib.SymbolErrors: 10, ib.XmitWait: 1000}))
	}
}

func TestBrokenThresholds(t *testing.T) {
	for text, want := range map[string]string{
		"\r\n#\r\nVL15Dropped 10":          `limits:3: "VL15Dropped 10" is not COUNTER=NUMBER`,
		"SymbolErrors=1":                   `limits:1: "SymbolErrors" is none of SymbolErrorCounter,`,
		"VL15Dropped=":                     `limits:1: the threshold of VL15Dropped is ""`,
		"VL15Dropped=-1":                   `limits:1: the threshold of VL15Dropped is "-1"`,
		"VL15Dropped=1,000":                `limits:1: the threshold of VL15Dropped is "1,000"`,
		"VL15Dropped=18446744073709551616": "limits:1: the threshold",
		"#\x00":                            "limits:1: the line has NUL bytes",
		"# ours\rVL15Dropped=1":            "limits:1: a line ends in CR alone",
		strings.Repeat("#", 1<<20+1):       "limits:1: a line or value is longer than 1 MiB",
	} {
		_, err := ReadThresholds("limits", strings.NewReader(text))
		testenv.ErrorSays(t, err, want)
	}
	_, err := ReadThresholds("limits", iotest.ErrReader(io.ErrClosedPipe))
	testenv.ErrorIs(t, err, io.ErrClosedPipe)
}

func FuzzReadThresholds(f *testing.F) {
	for _, text := range sameThresholds {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		got, err := ReadThresholds("limits", strings.NewReader(text))
		if err != nil {
			if !strings.HasPrefix(err.Error(), "limits:") || strings.ContainsAny(err.Error(), "\x1b\r\n") {
				t.Fatalf("got the error %q", err)
			}
			return
		}
		var clean strings.Builder
		for c, limit := range got {
			fmt.Fprintf(&clean, "%v=%d\n", c, limit)
		}
		again, err := ReadThresholds("limits", strings.NewReader(clean.String()))
		testenv.NoError(t, err)
		testenv.Equal(t, "the same when written again", maps.Equal(got, again), true)
	})
}
