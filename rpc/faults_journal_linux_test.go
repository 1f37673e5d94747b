package rpc_test

import (
	"bytes"
	"context"
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"os"
	"runtime"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/weft/weft"
	. "github.com/weft/weft/internal/testenv"
	"github.com/weft/weft/rpc"
)

// A journal is a shared file that counts the runs of each call, so that a kill loses none.
const journalCalls = 1 << 23

func newJournal(t *testing.T) *os.File {
	f := os.NewFile(uintptr(Must(unix.MemfdCreate("journal", unix.MFD_CLOEXEC))), "journal")
	t.Cleanup(func() { NoError(t, f.Close()) })
	NoError(t, f.Truncate(4*journalCalls))
	return f
}

func mapJournal(f *os.File) []uint32 {
	return Must(weft.View[uint32](Must(unix.Mmap(int(f.Fd()), 0, 4*journalCalls, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED))))
}

var journalBytes = sync.OnceValue(func() []byte { return Pattern(1, 1<<20) })

// journalBody returns the body of a call's request, in direction 0, or of its reply. Most are short, and there are some of every layout.
func journalBody(number uint32, direction uint64) []byte {
	random := rand.New(rand.NewPCG(uint64(number), direction))
	size := random.IntN(1 << 19 >> max(random.IntN(16), random.IntN(16)))
	if random.IntN(100) == 0 {
		size = 1<<18 + random.IntN(1<<18)
	}
	return journalBytes()[random.IntN(1<<19):][:size]
}

func init() { roles["journalling server"] = serveWithJournal }

// serveWithJournal listens at the address that it hears first, and shuts down when it hears more.
func serveWithJournal(args []string) {
	runs, own := mapJournal(os.NewFile(3, "journal")), byte(Must(strconv.Atoi(args[0])))
	server := Must(rpc.NewServer(Must(weft.Open(domainConfig)), nil))
	server.Handle("record", func(ctx context.Context, r *rpc.Request) error {
		number := binary.LittleEndian.Uint32(r.Header)
		atomic.AddUint32(&runs[number], 1)
		if number%8 != 0 { // the others leave it unread
			if body, err := r.Body(ctx); err != nil {
				return err
			} else if !bytes.Equal(body, journalBody(number, 0)) {
				return fmt.Errorf("%w: the request is not what was sent", rpc.DataLoss)
			}
		}
		if number%64 == 1 {
			runtime.Gosched() // so that replies change their order
		}
		return r.Reply(ctx, rpc.Message{Header: append(slices.Clone(r.Header), own), Body: journalBody(number, 1)})
	})
	journalBytes()
	Say(Must(server.Listen(Hear())).Addr().String())
	Hear()
	Must(0, server.Shutdown(context.Background()))
}
