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

func statusOfQ(t *testing.T) queue.Status {
	var listed []queue.Status
	NoError(t, json.Unmarshal([]byte(succeeds(t, "", "ls --json q")), &listed))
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
	Equal(t, "the output", strings.Join(strings.Fields(stdout), ""), `1{"done":1,"failed":0,"given_up":0,"late":0}`)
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
	ErrorSays(t, errors.New(stderr), `is a dead letter" item="fails\x1b[2J" deliveries=2 err="exit status 3"`, "signal: killed", "zero byte", "argument list too long")
	dead := strings.Fields(succeeds(t, "", "get dead --no-wait"))
	Equal(t, "the dead letters are the bad items", slices.Equal(slices.Sorted(slices.Values(dead)), slices.Sorted(slices.Values(bad))), true)
	Equal(t, "the items acknowledged", statusOfQ(t).Acks, 2)
}

func TestItemsThatAlwaysFailHoldUpNoOther(t *testing.T) {
	serveQueues(t)
	succeeds(t, "", "create q")
	succeeds(t, strings.Repeat("bad\n", 80)+"good\n", "put q")
	startWorker(t, "--arg", `[ "$0" = good ] && echo done`).Expect("done")
}

func TestLsSaysThatDeadLettersWaitForRoom(t *testing.T) {
	serveQueues(t)
	succeeds(t, "", "create dead --max-items 1")
	succeeds(t, "", "create q --max-deliveries 1 --dead-letter dead")
	succeeds(t, "a\nb\nc\n", "put q --close")
	stdout, _, _ := workWith(t, "--json", "false")
	ErrorSays(t, errors.New(stdout+succeeds(t, "", "ls")), `"given_up": 3`, "2 wait for room in dead")
}

func TestAWorkerThatCannotRunItsCommandUsesUpNoItems(t *testing.T) {
	serveQueues(t)
	succeeds(t, "", "create q --max-deliveries 1")
	succeeds(t, strings.Repeat("a\n", 20), "put q")
	NoError(t, os.WriteFile("no-program", []byte{0}, 0o700))
	NoError(t, os.WriteFile("no-interpreter", []byte("#!/nonexistent\n"), 0o700))
	fails(t, "", "work q -- ./missing", 1, "missing")
	Equal(t, "the deliveries", statusOfQ(t).Gets, 0)
	fails(t, "", "work q -j 4 -- ./no-program", 1, "exec format error")
	fails(t, "", "work q -j 4 -- ./no-interpreter", 1, "interpreter")

	reader, writer, err := os.Pipe()
	NoError(t, errors.Join(err, reader.Close()))
	var stderr strings.Builder
	cmd := Command(t, "weft", strings.Fields("queue work q -j 4 -- echo")...)
	cmd.Stdout, cmd.Stderr = writer, &stderr
	ErrorSays(t, errors.Join(cmd.Run(), writer.Close(), errors.New(stderr.String())), "status 1", "standard output")
	Equal(t, "the items left", statusOfQ(t).Depth, 20)

	fails(t, "", "work q true", 2, "after --")
	fails(t, "", "work q -j 0 -- true", 2, "--jobs must be")
}

func TestABusyWorkerTakesItemsThatComeBackToAClosedQueue(t *testing.T) {
	serveQueues(t)
	succeeds(t, "", "create q")
	succeeds(t, "a\n", "put q")
	const job = `echo "$0"; exec sleep 600`
	other := startWorker(t, "-j 2 --arg", job)
	other.Expect("a")
	Eventually(t, "its second get waits", func() bool { return statusOfQ(t).WaitingGets == 1 })
	succeeds(t, "b\n", "put q")
	other.Expect("b")
	succeeds(t, "c\n", "put q --close")
	busy := startWorker(t, "-j 3 --arg", job)
	busy.Expect("c")
	succeeds(t, "", "evict q "+statusOfQ(t).Holders[0].Client)
	Equal(t, "the items that came back", len(busy.Line()+busy.Line()), 2)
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
	succeeds(t, "", "create q --max-deliveries 3")
	succeeds(t, "a\n", "put q --close")
	expectBack := func(pid string) {
		t.Helper()
		awaitGone(t, pid)
		Eventually(t, "the item is back", func() bool { return statusOfQ(t).Depth == 1 })
	}
	killed := startWorker(t, "", "echo $$; exec sleep 600")
	pid := killed.Line()
	killed.Kill()
	expectBack(pid)

	evicted := startWorker(t, "", slowJob)
	pid = evicted.Line()
	client := statusOfQ(t).Holders[0].Client
	ErrorSays(t, errors.New(succeeds(t, "", "ls")), client, fmt.Sprint("weft queue work, process ", evicted.PID()))
	succeeds(t, "", "evict q "+client)
	evicted.Expect("")
	expectBack(pid)
	fails(t, "", "evict q "+client, 1, "has no client")

	interrupted := startWorker(t, "", slowJob) // on the item's last delivery
	pid = interrupted.Line()
	NoError(t, syscall.Kill(interrupted.PID(), syscall.SIGTERM))
	interrupted.Wait()
	expectBack(pid)

	_, stderr, _ := workWith(t, "--timeout 50ms", slowJob)
	ErrorSays(t, errors.New(stderr), "longer than 50ms")
	Equal(t, "the items dropped after their last delivery", statusOfQ(t).Exhausted, 1)
}

func TestAWorkerKeepsItsItemOnlyWhileItRuns(t *testing.T) {
	serveQueues(t)
	const maxHold = 400 * time.Millisecond
	succeeds(t, "", fmt.Sprint("create q --max-hold ", maxHold))
	succeeds(t, "a\n", "put q --close")
	worker := startWorker(t, "", "exec sleep 600")
	Eventually(t, "the item is held beyond the limit", func() bool {
		holders := statusOfQ(t).Holders
		if len(holders) > 0 && holders[0].Expired > 0 { // a machine that is very busy has kept the worker from running
			worker.Kill()
			worker = startWorker(t, "", "exec sleep 600")
		}
		return len(holders) > 0 && holders[0].Held > maxHold+maxHold/4
	})
	worker.Stop()
	stdout, _, status := workWith(t, "", "cat")
	Equal(t, "another worker has done the job", strings.HasPrefix(stdout, "a") && status == 0, true)
	Equal(t, "the stopped worker is still named", statusOfQ(t).Holders[0].PID, worker.PID())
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
