package testenv

import (
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"testing"
)

func underCI() bool { return os.Getenv("CI") != "" }

// Need skips the test if something that it needs is missing. Under CI, where nothing may be, it fails it.
func Need(tb testing.TB, present bool, what string) {
	tb.Helper()
	if !present && underCI() {
		tb.Fatalf("this test needs %s", what)
	} else if !present {
		announce(what)
		tb.Skipf("this test needs %s", what)
	}
}

// Long skips what takes a good part of a minute, in one test or over many, except under CI.
func Long(tb testing.TB) {
	tb.Helper()
	Need(tb, underCI(), "more time, which CI=true grants")
}

var announced sync.Map

// announce says once for each package what its skipped tests need. Without -v the go command hides all that a package prints
// if it passes, so this goes to that command's own standard error. A plain file there is left alone: the command would write
// over the line.
func announce(need string) {
	if _, before := announced.LoadOrStore(need, true); before || testing.Verbose() {
		return
	}
	parent := fmt.Sprint("/proc/", os.Getppid())
	command, _ := os.Readlink(parent + "/exe")
	if info, err := os.Stat(parent + "/fd/2"); filepath.Base(command) != "go" || err != nil || info.Mode().IsRegular() {
		return
	}
	if out, err := os.OpenFile(parent+"/fd/2", os.O_WRONLY, 0); err == nil {
		_, _ = fmt.Fprintf(out, "skip\t%s: the tests that need %s\n", filepath.Base(os.Args[0]), need)
		_ = out.Close()
	}
}
