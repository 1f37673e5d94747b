package perf

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/weft/weft"
	. "github.com/weft/weft/internal/testenv"
)

func runPlan(ctx context.Context, p Plan, addr string) (Report, error) {
	return p.Run(ctx, nil, addr, func(int, int, Trial) {})
}

func connectTo(t *testing.T, addr string) *Client {
	c := Must(Connect(Context(t), nil, addr))
	t.Cleanup(func() { NoError(t, c.domain.Close()) })
	return c
}

func TestClientsOfOneServerPassEveryCheck(t *testing.T) {
	for _, addr := range []string{"shm://", "tcp://127.0.0.1:0"} {
		addr, ctx := startServer(t, addr), Context(t)
		run := func() error {
			r, err := runPlan(ctx, Plan{Tests: []Test{Operations}}, addr)
			if err != nil || len(r.Checks) != len(checks) {
				return fmt.Errorf("the report is:\n%v", r)
			}
			return nil
		}
		first, second := Go(run), Go(run)
		NoError(t, errors.Join(Await(t, first), Await(t, second)))
	}
}

func TestAFailedCheckIsNamedAndTheRestGoOn(t *testing.T) {
	good := messageCheck(8)
	faulty := []check{
		{good.name, func(e *end) { e.send(1, 8); e.receive(0, 8) }, nil}, // the server finds wrong bytes
		{good.name, func(e *end) { e.send(0, 8); e.receive(0, 8) }, nil}, // the client does, as it keeps the seed
		{"from a later release", func(*end) {}, nil},
		good,
	}
	var r Report
	err := connectTo(t, startServer(t, "shm://")).runChecks(Context(t), &r, faulty, checkLimit, func(Trial) {})
	ErrorSays(t, err, good.name, "from a later release")
	for i, says := range []string{`the other end failed: "byte 0 of message 0`, "of message 0 is", "there is no check"} {
		ErrorSays(t, errors.New(r.Checks[i].Error), says)
	}
	Equal(t, "the error of the last check", r.Checks[3].Error, "")
}

func TestAHangFailsItsCheck(t *testing.T) {
	name, addr := checks[0].name, startServer(t, "shm://")
	waits := check{name: name, client: func(e *end) { e.wait() }}
	ErrorSays(t, connectTo(t, addr).runCheck(Context(t), waits, time.Second), "not finished within 1s", "waiting for the other end")

	released := make(chan struct{})
	defer close(released)
	ignoresContext := check{name: name, client: func(*end) { <-released }}
	var r Report
	err := connectTo(t, addr).runChecks(Context(t), &r, []check{ignoresContext, checks[1]}, time.Millisecond, func(Trial) {})
	ErrorSays(t, err, name)
	ErrorSays(t, errors.New(r.String()), errStuck.Error(), "Stopped after 1 of 2 checks")
}

// startFakeServer greets each client with hello, and leaves its requests to handle.
func startFakeServer(t *testing.T, hello welcome, handle func(context.Context, *session, request) error) string {
	d := Must(weft.Open(nil))
	var sessions sync.WaitGroup
	t.Cleanup(func() {
		_ = d.Close() // a client reports what it misses
		sessions.Wait()
	})
	var e *weft.Endpoint
	serve := func(p *weft.Peer) {
		defer dismiss(e, p)
		ctx, s := d.Context(), &session{domain: d, weft: Must(newWeftPath(d, e, p))}
		err := tell(ctx, s.weft, hello)
		for err == nil {
			var r request
			r, err = hear[request](ctx, s.weft)
			if err == nil {
				err = handle(ctx, s, r)
			}
		}
	}
	e = Must(d.NewEndpoint(&weft.EndpointConfig{Name: serverName, Accept: func(p *weft.Peer) error {
		sessions.Go(func() { serve(p) })
		return nil
	}}))
	return Must(e.Listen("shm://")).Addr().String()
}

func TestOperationsAreSkippedForAnOlderServer(t *testing.T) {
	addr := startFakeServer(t, welcome{}, func(ctx context.Context, s *session, r request) error {
		err := r.check() // as in the first release, this refuses the requests that it does not know
		if err != nil {
			return err
		}
		return s.answer(ctx, r)
	})
	r := Must(runPlan(Context(t), Plan{Check: true, Sizes: []Size{8}, Duration: time.Millisecond}, addr))
	Equal(t, "the notes", strings.Join(r.Notes, "\n"), "Skipped operations: "+errNoOperationsTest.Error()+".")
	Equal(t, "the rows", len(r.Rows), 4)
	_, err := runPlan(Context(t), Plan{Tests: []Test{Operations}}, addr)
	ErrorIs(t, err, errNoOperationsTest)
}

func TestTheServersTextCannotControlATerminal(t *testing.T) {
	const text = "\x1b[2J\r\u009b\n"
	addr := startFakeServer(t, welcome{Operations: true}, func(ctx context.Context, s *session, r request) error {
		if r.Describe {
			return tell(ctx, s.weft, answer{Host: HostInfo{text, text, text, text, text}})
		}
		return errors.Join(tell(ctx, s.weft, answer{Problem: text}), errors.ErrUnsupported)
	})
	r, err := runPlan(Context(t), Plan{Tests: []Test{Operations}}, addr)
	ErrorSays(t, err, checks[0].name)
	for _, c := range r.Checks {
		ErrorSays(t, errors.New(c.Error), "the other end failed")
		Equal(t, c.Name+" ended before its time limit", time.Duration(c.Nanos) < checkLimit, true)
	}
	Harmless(t, fmt.Sprint(*r.Server, r.Checks, r.Error))
}
