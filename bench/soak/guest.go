//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/weft/weft"
)

// A guest is what the server knows of one peer.
type guest struct {
	*worker
	dice
	endpoint *weft.Endpoint
	peer     *weft.Peer
	buf      []byte

	region     *weft.Region
	file       *os.File // of the region, if it is one
	fileOffset int64
	remote     *weft.Remote // from which the peer sends

	arrived  uint64
	received []uint64 // since the last that had to arrive
}

// serve answers a peer until it has ended. A failure of that peer is for the peer to judge.
func (w *worker) serve(e *weft.Endpoint, p *weft.Peer) {
	id := p.Info().ID
	g := &guest{worker: w, dice: newDice(*seed, *incarnation, le.Uint64(id[:])), endpoint: e, peer: p, received: []uint64{0}}
	defer g.close()
	g.buf = make([]byte, shortestBuffer)
	for favourite := g.IntN(len(receives)); ; { // long runs of one kind reach the fast paths
		receive := receives[favourite]
		if g.oneIn(4) {
			receive = receives[g.IntN(len(receives))]
		}
		switch err := receive(g); {
		case errors.Is(err, weft.ErrProtocol):
			check(err)
		case errors.Is(err, weft.ErrWithdrawn):
		case ended(err):
			return
		default:
			check(err)
		}
	}
}

func ended(err error) bool { return errors.Is(err, io.EOF) || errors.Is(err, weft.ErrPeerLost) }

func (g *guest) close() {
	if _ = g.peer.Close(); g.region != nil {
		check(g.region.Close())
	}
	if g.file != nil {
		check(g.file.Close())
	}
}

func (g *guest) answer(m weft.Message, payload []byte) (err error) {
	var answer []byte
	switch m.Tag {
	case numbered, lent:
		return g.count(m, payload)
	case last:
		err = g.count(m, payload)
		answer = le.AppendUint64(nil, g.arrived)
	case allocated, registered, writableFile, readOnlyFile:
		answer = g.newRegion(m.Tag, int(le.Uint32(payload)))
	case checksum:
		err = g.compare(le.Uint32(payload))
	case attach:
		g.attach(payload)
	default:
		err = fmt.Errorf("the tag %d was never sent", m.Tag)
	}
	if err == nil {
		_ = g.peer.Send(context.Background(), m.Tag, answer)
	}
	return err
}

// attach now and then lets go of the region soon, perhaps in the middle of a message.
func (g *guest) attach(key []byte) {
	if g.remote != nil {
		check(g.remote.Close())
	}
	remote, err := g.peer.Attach(context.Background(), key)
	if ended(err) || errors.Is(err, weft.ErrNoRegion) { // a peer that is leaving closes the region
		return
	}
	if g.remote = must(remote, err); g.oneIn(4) {
		time.AfterFunc(8*g.soon(), func() { check(remote.Close()) })
	}
}

// count allows a gap only for sends that were cancelled.
func (g *guest) count(m weft.Message, payload []byte) error {
	number, sent, err := unseal(payload)
	if err != nil {
		return fmt.Errorf("%+v over %s: %w", m, g.peer.Info().Transport, err)
	}
	if m.From != g.peer || m.Tag != last && m.Data != dataOf(number) {
		return corrupt("message %d has come as %+v", number, m)
	}
	for len(g.received) > 1 && g.received[0] < sent {
		g.received = g.received[1:]
	}
	if g.received[0] != sent || number <= g.received[len(g.received)-1] {
		return corrupt("message %d has come after %v, and %d was sent before it", number, g.received, sent)
	}
	g.received = append(g.received, number)
	g.arrived++
	messagesWithData.ranIf(m.Data != 0)
	mediumMessages.ranIf(m.Len > weft.EagerSize && m.Len <= longestMedium)
	return nil
}
