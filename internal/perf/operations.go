package perf

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"time"
)

// checkLimit is the time limit of one check. It is generous, since an emulated device is slow.
const checkLimit = 30 * time.Second

var errNoOperationsTest = errors.New("the other end is an older weft, which does not have the operations test")

// A check tries one kind of operation. Its two halves run at the same time.
type check struct {
	name           string
	client, server half
}

// checks is the operations test. A client sends only a name, so this table bounds the server's memory. If the
// traffic of a check changes, so must its name, because the two ends may be different releases.
var checks = []check{
	messageCheck(0),
	messageCheck(8),
	messageCheck(4<<10 + 1), // more than any MTU
	messageCheck(16 << 10),
	messageCheck(64 << 10),
	messageCheck(256 << 10),
	messageCheck(1 << 20),
	messageCheck(17 << 20), // RDMA registers a message 8 MiB at a time
	regionMessageCheck(64 << 10),
	regionMessageCheck(4 << 20),
	bothWays("messages lent from a Pool and borrowed", lend, borrow),
	bothWays("messages in several buffers", sendGathered, receiveScattered),
	bothWays("messages with Sync and Data", sendSync, receiveSync),
	bothWays("a batch of messages", sendBatch, receiveBatch),
	bothWays("many posted messages, in order", sendMany, receiveMany),
	bothWays("a large message before its receive", sendEarly, receiveLate),
	bothWays("a large send cancelled while it waits", cancelClaimedSend, claimCancelledSend),
	bothWays("a large send cancelled under way", cancelMatchedSend, receiveCancelledSend),
	bothWays("a cancelled receive", sendAfterCancel, cancelReceive),
	transfers{local: heap, remote: allocated}.check(),
	transfers{local: heap, remote: registered}.check(),
	transfers{local: allocated, remote: allocated}.check(),
	transfers{local: registered, remote: registered}.check(),
	transfers{local: heap, remote: allocated, posted: true}.check(),
	transfers{local: heap, remote: registered, posted: true}.check(),
	transfers{local: registered, remote: allocated, posted: true}.check(),
	transfers{local: allocated, remote: registered, posted: true}.check(),
	bothWays("posted Puts in order, and before a message", putInOrder, ownOrderedPuts),
	// Only the client receives notices, since all clients share the server's endpoint.
	{"Put with a notice", receiveNotices, putWithNotices},
	bothWays("every atomic operation", tryAtomics, hold(allocated)),
	bothWays("FetchAdd, CompareAndSwap and posted atomics", addAndSwap, hold(registered)),
	bothWays("a read-only region refuses writes", writeReadOnly, ownReadOnly),
	bothWays("a closed region refuses everything", useClosed, ownClosed),
	{"a stream's bytes and its end", dialStream, acceptStream},
	{"a clean close of a second connection", closeSecond, watchSecond},
}

// bothWays returns a check that runs twice, and in which the two ends swap roles for the second time.
func bothWays(name string, first, second half) check {
	inTurn := func(a, b half) half {
		return func(e *end) {
			a(e)
			e.seed += maxPatterns
			b(e)
		}
	}
	return check{name, inTurn(first, second), inTurn(second, first)}
}

// A CheckResult is the outcome of one check of the operations test.
type CheckResult struct {
	Name  string `json:"name"`
	Nanos int64  `json:"elapsed_ns"`
	Error string `json:"error,omitempty"` // empty if it passed
}

// runChecks adds the outcome of each check to r. The error names those that failed.
func (c *Client) runChecks(ctx context.Context, r *Report, checks []check, limit time.Duration, starting func(Trial)) error {
	if !c.serverHasOperations {
		return errNoOperationsTest
	}
	var failed []string
	for i, check := range checks {
		starting(Trial{Test: Operations, Operation: check.name})
		start := time.Now()
		err := c.runCheck(ctx, check, limit)
		r.Checks = append(r.Checks, CheckResult{Name: check.name, Nanos: int64(time.Since(start))})
		if err == nil {
			continue
		}
		r.Checks[len(r.Checks)-1].Error = printable(err.Error())
		failed = append(failed, check.name)
		err = c.startAfresh(ctx)
		if err != nil {
			r.Notes = append(r.Notes, fmt.Sprintf("Stopped after %d of %d checks: %s.", i+1, len(checks), printable(err.Error())))
			break
		}
	}
	if len(failed) > 0 {
		return fmt.Errorf("these checks failed: %s", strings.Join(failed, "; "))
	}
	return nil
}

func (c *Client) runCheck(ctx context.Context, check check, limit time.Duration) error {
	r := request{Trial: Trial{Test: Operations, Operation: check.name}, Seed: rand.IntN(1 << 24)}
	e := &end{domain: c.domain, weftPath: *c.weft, cfg: c.cfg, addr: c.addr, seed: r.Seed}
	err := e.run(ctx, limit, func(e *end) {
		e.must("starting the check", tell(e.ctx, c.weft, r))
		check.client(e)
		e.must("waiting for the result", c.await(e.ctx))
	})
	c.stuck = errors.Is(err, errStuck)
	if err == nil || c.stuck {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	return c.explain(ctx, err)
}

// startAfresh replaces the connection after a failed check, whose leftover messages would fail the next check too.
func (c *Client) startAfresh(ctx context.Context) error {
	if c.stuck {
		return errStuck
	}
	_ = c.weft.endpoint.Close() // it may report what the check left unsent
	return c.reconnect(ctx)
}

// serveCheck runs the server's half of a check. A failure ends the session, and so the client's half.
func (s *session) serveCheck(ctx context.Context, r request) error {
	i := slices.IndexFunc(checks, func(c check) bool { return c.name == r.Operation })
	if i < 0 {
		return fmt.Errorf("there is no check %q", r.Operation)
	}
	e := &end{domain: s.domain, weftPath: *s.weft, cfg: s.cfg, addr: s.weft.peer.Info().Addr, seed: r.Seed}
	err := e.run(ctx, checkLimit, checks[i].server)
	if err != nil {
		return errors.New(err.Error()) // an io.EOF from a stream must not pass for the client's goodbye
	}
	return tell(ctx, s.weft, answer{})
}
