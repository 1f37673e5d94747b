package weft

import (
	"context"
	"fmt"
	"net"

	"github.com/weft/weft/internal/list"
	"github.com/weft/weft/internal/notify"
)

// A postedDial is the goroutine that connects for the posts of one index. The vector's lock guards its posts.
type postedDial struct {
	entry  *entry
	posts  list.List[peerPost]
	cancel context.CancelFunc
	done   chan struct{} // closed when the goroutine ends
}

// A peerPost is a PostPeer that waits for a dial.
type peerPost struct {
	notify.Op[*Peer]
	dial  *postedDial
	place list.Link[peerPost]
}

var errEndpointClosed = fmt.Errorf("weft: the Endpoint is closed: %w", net.ErrClosed)

// PostPeer starts an [AddressVector.Peer], and never blocks. Unless it returns an error, it completes to n exactly
// once, with the peer as From: before it returns, and without allocating, if the connection is there.
//
// Otherwise the posts for an index share one dial, which has [Config.PeerTimeout], and complete in order.
// [Endpoint.Cancel] ends a post and leaves the others waiting; the dial stops when none is left.
func (v *AddressVector) PostPeer(index int, n Notify) error {
	if v.endpoint.life.Err() != nil {
		return errEndpointClosed
	}
	v.mu.Lock()
	defer v.mu.Unlock()
	e, err := v.at(index)
	if err != nil {
		return err
	}
	t := n.target()
	if err := t.Reserve(v.endpoint.scope.Engine); err != nil {
		return err
	}
	if e.peer.current() {
		t.Complete(&v.mu, notify.Message[*Peer]{From: e.peer}, nil)
		return nil
	}
	return v.postToDial(e, t)
}

// postToDial has a post wait for the dial of e, which it starts if need be. It needs the lock, and follows t.Reserve.
func (v *AddressVector) postToDial(e *entry, t *notify.Target[*Peer]) error {
	if e.dial == nil && !v.startDial(e) {
		t.Release()
		return errEndpointClosed
	}
	post := &peerPost{dial: e.dial}
	post.Init(post, &v.owner)
	post.place.Value = post
	post.Post(t)
	e.dial.posts.Push(&post.place)
	return nil
}

// startDial reports false if the endpoint is closed. It needs the lock.
func (v *AddressVector) startDial(e *entry) bool {
	ctx, cancel := context.WithCancel(context.Background())
	d := &postedDial{entry: e, cancel: cancel, done: make(chan struct{})}
	if v.endpoint.dials.add(d) != nil {
		cancel()
		return false
	}
	e.dial = d
	v.dials.Go(func() {
		defer close(d.done)
		defer v.endpoint.dials.remove(d)
		p, err := v.dial(ctx, e)
		v.mu.Lock()
		defer v.mu.Unlock()
		d.finish(p, err)
	})
	return true
}

// awaitPostedDials waits for the goroutines that dial for posts. beginClose has cancelled them.
func (e *Endpoint) awaitPostedDials() {
	for _, d := range e.dials.close() {
		<-d.done
	}
}

// finish ends the posts that wait for d, which may be nil.
func (d *postedDial) finish(p *Peer, err error) {
	for d != nil && !d.posts.Empty() {
		d.posts.Front().finish(p, err)
	}
}

// Abort implements notify.Aborter.
func (post *peerPost) Abort(err error) { post.finish(nil, err) }

// finish ends the post, and with the last one its dial. A later post then starts another, and so is not failed by this
// one's cancellation.
func (post *peerPost) finish(p *Peer, err error) {
	d := post.dial
	d.posts.Remove(&post.place)
	post.Finish(notify.Message[*Peer]{From: p}, err)
	if d.posts.Empty() {
		d.entry.dial = nil
		d.cancel()
	}
}
