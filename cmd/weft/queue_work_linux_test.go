package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	. "github.com/weft/weft/internal/testenv"
	"github.com/weft/weft/queue"
)

// workWith runs a worker to its end. The last of its arguments is a script for sh.
func workWith(t *testing.T, flags, script string) (stdout, stderr string, status int) {
	return command(t, slices.Concat([]string{"queue", "work", "q"}, strings.Fields(flags), []string{"--", "sh", "-c", script})...)
}

func startWorker(t *testing.T, flags, script string) *Process {
	cmd := Command(t, "weft", slices.Concat([]string{"queue", "work", "q"}, strings.Fields(flags), []string{"--", "sh", "-c", script})...)
	cmd.Stderr = nil
	return Run(t, cmd)
}

func statusOf(t *testing.T, name string) queue.Status {
	var listed []queue.Status
	NoError(t, json.Unmarshal([]byte(succeeds(t, "", "ls --json "+name)), &listed))
	return listed[0]
}

func TestAnItemReachesTheCommandAsItIs(t *testing.T) {
	serveQueues(t)
	const items = "$(touch run); 'a b' *\n-n\n\n\xff\n"
	for flags, script := range map[string]string{"": `cat; echo`, "--arg": `cat; printf '%s\n' "$0"`} {
		succeeds(t, "", "create q")
		succeeds(t, items, "put q --close")
		stdout, stderr, status := workWith(t, flags, script)
		Equal(t, "what the commands say, with "+flags, fmt.Sprint(stdout, stderr, status), items+"0")
		succeeds(t, "", "rm q")
	}
	Equal(t, "the files that were made", len(Must(os.ReadDir("."))), 0)

	NoError(t, os.WriteFile("frame", Pattern(1, 3<<20), 0o600))
	succeeds(t, "", "create q")
	succeeds(t, "", "put q frame --close")
	stdout, _, _ := workWith(t, "--json", `cmp - "$WEFT_ITEM_HEADER" && echo "$WEFT_ITEM_DELIVERIES"`)
	Equal(t, "the output", strings.Join(strings.Fields(stdout), ""), `1{"done":1,"failed":0,"late":0}`)
}

func TestItemsThatFailEndAsDeadLetters(t *testing.T) {
	serveQueues(t)
	succeeds(t, "", "create dead")
	succeeds(t, "", "create q --max-deliveries 2 --dead-letter dead")
	bad := []string{"fails\x1b[2J", "killed", "a\x00b", strings.Repeat("x", 1<<20)}
	succeeds(t, strings.Join(bad, "\n")+"\nsecond\ngood\n", "put q --close")
	_, stderr, status := workWith(t, "-j 2 --arg", `case $0 in fails*) exit 3;; killed) kill -9 $$;; second) [ $WEFT_ITEM_DELIVERIES = 2 ];; esac`)
	Equal(t, "the status", status, 0)
	Harmless(t, stderr)
	ErrorSays(t, errors.New(stderr), `item="fails\x1b[2J" deliveries=2 err="exit status 3"`, "signal: killed", "zero byte", "argument list too long")
	dead := strings.Fields(succeeds(t, "", "get dead --no-wait"))
	Equal(t, "the dead letters are the bad items", slices.Equal(slices.Sorted(slices.Values(dead)), slices.Sorted(slices.Values(bad))), true)
	Equal(t, "the items acknowledged", statusOf(t, "q").Acks, 2)
}

func TestAnItemThatAlwaysFailsHoldsUpNoOther(t *testing.T) {
	serveQueues(t)
	succeeds(t, "", "create q")
	succeeds(t, "bad\ngood\n", "put q")
	startWorker(t, "--arg", `[ "$0" = good ] && echo done`).Expect("done")
}

func TestACommandThatCannotRunUsesUpNoItems(t *testing.T) {
	serveQueues(t)
	succeeds(t, "", "create q --max-deliveries 2")
	succeeds(t, "a\nb\nc\n", "put q")
	NoError(t, os.WriteFile("no-program", []byte{0}, 0o700))
	fails(t, "", "work q -- ./missing", 1, "missing")
	Equal(t, "the deliveries", statusOf(t, "q").Gets, 0)
	fails(t, "", "work q -- ./no-program", 1, "exec format error")
	s := statusOf(t, "q")
	Equal(t, "the deliveries and the items left", fmt.Sprint(s.Gets, s.Depth), "1 3")
	fails(t, "", "work q true", 2, "after --")
	fails(t, "", "work q -j 0 -- true", 2, "--jobs must be")
}

// slowJob says the ID of a process that it has started, waits, and exits with 0 when it is told to stop.
const slowJob = `trap 'exit 0' TERM; sh -c 'echo $$; exec sleep 600' & wait`

func awaitGone(t *testing.T, pid string) {
	t.Helper()
	Eventually(t, "process "+pid+" has ended", func() bool {
		stat, err := os.ReadFile("/proc/" + pid + "/stat")
		return err != nil || strings.Contains(string(stat), ") Z ")
	})
}

func TestACommandThatIsStoppedHasNotSucceeded(t *testing.T) {
	serveQueues(t)
	succeeds(t, "", "create q --max-deliveries 4")
	succeeds(t, "a\n", "put q --close")
	expectBack := func(pid string) {
		t.Helper()
		awaitGone(t, pid)
		Eventually(t, "the item is back", func() bool { return statusOf(t, "q").Depth == 1 })
	}
	interrupted := startWorker(t, "", slowJob)
	pid := interrupted.Line()
	NoError(t, syscall.Kill(interrupted.PID(), syscall.SIGTERM))
	interrupted.Wait()
	expectBack(pid)

	killed := startWorker(t, "", "echo $$; exec sleep 600")
	pid = killed.Line()
	killed.Kill()
	expectBack(pid)

	evicted := startWorker(t, "", slowJob)
	pid = evicted.Line()
	client := statusOf(t, "q").Holders[0].Client
	ErrorSays(t, errors.New(succeeds(t, "", "ls")), client, fmt.Sprint("weft queue work, process ", evicted.PID()))
	succeeds(t, "", "evict q "+client)
	evicted.Expect("")
	expectBack(pid)
	fails(t, "", "evict q "+client, 1, "has no client")

	_, stderr, _ := workWith(t, "--timeout 50ms", slowJob)
	ErrorSays(t, errors.New(stderr), "longer than 50ms")
	Equal(t, "the items dropped after their last delivery", statusOf(t, "q").Exhausted, 1)
}

func TestAWorkerKeepsItsItemOnlyWhileItRuns(t *testing.T) {
	serveQueues(t)
	const maxHold = 400 * time.Millisecond
	succeeds(t, "", fmt.Sprint("create q --max-hold ", maxHold))
	succeeds(t, "a\n", "put q --close")
	worker := startWorker(t, "", "exec sleep 600")
	Eventually(t, "the item is held beyond the limit", func() bool {
		holders := statusOf(t, "q").Holders
		if len(holders) > 0 && holders[0].Expired > 0 { // a machine that is very busy has kept the worker from running
			worker.Kill()
			worker = startWorker(t, "", "exec sleep 600")
		}
		return len(holders) > 0 && holders[0].Held > maxHold+maxHold/4
	})
	worker.Stop()
	stdout, _, status := workWith(t, "", "cat")
	Equal(t, "what another worker gets, and its status", fmt.Sprint(stdout, status), "a0")
	Equal(t, "the stopped worker is still named", statusOf(t, "q").Holders[0].PID, worker.PID())
}

func TestCreateWithExistOKAcceptsOnlyAnEqualQueue(t *testing.T) {
	serveQueues(t)
	succeeds(t, "", "create next")
	for range 2 {
		succeeds(t, "", "create q --exist-ok --max-items 8 --route next")
	}
	fails(t, "", "create q --exist-ok --route next", 1, "differs in MaxItems")
	fails(t, "", "create q --exist-ok --max-items 8", 1, "differs in its routes")
	fails(t, "", "create next --exist-ok --route q", 1, "differs in its routes")
	Equal(t, "the queues that are left", strings.Count(succeeds(t, "", "ls --json"), `"generation"`), 2)
}
