package testenv

import (
	"context"
	"os/exec"
	"testing"
)

func TestGuestVerdict(t *testing.T) {
	NoError(t, guestVerdict(nil, "0", "PASS\n", "sysrq: Resetting\n"))
	ErrorSays(t, guestVerdict(nil, "1", "FAIL\n", ""), "status 1")
	ErrorSays(t, guestVerdict(nil, "0", "testing: warning: no tests to run\nPASS\n", ""), "no test ran")
	ErrorSays(t, guestVerdict(nil, "0", "PASS\n", "BUG: scheduling while atomic\n"), "kernel failed", "while atomic")
	ErrorIs(t, guestVerdict(context.DeadlineExceeded, "", "", ""), context.DeadlineExceeded)
}

func TestShellQuote(t *testing.T) {
	const word = `-test.run=^it's "$HOME" \ (a|b)$`
	Equal(t, "the word", string(Must(exec.CommandContext(t.Context(), "/bin/sh", "-c", "printf %s "+shellQuote(word)).Output())), word)
}
