//go:build linux && !portable

package msg_test

import (
	"testing"

	"github.com/weft/weft/internal/enginetest"
	. "github.com/weft/weft/internal/testenv"
	"github.com/weft/weft/internal/wire"
)

func TestMain(m *testing.M) { Main(m, nil) }

const (
	posted   = enginetest.Posted
	blocking = enginetest.Blocking
	all      = enginetest.All
	roomy    = 64 // frames in a link
)

var (
	anything           = enginetest.AnyFrom(nil)
	one, two, three    = []byte("one"), []byte("two"), []byte("three")
	largest, largeData = Pattern(1, wire.EagerSize), Pattern(2, longest) // the longest eager message, and a large one
)

// A fixture is a receiver with one sender.
type fixture struct {
	*enginetest.Rig
	receiver *enginetest.Endpoint
	out, in  *enginetest.Peer // at the sender, and at the receiver
}

func newFixture(t *testing.T, receiver enginetest.Config, capacity int) *fixture {
	f := &fixture{Rig: enginetest.New(t)}
	f.receiver = f.NewEndpoint(receiver)
	f.out, f.in = f.addSender(capacity)
	return f
}

func (f *fixture) addSender(capacity int) (out, in *enginetest.Peer) {
	return f.Connect(f.NewEndpoint(enginetest.Config{}), f.receiver, capacity)
}

// recv starts a receive that is long enough for any message.
func (f *fixture) recv(mode enginetest.Mode, m enginetest.Match) *enginetest.Op {
	return f.receiver.StartRecv(mode, m, longest)
}

// inEachMode runs a test with posted and with blocking calls, on a fixture with the default settings.
func inEachMode(t *testing.T, test func(*testing.T, *fixture, enginetest.Mode)) {
	for _, mode := range enginetest.Modes {
		t.Run(string(mode), func(t *testing.T) { test(t, newFixture(t, enginetest.Config{}, roomy), mode) })
	}
}
