package weftgrpc

import (
	"context"
	"sync"
	"sync/atomic"

	"google.golang.org/grpc/peer"
	"google.golang.org/grpc/stats"

	"github.com/weft/weft"
)

// A connection is what the calls on one weft.Peer share.
type connection struct {
	peer   *peer.Peer
	values context.Context         // has the peer, and what the stats handlers have added
	latest atomic.Pointer[opening] // only at a server
}

// connections has the open connections of a client or a server, each from its first call on.
type connections struct {
	observers observers
	client    bool

	adding sync.Mutex
	byPeer sync.Map
}

func (cs *connections) get(p *weft.Peer) *connection {
	if c, ok := cs.byPeer.Load(p); ok {
		return c.(*connection)
	}
	return cs.add(p)
}

func (cs *connections) add(p *weft.Peer) *connection {
	cs.adding.Lock()
	defer cs.adding.Unlock()
	if c, ok := cs.byPeer.Load(p); ok {
		return c.(*connection)
	}
	other := describe(p.Info())
	ctx := peer.NewContext(context.Background(), other)
	ctx = cs.observers.tagConn(ctx, &stats.ConnTagInfo{RemoteAddr: other.Addr, LocalAddr: other.LocalAddr})
	cs.observers.reportConn(ctx, &stats.ConnBegin{Client: cs.client})
	c := &connection{peer: other, values: context.WithoutCancel(ctx)}
	cs.byPeer.Store(p, c)
	go func() {
		<-p.Done()
		cs.byPeer.Delete(p)
		cs.observers.reportConn(ctx, &stats.ConnEnd{Client: cs.client})
	}()
	return c
}
