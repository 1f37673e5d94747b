package testenv

import (
	"encoding/hex"
	"os"
	"slices"
	"strings"
	"testing"
)

// Recorded fails if a line of the file is not among the features, since some program depends on it, and if a feature
// is not in the file yet. With WEFT_RECORD=1 it adds those. It never removes one.
func Recorded(tb testing.TB, path string, features []string) {
	tb.Helper()
	promised := strings.FieldsFunc(string(Must(os.ReadFile(path))), func(r rune) bool { return r == '\n' || r == '\r' })
	for _, line := range promised {
		if !slices.Contains(features, line) {
			tb.Errorf("an incompatible change: this is gone or different: %s", line)
		}
	}
	all := slices.Compact(slices.Sorted(slices.Values(slices.Concat(promised, features))))
	if os.Getenv("WEFT_RECORD") != "" {
		NoError(tb, os.WriteFile(path, []byte(strings.Join(all, "\n")+"\n"), 0o644))
		return
	}
	for _, line := range all {
		if !slices.Contains(promised, line) {
			tb.Errorf("this is new; to promise it for good, run the test with WEFT_RECORD=1: %s", line)
		}
	}
}

// Unhex returns the bytes of hexadecimal text, in which white space does not count.
func Unhex(text string) []byte { return Must(hex.DecodeString(strings.Join(strings.Fields(text), ""))) }

// SameBytes ends the test unless got is what Unhex makes of want.
func SameBytes(tb testing.TB, what string, got []byte, want string) {
	tb.Helper()
	Equal(tb, what, hex.EncodeToString(got), hex.EncodeToString(Unhex(want)))
}
