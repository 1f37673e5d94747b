package weft_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/weft/weft"
	. "github.com/weft/weft/internal/testenv"
)

// The tests here are about the API, connecting, and what is particular to one transport. The contract that every transport
// keeps is tested in internal/conformance.

func TestMain(m *testing.M) { Main(m, roles) }

var forever = context.Background()

var roles = map[string]Role{
	"visit":           visit,
	"listen":          listenOnce,
	"serve":           serve,
	"discard":         discard,
	"visit isolated":  visitIsolated,
	"serve at limit":  serveAtLimit,
	"dial at limit":   dialAtLimit,
	"few descriptors": withFewDescriptors,
	"descriptors":     listDescriptors,
	"expose":          expose,
	"keep only bytes": keepOnlyBytes,
	"cycle at limit":  cycleAtLimit,
	"map until limit": mapUntilLimit,
}

// visit dials args[0], allowing root, has a large message echoed, and says how that went.
func visit(args []string) {
	d := Must(weft.Open(&weft.Config{AllowUIDs: []int{0}}))
	Say(outcome(exchange(forever, Must(d.NewEndpoint(nil)), args[0])))
}

func outcome(err error) string {
	switch {
	case err == nil:
		return "ok"
	case errors.Is(err, weft.ErrDenied):
		return "denied"
	}
	return err.Error()
}

// serve echoes at args[0], allowing root.
func serve(args []string) {
	e := Must(Must(weft.Open(&weft.Config{AllowUIDs: []int{0}})).NewEndpoint(nil))
	Say(Must(e.Listen(args[0])).Addr().String())
	go echo(e)
	Hear()
}

const messageSize = 2 << 20

func echo(e *weft.Endpoint) {
	buf := make([]byte, messageSize)
	for {
		m, err := e.Recv(forever, weft.Any(), buf)
		if err != nil {
			return
		}
		_ = m.From.Send(forever, m.Tag, buf[:m.Len]) // the other end checks
	}
}

// exchange has a large message echoed on a new connection.
func exchange(ctx context.Context, e *weft.Endpoint, addr string) error {
	p, err := e.Dial(ctx, addr)
	if err != nil {
		return err
	}
	sent, got := Pattern(1, messageSize), make([]byte, messageSize)
	if err = p.Send(ctx, 1, sent); err == nil {
		_, err = e.Recv(ctx, weft.AnyFrom(p), got)
	}
	if err == nil && !bytes.Equal(got, sent) {
		err = errors.New("the echo differs")
	}
	return errors.Join(err, p.Close())
}

func newEndpoint(t *testing.T, cfg *weft.Config) *weft.Endpoint {
	d := Must(weft.Open(cfg))
	t.Cleanup(func() { _ = d.Close() }) // some tests leave something to drop
	return Must(d.NewEndpoint(nil))
}

// echoServer echoes at addr in this process, and returns the address to dial.
func echoServer(t *testing.T, cfg *weft.Config, addr string) string {
	e := newEndpoint(t, cfg)
	go echo(e)
	return Must(e.Listen(addr)).Addr().String()
}

// publicDir returns a directory that has a short path and is open to every user.
func publicDir(t *testing.T) string {
	dir := Must(os.MkdirTemp("", "weft"))
	t.Cleanup(func() { NoError(t, os.RemoveAll(dir)) })
	NoError(t, os.Chmod(dir, 0o777))
	return dir
}

func needRoot(t *testing.T) { Need(t, os.Geteuid() == 0, "root") }

// rings returns the memory of every link that this process has mapped, as /proc describes it.
func rings() (found []ring) {
	for line := range strings.Lines(string(Must(os.ReadFile("/proc/self/maps")))) {
		if strings.Contains(line, "/memfd:weft ") {
			r := ring{inode: strings.Fields(line)[4]}
			Must(fmt.Sscanf(line, "%x-%x", &r.start, &r.end))
			found = append(found, r)
		}
	}
	return found
}

type ring struct {
	start, end uintptr
	inode      string
}
