//go:build linux && !portable

package notify_test

import (
	"slices"
	"testing"

	"github.com/weft/weft/internal/enginetest"
	. "github.com/weft/weft/internal/testenv"
)

func TestMain(m *testing.M) { Main(m, nil) }

// A fixture is a domain whose receives the test can complete in any order.
type fixture struct {
	*enginetest.Rig
	t        *testing.T
	domain   *enginetest.Domain
	endpoint *enginetest.Endpoint
	out, in  *enginetest.Peer // at the other domain, and at this one
}

func newFixture(t *testing.T) *fixture {
	f := &fixture{Rig: enginetest.New(t), t: t}
	f.endpoint = f.NewEndpoint(enginetest.Config{})
	f.domain = f.endpoint.Domain
	f.out, f.in = f.Connect(f.NewEndpoint(enginetest.Config{}), f.endpoint, 64)
	return f
}

// tryPost posts a receive of one byte, whose tag is n.ID.
func (f *fixture) tryPost(n enginetest.Notify) error {
	return f.endpoint.PostRecv(enginetest.Match{Tag: n.ID}, make([]byte, 1), n)
}

// post posts a receive for each ID.
func (f *fixture) post(n enginetest.Notify, ids ...uint64) {
	f.t.Helper()
	for _, n.ID = range ids {
		NoError(f.t, f.tryPost(n))
	}
}

// succeed completes receives in this order.
func (f *fixture) succeed(ids ...uint64) {
	for _, id := range ids {
		f.out.StartSend(enginetest.Posted, id, []byte{1})
	}
	f.Exchange()
}

// fail ends a receive with io.ErrShortBuffer.
func (f *fixture) fail(id uint64) {
	f.out.StartSend(enginetest.Posted, id, []byte{1, 2})
	f.Exchange()
}

// wantIDs ends the test unless got is want.
func wantIDs(t *testing.T, got []uint64, want ...uint64) {
	t.Helper()
	if !slices.Equal(got, want) {
		t.Fatalf("got the IDs %v, want %v", got, want)
	}
}

// wantCompletions ends the test unless the completions have this error and these IDs.
func wantCompletions(t *testing.T, got []enginetest.Completion, err error, want ...uint64) {
	t.Helper()
	var ids []uint64
	for _, c := range got {
		ErrorIs(t, c.Err, err)
		ids = append(ids, c.ID)
	}
	wantIDs(t, ids, want...)
}
