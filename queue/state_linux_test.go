package queue_test

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"iter"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/weft/weft"
	. "github.com/weft/weft/internal/testenv"
	"github.com/weft/weft/queue"
)

func statePath(t *testing.T) string { return filepath.Join(t.TempDir(), "state") }

func withState(t *testing.T, path string) *world {
	return newWorld(t, localWay, &queue.HostConfig{StateFile: path})
}

func TestAnOrderlyRestartLosesNothing(t *testing.T) {
	for _, way := range append([]way{localWay}, remoteWays...) {
		for _, domainFirst := range []bool{false, true} {
			t.Run(fmt.Sprint(way.name, ", the domain closes first ", domainFirst), func(t *testing.T) {
				path, domain := statePath(t), openDomain(t)
				w := &world{T: t, ctx: Context(t), host: Must(queue.NewHost(domain, &queue.HostConfig{StateFile: path}))}
				if way.address != "" {
					w.addr = Must(w.host.Listen(way.address)).Addr().String()
				}
				w.admin = w.client()
				q := w.create("q", &queue.Config{MaxDeliveries: 1, Tokens: queue.Tokens{Get: "g", Manage: "m"}})
				w.put(q, "done", "held")
				NoError(w, q.Put(w.ctx, queue.Entry{Header: []byte("h"), Data: Pattern(1, 3<<20)}))
				w.consume(q, "done")
				held := w.get(q, "held", 1)
				NoError(w, q.CloseWrite(w.ctx))
				before := w.status(q)
				if domainFirst {
					NoError(w, domain.Close())
				}
				NoError(w, w.host.Close())
				ErrorIs(w, held.Ack(w.ctx), queue.ErrHostLost)
				Equal(w, "the file's mode", Must(os.Stat(path)).Mode(), 0o600)

				w = withState(t, path)
				ErrorIs(w, failure(w.attach("q").Get(w.ctx)), weft.ErrDenied)
				q = w.attach("q", "g")
				Equal(w, "the generation and counts", fmt.Sprint(w.status(q).Generation, w.status(q).Counts), fmt.Sprint(before.Generation, before.Counts))
				NoError(w, w.get(q, "held", 2).Ack(w.ctx)) // though that was its last delivery
				item := w.getPattern(q, 1, 3<<20)
				Equal(w, "the header", string(item.Header), "h")
				NoError(w, item.Ack(w.ctx))
				ErrorIs(w, failure(q.Get(w.ctx)), io.EOF)
			})
		}
	}
}

func TestAFileThatCannotBeUsedIsRefusedAndLeftAlone(t *testing.T) {
	path := statePath(t)
	w := withState(t, path)
	w.put(w.create("q", nil), "a")
	NoError(t, w.host.Save())
	refused := func(path, says string) {
		t.Helper()
		ErrorSays(t, failure(queue.NewHost(openDomain(t), &queue.HostConfig{StateFile: path})), path, says)
	}
	link := filepath.Join(t.TempDir(), "link")
	NoError(t, os.Symlink(path, link))
	refused(link, "in use by another host")
	NoError(t, w.host.Close())
	ErrorIs(t, w.host.Save(), net.ErrClosed)

	whole := Must(os.ReadFile(path))
	NoError(t, os.WriteFile(path, whole[:len(whole)-1], 0o600))
	refused(path, "damaged")
	Equal(t, "the file is as it was", bytes.Equal(Must(os.ReadFile(path)), whole[:len(whole)-1]), true)
	refused(filepath.Join(filepath.Dir(path), strings.Repeat("x", 245)), "could not be saved") // the name of a new file would be too long
	refused(filepath.Dir(path), "is a directory")
	NoError(t, syscall.Mkfifo(path+".pipe", 0o600))
	refused(path+".pipe", "not a regular file")

	NoError(t, os.WriteFile(path, whole, 0o600))
	w = withState(t, link)
	w.consume(w.attach("q"), "a")
	NoError(t, w.host.Close())
	Equal(t, "where the link leads after a save", Must(os.Readlink(link)), path)
}

func TestAFailedSaveIsAnErrorAndTheHostGoesOnUntilItCloses(t *testing.T) {
	path := statePath(t)
	w := withState(t, path)
	q := w.create("q", nil)
	NoError(t, os.MkdirAll(filepath.Join(path, "in the way"), 0o700))
	ErrorSays(t, w.host.Save(), "saving the state to "+path)
	w.put(q, "a")
	ErrorSays(t, w.host.Close(), "saving the state to "+path)
	Equal(t, "the files, with the lock", len(Must(os.ReadDir(filepath.Dir(path)))), 2)
}

func TestAHostWithoutAFileLogsWhatItDrops(t *testing.T) {
	var log strings.Builder
	w := newWorld(t, localWay, &queue.HostConfig{Logger: slog.New(slog.NewTextHandler(&log, nil))})
	q := w.create("q", nil)
	w.put(q, "a", "b", "c")
	w.get(q, "a", 1)
	ErrorIs(t, w.host.Save(), queue.ErrInvalid)
	NoError(t, w.host.Close())
	ErrorSays(t, errors.New(log.String()), "WARN", "dropped", "queues=1 items=3")
}

const itemsPerSave, savedItemSize = 4, 512 << 10

// saveOften replaces the oldest item by a new one and saves, for ever. The items of a whole file are those of successive seeds.
func saveOften(args []string) {
	host := Must(queue.NewHost(Must(weft.Open(nil)), &queue.HostConfig{StateFile: args[0]}))
	q := Must(host.NewClient().Ensure(background, "q", nil))
	for {
		s := Must(q.Status(background))
		if s.Depth == itemsPerSave {
			Must(0, host.Save())
			Say("saved")
			Must(0, Must(q.Get(background)).Ack(background))
		}
		Must(0, q.PutBytes(background, Pattern(s.Puts, savedItemSize)))
	}
}

func TestAKillDuringASaveLeavesAFileThatOpens(t *testing.T) {
	path := statePath(t)
	unfinished := func() []string { return Must(filepath.Glob(filepath.Join(filepath.Dir(path), ".state.saving-*"))) }
	for during := 0; during < Rounds(8); {
		saver := Start(t, "saver", path)
		saver.Expect("saved")
		Eventually(t, "the next save has begun", func() bool { return len(unfinished()) > 0 })
		saver.Kill()
		during += len(unfinished())

		w := withState(t, path)
		q := w.attach("q")
		s := w.status(q)
		Equal(t, "the items", s.Depth, itemsPerSave)
		for seed := s.Acks; seed < s.Puts; seed++ {
			item := Must(q.Get(w.ctx))
			Equal(t, "the item is what was put", bytes.Equal(item.Data, Pattern(seed, savedItemSize)), true)
		}
		NoError(t, w.host.Close())
		Equal(t, "what a save leaves of earlier ones", len(unfinished()), 0)
	}
}

// peakMemory returns the most that this process has had resident, in bytes.
func peakMemory() int {
	_, rest, _ := strings.Cut(string(Must(os.ReadFile("/proc/self/status"))), "VmHWM:")
	return Must(strconv.Atoi(strings.Fields(rest)[0])) << 10
}

// A large state has half of its bytes in short items. The other half are in a pool, and a route has given each of those items to two queues.
const largeState = 1 << 30

var largeItemSizes = map[string]int{"short": 4096, "source": 1 << 20, "left": 1 << 20, "right": 1 << 20}

func openLargeState(path string) (*queue.Host, map[string]*queue.Queue) {
	host := Must(queue.NewHost(Must(weft.Open(nil)), &queue.HostConfig{StateFile: path}))
	c, queues := host.NewClient(), map[string]*queue.Queue{}
	for name, size := range largeItemSizes {
		queues[name] = Must(c.Ensure(background, name, &queue.Config{MaxItems: largeState / 2 / size, MaxBytes: largeState / 2}))
	}
	return host, queues
}

// eachLargeItem yields the payloads of the named queue.
func eachLargeItem(name string) iter.Seq[[]byte] {
	return func(yield func([]byte) bool) {
		data := Pattern(1, largeItemSizes[name])
		for i := 0; i < largeState/2/len(data) && yield(data); i++ {
			binary.LittleEndian.PutUint32(data, uint32(i))
		}
	}
}

func saveLargeState(args []string) {
	host, queues := openLargeState(args[0])
	Must(0, queues["source"].Bind(background, queues["left"], queues["right"]))
	for _, name := range []string{"short", "source"} {
		for data := range eachLargeItem(name) {
			Must(0, queues[name].PutBytes(background, data))
		}
	}
	Say(strconv.Itoa(peakMemory()))
	Must(0, host.Close())
	Say(strconv.Itoa(peakMemory()))
}

func loadLargeState(args []string) {
	_, queues := openLargeState(args[0])
	Say(strconv.Itoa(peakMemory()))
	for _, name := range []string{"short", "left", "right"} {
		for data := range eachLargeItem(name) {
			if !bytes.Equal(Must(queues[name].TryGet(background)).Data, data) {
				panic("an item of " + name + " is wrong")
			}
		}
	}
}

func TestALargeStateNeedsNoMemoryBeyondTheQueues(t *testing.T) {
	if Repeated() {
		t.Skip("the ordinary run measures memory")
	}
	Long(t)
	const slack = 16 << 20
	path := statePath(t)
	peak := func(p *Process) int { return Must(strconv.Atoi(p.Line())) }
	filler := Start(t, "large saver", path)
	filled, saved := peak(filler), peak(filler)
	filler.Wait()
	checker := Start(t, "large loader", path)
	loaded := peak(checker)
	checker.Wait()
	file := int(Must(os.Stat(path)).Size())
	t.Logf("in MiB: %d once filled, %d once saved, %d once loaded, and a file of %d", filled>>20, saved>>20, loaded>>20, file>>20)
	Equal(t, "the queues take about their bytes", filled >= largeState && filled-largeState < 4*slack, true)
	Equal(t, "neither saving nor loading takes more", max(saved, loaded, file) < filled+slack, true)
}
