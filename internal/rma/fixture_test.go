//go:build linux && !portable

package rma_test

import (
	"bytes"
	"context"
	"fmt"
	"testing"

	"github.com/weft/weft/internal/enginetest"
	. "github.com/weft/weft/internal/testenv"
)

func TestMain(m *testing.M) { Main(m, nil) }

const (
	posted   = enginetest.Posted
	blocking = enginetest.Blocking
	all      = enginetest.All
	size     = 6 * enginetest.PieceSize // of the region
)

var (
	anything = enginetest.AnyFrom(nil)
	initial  = Pattern(1, size) // what the region starts with
	update   = Pattern(2, size)
)

// A fixture is a region with both rights, and a peer that has attached it.
type fixture struct {
	*enginetest.Rig
	owner   *enginetest.Endpoint
	out, in *enginetest.Peer // at the initiator, and at the owner
	memory  []byte
	region  *enginetest.Region
	remote  *enginetest.Remote
}

func newFixture(t *testing.T, capacity int) *fixture {
	f := &fixture{Rig: enginetest.New(t), memory: bytes.Clone(initial)}
	f.owner = f.NewEndpoint(enginetest.Config{PeerBudget: enginetest.MinPeerBudget})
	f.out, f.in = f.Connect(f.NewEndpoint(enginetest.Config{}), f.owner, capacity)
	f.region = f.owner.Domain.Register(enginetest.Read|enginetest.Write, f.memory)
	f.remote = f.attach(f.region, nil)
	return f
}

// attach attaches a region, and ends the test unless the error is want.
func (f *fixture) attach(region *enginetest.Region, want error) (remote *enginetest.Remote) {
	f.finish(f.Go(func(ctx context.Context) (err error) {
		remote, err = f.out.Attach(ctx, region.Key())
		return err
	})).Ends(want)
	return remote
}

// finish delivers all frames, and returns op.
func (f *fixture) finish(op *enginetest.Op) *enginetest.Op {
	f.Exchange()
	return op
}

// inEachMode runs a test with posted and with blocking calls, on a link of one frame and on a roomy one.
func inEachMode(t *testing.T, test func(*testing.T, *fixture, enginetest.Mode)) {
	for _, mode := range enginetest.Modes {
		for _, capacity := range []int{1, 64} {
			t.Run(fmt.Sprint(mode, "/", capacity), func(t *testing.T) { test(t, newFixture(t, capacity), mode) })
		}
	}
}

func wantBytes(t *testing.T, what string, got, want []byte) {
	t.Helper()
	if !bytes.Equal(got, want) {
		t.Fatalf("%s does not have the expected %d bytes", what, len(want))
	}
}
