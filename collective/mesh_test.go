package collective

import (
	"context"
	"fmt"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weft/weft"
	. "github.com/weft/weft/internal/testenv"
)

// A meshRig is the mesh of rank 0, in a group that is forming, and a bare endpoint that stands for rank 1.
type meshRig struct {
	*mesh
	other    *weft.Endpoint
	accepted chan *weft.Peer // rank 1's ends of the connections, which wait in its Accept hook until admit is called
	admit    func()
}

func newMeshRig(t *testing.T) *meshRig {
	j := &job{shared: Must(weft.Open(nil)), plan: &plan{}, members: make([]member, 2)}
	j.OneHost, j.domain.Transports = true, []string{"tcp"}
	t.Cleanup(func() { _ = j.shared.Close() })
	admitted := make(chan struct{})
	r := &meshRig{mesh: Must(j.newMesh("id")), accepted: make(chan *weft.Peer, 64), admit: sync.OnceFunc(func() { close(admitted) })}
	r.other = Must(j.shared.NewEndpoint(&weft.EndpointConfig{Name: "id/1/", Accept: func(p *weft.Peer) error {
		r.accepted <- p
		<-admitted
		return nil
	}}))
	j.newGroup(r.mesh, []rankAddr{{JobRank: 0}, {JobRank: 1}})
	Must(r.vector.Insert(member{}.addr(r.port), Must(r.other.Listen("127.0.0.1:0")).Addr().String()))
	NoError(t, r.begin())
	t.Cleanup(func() {
		r.admit()
		_ = r.close()
	})
	return r
}

func (r *meshRig) startConnecting(ctx context.Context) <-chan error {
	return Go(func() error {
		_, err := r.connect(ctx, 1)
		return err
	})
}

// keeps checks that rank 0 gets a message that rank 1 sends on a connection, once it has admitted it.
func (r *meshRig) keeps(t *testing.T, p *weft.Peer) {
	t.Helper()
	r.admit()
	Must(r.reach(Context(t), 1))
	NoError(t, p.Send(Context(t), tagData, nil))
	Must(r.endpoint.Recv(Context(t), weft.Any(), nil))
}

func TestAnInterruptedDialKeepsItsConnection(t *testing.T) {
	for _, ownContext := range []bool{false, true} {
		r := newMeshRig(t)
		ctx, cancel := context.WithCancel(Context(t))
		connecting := r.startConnecting(ctx)
		p := Await(t, r.accepted)
		if ownContext {
			cancel()
		} else {
			r.announce(notice{rank: 2, cause: failed})
		}
		Equal(t, "the call has failed", Await(t, connecting) != nil, true)
		r.keeps(t, p)
		cancel()
	}
}

func TestALocalDialThatOutlastsPeerTimeoutKeepsItsConnection(t *testing.T) {
	r := newMeshRig(t)
	r.peerTimeout = 20 * time.Millisecond
	connecting := r.startConnecting(Context(t))
	p := Await(t, r.accepted)
	select {
	case <-p.Done():
	case <-time.After(3 * r.peerTimeout):
	}
	r.keeps(t, p)
	NoError(t, Await(t, connecting))
}

func TestTheEndOfAConnectionIsNewsOnlyIfTheOtherRankHasWatchedIt(t *testing.T) {
	for _, c := range []struct {
		greets, interrupted bool
		want                string
	}{
		{false, true, "[2]"},
		{false, false, "[1]"},
		{true, true, "[2 1]"},
	} {
		r := newMeshRig(t)
		r.admit()
		NoError(t, Await(t, r.startConnecting(Context(t))))
		p := Await(t, r.accepted)
		var greeting noticeWords
		Must(r.other.Recv(Context(t), weft.Match{From: p, Tag: tagNotice}, weft.Bytes(greeting[:])))
		if c.greets {
			greeting[0] = 1
			NoError(t, p.Send(Context(t), tagNotice, weft.Bytes(greeting[:])))
		}
		if c.interrupted {
			NoError(t, r.begin())
			r.announce(notice{rank: 2, cause: failed, after: 1})
		}
		NoError(t, p.Close())
		r.watchers.Wait()
		var named []int
		for _, n := range r.notices {
			named = append(named, n.rank)
		}
		Equal(t, fmt.Sprintf("the ranks that are named with %+v", c), fmt.Sprint(named), c.want)
	}
}

func TestAFormedGroupWaitsLongerForTheFirstCause(t *testing.T) {
	d := Must(weft.Open(nil))
	defer func() { _ = d.Close() }()
	for _, c := range []struct {
		collectives int
		delay       time.Duration // of the notice about rank 2
		want        string
	}{
		{1, time.Second, "rank 1: "},
		{2, time.Second, "rank 2: "},
		{2, time.Minute, "rank 1: "},
	} {
		synctest.Test(t, func(t *testing.T) {
			m := newMonitor(d, nil)
			for range c.collectives {
				NoError(t, m.begin())
			}
			defer time.AfterFunc(c.delay, func() { m.announce(notice{rank: 2, cause: failed}) }).Stop()
			m.announceAfterGrace(t.Context(), notice{rank: 1, cause: lost})
			ErrorSays(t, m.firstCause(), c.want)
		})
	}
}
