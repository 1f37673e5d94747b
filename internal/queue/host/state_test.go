package host

import (
	"bytes"
	"cmp"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/weft/weft"
	"github.com/weft/weft/internal/queue/codec"
	"github.com/weft/weft/internal/testenv"
)

// savingHost returns a host that can write and read states, and a function that ends it. It uses no file.
func savingHost(d *weft.Domain, cfg Config) (h *Host, end func()) {
	h = testenv.Must(New(d, cfg))
	h.state = new(stateFile)
	return h, func() {
		h.mu.Lock()
		h.state = nil
		h.mu.Unlock()
		_ = h.Close()
	}
}

var someTime = time.Unix(1_700_000_000, 0)

func (h *Host) saved() []byte {
	h.mu.Lock()
	defer h.mu.Unlock()
	var file bytes.Buffer
	testenv.Must(0, h.writeState(&file, someTime))
	return file.Bytes()
}

// withLoaded calls use with a host that has read the file at the given time, unless that fails.
func withLoaded(d *weft.Domain, cfg Config, file []byte, now time.Time, use func(*Host)) error {
	h, end := savingHost(d, cfg)
	defer end()
	h.mu.Lock()
	_, err := h.readState(bytes.NewReader(file), now)
	h.mu.Unlock()
	if err == nil {
		use(h)
	}
	return err
}

// describe spells out all that a restart must keep. It needs a host without clients.
func (h *Host) describe() string {
	h.mu.Lock()
	defer h.mu.Unlock()
	var text strings.Builder
	pools, blocks := map[*pool]int{}, map[*block]int{}
	for q := range h.allQueues {
		s := q.settings
		s.DeadLetterID, s.SharePoolID, s.Tokens = 0, min(s.SharePoolID, 1), codec.Tokens{}
		fmt.Fprintf(&text, "%s %v %x closed %v, %d items of %d bytes, pool %d of %d, %v\n", q.name, []int{
			s.MaxItems, s.MaxBytes, s.MaxItemSize, s.MaxDeliveries, s.PoolBytes, int(s.WhenFull), int(s.MaxAge.Hours()), int(s.MaxHold.Hours()), int(s.SharePoolID),
		}, q.Tokens[2][:2], q.writeClosed, q.items, q.bytes, numberOf(pools, q.pool), q.pool.size, q.counts)
		for i, to := range q.onward() {
			fmt.Fprintf(&text, "  leads to %s, by a route %v\n", to.name, i < len(q.routes))
		}
		describeItem := func(where string, it *item) {
			data := it.Inline()
			if it.block != nil {
				data = it.pooledBytes()
				where += fmt.Sprint(" in block ", numberOf(blocks, it.block), " of pool ", numberOf(pools, it.block.pool))
			}
			fmt.Fprintf(&text, "  %d, delivered %d, %s: %q %q\n", it.sequence, it.deliveries, where, it.Header(), data)
		}
		for _, it := range slices.SortedFunc(q.backlog.all, func(a, b *item) int { return cmp.Compare(a.sequence, b.sequence) }) {
			describeItem("waits", it)
		}
		for _, moves := range []*list[*request]{&q.parkedOnRoutes, &q.parkedDeadLetters} {
			for r := range moves.all {
				describeItem(fmt.Sprint("moves to ", r.queue.name, ", arrived elsewhere ", r.moving.move.arrived), r.moving)
			}
		}
	}
	return text.String()
}

func numberOf[K comparable](numbers map[K]int, key K) int {
	if _, seen := numbers[key]; !seen {
		numbers[key] = len(numbers)
	}
	return numbers[key]
}

// fill makes a host with everything that a file can have.
func fill(h *Host) {
	c := connect(h)
	defer c.Close()
	putPooled := func(from, to uint64, data string) {
		b := c.take(from, len(data))
		block := c.holds.find(b).block
		copy(block.pool.bytes[block.offset:], data)
		testenv.Must(c.ask(pooledPut(to, 0, b, len(data))))
	}
	small := codec.Settings{MaxItems: 1, MaxBytes: 256, PoolBytes: 4096}
	dead, full, open, gone := c.create("dead", small), c.create("full", small), c.create("open", small), c.create("gone", small)
	c.put(dead, "first dead letter")
	c.put(full, "fills it")
	source := c.create("source", codec.Settings{MaxBytes: 256, SharePoolID: full, WhenFull: codec.Fail})
	c.command(codec.OpBind, source, full, open)
	putPooled(source, source, "routed")
	putPooled(gone, source, "from a pool that has no queue")
	c.command(codec.OpDestroy, gone)

	jobs := c.create("jobs", codec.Settings{
		MaxBytes: 256, MaxItemSize: 128, MaxDeliveries: 2, DeadLetterID: dead, MaxAge: 100 * time.Hour, MaxHold: time.Hour,
		PoolBytes: 4096, Tokens: codec.Tokens{2: codec.DigestOf("m")},
	})
	testenv.Must(0, c.release(codec.Returned, c.hold(jobs)))
	twice, _ := c.tryGet(jobs)
	testenv.Must(0, c.release(codec.Returned, twice))
	c.hold(jobs)
	withHeader := requestOf(codec.OpPut, jobs, 0)
	withHeader.Uint32(codec.Sizes(1, 2))
	testenv.Must(c.ask(append(withHeader, "hab"...)))
	c.command(codec.OpCloseWrite, jobs)
}

const filledHost = `dead [1 256 256 0 4096 0 0 0 0] 0000 closed false, 1 items of 17 bytes, pool 0 of 4096, {1 0 0 0 0 0 0 0 0 0 0 0}
  0, delivered 0, waits: "" "first dead letter"
full [1 256 256 0 4096 0 0 0 0] 0000 closed false, 1 items of 8 bytes, pool 1 of 4096, {1 0 0 0 0 0 0 0 0 0 0 0}
  0, delivered 0, waits: "" "fills it"
jobs [1024 256 128 2 4096 0 100 1 0] 62c6 closed true, 3 items of 4 bytes, pool 2 of 4096, {3 3 1 0 0 0 0 0 0 0 0 0}
  leads to dead, by a route false
  1, delivered 1, waits: "" "x"
  2, delivered 0, waits: "h" "ab"
  0, delivered 2, moves to dead, arrived elsewhere false: "" "x"
open [1 256 256 0 4096 0 0 0 0] 0000 closed false, 1 items of 6 bytes, pool 3 of 4096, {1 0 0 0 0 0 0 0 0 0 0 0}
  0, delivered 0, waits in block 0 of pool 1: "" "routed"
source [1024 256 256 0 0 1 0 0 1] 0000 closed false, 2 items of 35 bytes, pool 1 of 4096, {2 0 0 0 0 0 0 0 0 0 0 0}
  leads to full, by a route true
  leads to open, by a route true
  1, delivered 0, waits in block 1 of pool 4: "" "from a pool that has no queue"
  0, delivered 0, moves to full, arrived elsewhere true in block 0 of pool 1: "" "routed"
`

func TestAStateHasEverything(t *testing.T) {
	d := openDomain(t)
	h, end := savingHost(d, Config{})
	defer end()
	fill(h)
	testenv.Equal(t, "the host", h.describe(), filledHost)
	testenv.NoError(t, withLoaded(d, Config{}, h.saved(), someTime, func(loaded *Host) {
		testenv.Equal(t, "the loaded host", loaded.describe(), filledHost)
		testenv.Equal(t, "a generation", loaded.queues["jobs"].generation, h.queues["jobs"].generation)
		testenv.Equal(t, "the memory reserved", loaded.reserved, h.reserved)
	}))
}

// version1 is a file that every later build must go on reading. Never write it again.
func version1() []byte { return testenv.Must(os.ReadFile("testdata/version1.state")) }

func TestAFileOfVersion1Opens(t *testing.T) {
	testenv.NoError(t, withLoaded(openDomain(t), Config{}, version1(), someTime, func(h *Host) {
		testenv.Equal(t, "the host", h.describe(), filledHost)
	}))
}

func TestItemsAgeWhileTheHostIsDown(t *testing.T) {
	d := openDomain(t)
	for hours, expired := range map[time.Duration]uint64{-1000: 0, 99: 0, 101: 2} {
		testenv.NoError(t, withLoaded(d, Config{}, version1(), someTime.Add(hours*time.Hour), func(h *Host) {
			c := connect(h)
			testenv.Equal(t, fmt.Sprint("expired after ", int(hours), " hours"), c.status(testenv.Must(c.attach("jobs"))).Expired, expired)
		}))
	}
}

func TestEveryDamageIsRefused(t *testing.T) {
	d, whole := openDomain(t), version1()
	refuse := func(file []byte, says ...string) {
		t.Helper()
		testenv.ErrorSays(t, withLoaded(d, Config{}, file, someTime, func(*Host) {}), says...)
	}
	for i := len(stateMagic) + 4; i < len(whole); i++ {
		changed := slices.Clone(whole)
		changed[i] ^= 1 << (i % 8)
		refuse(changed, "damaged")
		refuse(whole[:i], "cut short")
	}
	refuse(append(slices.Clone(whole), '\n'), "more follows")
	refuse(nil, "empty")
	refuse([]byte("{}\n"), "not a state file")
	refuse(slices.Concat([]byte(stateMagic), []byte{2}, whole[len(stateMagic)+1:]), "version 2")
}

func TestAStateBeyondTheHostsLimitsIsRefused(t *testing.T) {
	d := openDomain(t)
	testenv.ErrorSays(t, withLoaded(d, Config{MaxQueues: 4}, version1(), someTime, nil), "4 queues, which is its limit")
	testenv.ErrorSays(t, withLoaded(d, Config{MaxMemory: 100_000}, version1(), someTime, nil), "the host has")
}

func TestAnyHistoryIsSavedAndLoaded(t *testing.T) {
	d := openDomain(t)
	rapid.Check(t, func(t *rapid.T) {
		h, end := savingHost(d, Config{})
		defer end()
		c := newScriptedClient(t, h)
		for range 60 {
			c.step("pppttgggrrbbkvxe"[:12+c.draw("with rare steps", 4)])
		}
		err := withLoaded(d, Config{}, h.saved(), someTime, func(loaded *Host) { expectAllAccountedFor(t, loaded) })
		c.Close()
		if err := cmp.Or(err, withLoaded(d, Config{}, h.saved(), someTime, func(loaded *Host) {
			if got, want := loaded.describe(), h.describe(); got != want {
				t.Fatalf("loaded\n%s\nsaved\n%s", got, want)
			}
		})); err != nil {
			t.Fatal(err)
		}
	})
}

func expectAllAccountedFor(t *rapid.T, h *Host) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, q := range h.queues {
		n := q.counts
		if sum := uint64(q.items) + n.Acks + n.Routed + n.DeadLettered + n.Overwritten + n.Expired + n.Exhausted; sum != n.Puts {
			t.Fatalf("%q accounts for %d items of %d", q.name, sum, n.Puts)
		}
	}
}

// FuzzState reads its input as a file, and as the contents of a file whose checksums are right. A host that has loaded must work.
func FuzzState(f *testing.F) {
	f.Add(version1())
	f.Add(testenv.Must(io.ReadAll(testenv.Must(newFrameReader(bytes.NewReader(version1()))))))
	d, cfg := openDomain(f), Config{MaxMemory: 1 << 28}
	f.Fuzz(func(t *testing.T, input []byte) {
		var framed bytes.Buffer
		w := newFrameWriter(&framed)
		w.write(input)
		testenv.NoError(t, w.close())
		for _, file := range [][]byte{input, framed.Bytes()} {
			if err := withLoaded(d, cfg, file, someTime, func(h *Host) {
				testenv.NoError(t, withLoaded(d, cfg, h.saved(), someTime, func(*Host) {}))
				expectAllFreed(t, h)
			}); err != nil {
				testenv.Harmless(t, err.Error())
			}
		}
	})
}

func expectAllFreed(t *testing.T, h *Host) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, q := range h.queues {
		q.destroy(codec.ErrDestroyed)
		h.settle()
	}
	testenv.Equal(t, "the memory reserved once all queues are destroyed", h.reserved, 0)
}

func TestACancelledGetDoesNotUseUpTheDeliveryThatARestartGives(t *testing.T) {
	d := openDomain(t)
	h, end := savingHost(d, Config{})
	defer end()
	c := connect(h)
	c.hold(c.create("q", codec.Settings{MaxDeliveries: 1}))
	testenv.NoError(t, withLoaded(d, Config{}, h.saved(), someTime, func(loaded *Host) {
		c := connect(loaded)
		q := testenv.Must(c.attach("q"))
		hold, _ := c.tryGet(q)
		testenv.NoError(t, c.release(codec.Unseen, hold))
		_, deliveries := c.tryGet(q)
		testenv.Equal(t, "the deliveries", deliveries, 2)
	}))
}

func TestAHostThatStopsRetainsNoPoolForAClientThatIsNeverClosed(t *testing.T) {
	h := newHost(t, Config{StateFile: filepath.Join(t.TempDir(), "state")})
	c := connect(h)
	pool := c.holds.find(c.take(c.create("q", codec.Settings{}), 1)).block.pool
	release, released := h.retained[pool], false
	h.retained[pool] = func() {
		release()
		released = true
	}
	testenv.NoError(t, h.Close())
	testenv.Equal(t, "the pool is released", released, true)
}
