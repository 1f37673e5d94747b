package main

import (
	"context"
	"io"
)

// simultaneousRounds is how often both vectors dial at once. The endpoints' random IDs decide which connection stays.
const simultaneousRounds = 16

func runVectors(ctx context.Context, e *end) {
	s := openSession(ctx, e)
	pairVectors(ctx, s, e.dials())
	pairVectors(ctx, s, !e.dials())
	for range simultaneousRounds {
		pairVectors(ctx, s, true)
	}
}

// pairVectors has the vectors of two new endpoints reach for each other. An end that is not early waits until the other
// has connected. The receives name the vector's peer, so they succeed only if both vectors share one connection.
func pairVectors(ctx context.Context, s *session, early bool) {
	pair := &session{end: s.end, endpoint: must(s.domain.NewEndpoint(nil))}
	addr := must(pair.endpoint.Listen(s.listenAddr)).Addr().String()
	vector := pair.endpoint.NewAddressVector()
	index := must(vector.Insert(string(s.swap(ctx, []byte(addr)))))[0]
	if early {
		must(vector.Peer(ctx, index))
	}
	s.barrier(ctx)
	pair.peer = must(vector.Peer(ctx, index))
	s.checkTransport(pair.peer.Info())

	pair.send(ctx, 1, 1000)
	pair.expectNext(ctx, 1, 1000)
	s.barrier(ctx)

	if s.dials() {
		check(vector.Remove(index))
	} else {
		<-pair.peer.Done()
		errorIs(pair.peer.Err(), io.EOF)
	}
	check(pair.endpoint.Close())
}
