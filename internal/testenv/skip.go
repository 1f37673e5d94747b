package testenv

import (
	"os"
	"testing"
)

func underCI() bool { return os.Getenv("CI") != "" }

// Need skips the test if something that it needs is missing. Under CI, where nothing may be, it fails it.
func Need(tb testing.TB, present bool, what string) {
	tb.Helper()
	if !present && underCI() {
		tb.Fatalf("this test needs %s", what)
	} else if !present {
		tb.Skipf("this test needs %s", what)
	}
}

// Long skips what takes a good part of a minute, in one test or over many, except under CI.
func Long(tb testing.TB) {
	tb.Helper()
	Need(tb, underCI(), "more time, which CI=true grants")
}
