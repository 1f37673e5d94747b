package rpc_test

import (
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net/netip"
	"os"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/weft/weft"
	. "github.com/weft/weft/internal/testenv"
	"github.com/weft/weft/rpc"
)

func TestNoCallHangsOrRunsTwiceWhileTheServerIsKilledAndRestarted(t *testing.T) {
	onEveryWayAtOnce(t, func(t *testing.T, way way) {
		r := newRestarts(t, way)
		r.run((*Process).Kill)
		Equal(t, "some calls were lost with their server", r.judge()[callLost] > 0, true)
	})
}

func TestNoCallIsLostWhileTheServerIsShutDownAndRestarted(t *testing.T) {
	onEveryWayAtOnce(t, func(t *testing.T, way way) {
		r := newRestarts(t, way)
		r.run(func(server *Process) {
			server.Tell("shut down")
			server.Wait()
		})
		if lost := r.judge()[callLost]; lost > 0 {
			t.Fatalf("%d calls have failed without saying whether they ran, such as: %v", lost, *r.lastLoss.Load())
		}
	})
}

// A callOutcome is what a caller was told.
type callOutcome uint8

const (
	callAnswered callOutcome = iota
	callNotDelivered
	callExpired
	callLost
)

// restarts is one client whose server is replaced again and again.
type restarts struct {
	*testing.T
	addr    string
	client  *rpc.Client
	backoff time.Duration
	journal *os.File

	calls    atomic.Uint32
	outcomes []callOutcome  // by the number of the call
	answers  []atomic.Int64 // by the number of the server
	lastLoss atomic.Pointer[error]
}

func newRestarts(t *testing.T, way way) *restarts {
	servers, backoff := Rounds(100)+1, time.Millisecond
	if InGuest() { // each server takes about a second to start, and longer beside callers that keep failing
		servers, backoff = 4, 100*time.Millisecond
	}
	return &restarts{
		T: t, addr: reservePort(t, way.address), backoff: backoff, journal: newJournal(t),
		outcomes: make([]callOutcome, journalCalls), answers: make([]atomic.Int64, servers),
	}
}

// reservePort chooses the port of an address that has one. A socket that is bound and does not listen keeps other programs from
// getting that port between two servers.
func reservePort(t *testing.T, address string) string {
	scheme, rest, _ := strings.Cut(address, "://")
	at, err := netip.ParseAddrPort(rest)
	if err != nil || !at.Addr().Is4() {
		return address
	}
	fd := Must(unix.Socket(unix.AF_INET, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0))
	t.Cleanup(func() { NoError(t, unix.Close(fd)) })
	NoError(t, unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_REUSEADDR, 1))
	NoError(t, unix.Bind(fd, &unix.SockaddrInet4{Addr: at.Addr().As4()}))
	return fmt.Sprintf("%s://%s:%d", scheme, at.Addr(), Must(unix.Getsockname(fd)).(*unix.SockaddrInet4).Port)
}

func (r *restarts) startServer(number int) *Process {
	cmd := Command(r, "journalling server", strconv.Itoa(number))
	cmd.ExtraFiles = []*os.File{r.journal}
	return Run(r, cmd)
}

func (r *restarts) run(end func(*Process)) {
	random, next := rand.New(rand.NewPCG(1, 1)), r.startServer(0)
	for number := range r.answers {
		server, last := next, number == len(r.answers)-1
		server.Tell(r.addr)
		if r.addr = server.Line(); number == 0 {
			r.client = newClient(r, r.addr, &rpc.ClientConfig{MaxBackoff: r.backoff})
			defer r.startCallers()()
		}
		if !last {
			next = r.startServer(number + 1) // which is ready by the time it is needed
		}
		want := random.Int64N(200) + 1
		if !last && number%4 == 3 {
			want = 0 // so that some servers end while the client connects
		}
		Eventually(r, "the new server answers", func() bool { return r.answers[number].Load() >= want || r.Failed() })
		if !last {
			end(server)
		}
	}
}

func (r *restarts) startCallers() (stop func()) {
	var callers sync.WaitGroup
	var over atomic.Bool
	for i := range uint64(64) {
		callers.Go(func() {
			for random := rand.New(rand.NewPCG(2, i)); !over.Load() && !r.Failed(); {
				r.call(random)
			}
		})
	}
	return func() {
		over.Store(true)
		callers.Wait()
	}
}

func (r *restarts) call(random *rand.Rand) {
	number, timeout := r.calls.Add(1)-1, Patience
	if number >= journalCalls {
		r.Error("the journal is full")
		return
	}
	if random.IntN(4) == 0 {
		timeout = time.Duration(random.Int64N(1 << (10 + random.IntN(15))))
	}
	deadline := time.Now().Add(timeout)
	ctx, cancel := context.WithDeadline(context.Background(), deadline)
	defer cancel()
	err := r.exchange(ctx, number, random)
	switch expired := !time.Now().Before(deadline); {
	case expired && timeout == Patience:
		r.Errorf("call %d has hung: %v", number, err)
	case err == nil:
		r.outcomes[number] = callAnswered
	case errors.Is(err, weft.ErrProtocol) || !errors.Is(err, rpc.Unavailable) && (!expired || !errors.Is(err, rpc.DeadlineExceeded)):
		r.Errorf("call %d has failed without a cause: %v", number, err)
	case errors.Is(err, rpc.ErrNotDelivered):
		r.outcomes[number] = callNotDelivered
	case errors.Is(err, rpc.DeadlineExceeded):
		r.outcomes[number] = callExpired
	default:
		r.outcomes[number] = callLost
		r.lastLoss.Store(new(fmt.Errorf("call %d, with a timeout of %v: %w", number, timeout, err)))
	}
}

func (r *restarts) exchange(ctx context.Context, number uint32, random *rand.Rand) (err error) {
	request, reply := rpc.Message{Header: binary.LittleEndian.AppendUint32(nil, number), Body: journalBody(number, 0)}, rpc.Message{}
	if random.IntN(8) == 0 {
		if err = r.callByStream(ctx, request, &reply); err != nil {
			return fmt.Errorf("as a stream: %w", err)
		}
	} else {
		err = r.client.Call(ctx, "record", request, &reply)
	}
	if err != nil {
		return err
	}
	if len(reply.Header) != 5 || !sameMessage(rpc.Message{Header: reply.Header[:4], Body: reply.Body},
		rpc.Message{Header: request.Header, Body: journalBody(number, 1)}) {
		return fmt.Errorf("the reply is not its own: it has the header %x and %d bytes", reply.Header, len(reply.Body))
	}
	r.answers[reply.Header[4]].Add(1)
	return nil
}

func (r *restarts) callByStream(ctx context.Context, request rpc.Message, reply *rpc.Message) error {
	s, err := r.client.Open(ctx, "record", request)
	if err != nil {
		return err
	}
	defer func() { _ = s.Close() }()
	if err = s.Recv(reply); err != nil {
		return err
	}
	if err = s.Recv(new(rpc.Message)); !errors.Is(err, io.EOF) {
		return cmp.Or(err, errors.New("the stream has a second reply"))
	}
	return nil
}

// judge compares what the callers were told with what has run, and counts the outcomes.
func (r *restarts) judge() (counts [callLost + 1]int) {
	if r.Failed() {
		r.FailNow()
	}
	runs := mapJournal(r.journal)
	defer func() { NoError(r, unix.Munmap(weft.Bytes(runs))) }()
	for number, outcome := range r.outcomes[:r.calls.Load()] {
		n := atomic.LoadUint32(&runs[number])
		if n > 1 || outcome == callAnswered && n == 0 || outcome == callNotDelivered && n == 1 {
			r.Fatalf("call %d has the outcome %d, and has run %d times", number, outcome, n)
		}
		counts[outcome]++
	}
	r.Logf("%d restarts: %d calls answered, %d not delivered, %d expired, %d lost",
		len(r.answers)-1, counts[callAnswered], counts[callNotDelivered], counts[callExpired], counts[callLost])
	return counts
}
