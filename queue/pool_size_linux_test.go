package queue_test

import (
	"fmt"
	"os"
	"strconv"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/weft/weft"
	"github.com/weft/weft/internal/sys"
	. "github.com/weft/weft/internal/testenv"
	"github.com/weft/weft/queue"
)

// mostMaxBytes is the limit of Config.MaxBytes.
const mostMaxBytes = min(1<<40, 1<<(strconv.IntSize-5)-1)

func TestTheLargestQueueTakesItsLargestItem(t *testing.T) {
	w := newWorld(t, localWay, nil)
	q := w.create("q", &queue.Config{MaxBytes: mostMaxBytes})
	NoError(t, Must(q.NewBuffer(w.ctx, q.MaxItemSize())).Release())
	NoError(t, q.PutBytes(w.ctx, Pattern(1, long)))
	NoError(t, w.getPattern(q, 1, long).Ack(w.ctx))
	w.awaitClean(q)
}

func TestAPoolOfTheDefaultSizeTakesADescriptorOnlyOnceInUse(t *testing.T) {
	w := newWorld(t, localWay, nil)
	before := descriptors()
	for i := range 20 {
		w.put(w.create(fmt.Sprint(i), nil), "short")
	}
	Equal(t, "there are new descriptors", descriptors() > before, false)
}

func init() { roles["host with few addresses"] = hostWithFewAddresses }

func hostWithFewAddresses(args []string) {
	host := Must(queue.NewHost(Must(weft.Open(nil)), &queue.HostConfig{MaxMemory: Must(strconv.Atoi(args[1]))}))
	addr := Must(host.Listen("tcp://127.0.0.1:0")).Addr().String()
	pages := Must(strconv.Atoi(strings.Fields(string(Must(os.ReadFile("/proc/self/statm"))))[0]))
	limit := uint64(pages)*uint64(os.Getpagesize()) + Must(strconv.ParseUint(args[0], 10, 64))
	Must(0, unix.Setrlimit(unix.RLIMIT_AS, &unix.Rlimit{Cur: limit, Max: limit}))
	Say(addr)
	Hear()
}

func TestAHostWithFewAddressesShrinksADefaultPoolAndRefusesAnother(t *testing.T) {
	if sys.Race || strconv.IntSize < 64 {
		t.Skip("it needs pools of many gigabytes, and no race detector, which takes addresses at any time")
	}
	gigabyte := 1 << 30
	ctx := Context(t)
	c := dial(t, Start(t, "host with few addresses", fmt.Sprint(3*gigabyte), fmt.Sprint(20*gigabyte)).Line(), nil)
	for _, cfg := range []*queue.Config{{PoolBytes: 8 * gigabyte}, {MaxBytes: 8 * gigabyte, MaxItemSize: 4 * gigabyte}} {
		ErrorSays(t, failure(c.Create(ctx, "q", cfg)), "cannot make a pool", "PoolBytes")
	}
	q := Must(c.Create(ctx, "q", &queue.Config{MaxBytes: 8 * gigabyte}))
	NoError(t, q.PutBytes(ctx, Pattern(1, long)))
	s := Must(q.Status(ctx))
	Equal(t, "the pool has shrunk", s.PoolBytes < 3*gigabyte, true)
	Equal(t, "the largest item", q.MaxItemSize(), s.PoolBytes)
}
