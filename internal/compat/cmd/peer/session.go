package main

import (
	"context"
	"fmt"
	"io"

	"github.com/weft/weft"
)

// peerBudget is the least that an endpoint allows, so that senders often need credit.
const peerBudget = 64 << 10

// A step is one exchange, as the code of its two sides. The initiator closes the connection afterwards.
type step struct {
	initiator, target func(context.Context, *session)
}

// A session runs steps between two endpoints.
type session struct {
	*end
	endpoint *weft.Endpoint
	accepted chan *weft.Peer
	control  *weft.Peer // carries keys, addresses and barriers, which must pass while peer is out of credit
	peer     *weft.Peer // the connection of the current step
}

// runSteps runs each step twice, so that each end takes each side, on a new connection every time.
func runSteps(ctx context.Context, e *end, steps ...step) {
	s := openSession(ctx, e)
	for _, st := range steps {
		s.run(ctx, st, e.dials())
		s.run(ctx, st, !e.dials())
	}
}

func openSession(ctx context.Context, e *end) *session {
	s := &session{end: e, accepted: make(chan *weft.Peer, 2)}
	accept := func(p *weft.Peer) error {
		s.accepted <- p
		return nil
	}
	s.endpoint = must(e.domain.NewEndpoint(&weft.EndpointConfig{Name: version(), PeerBudget: peerBudget, Accept: accept}))
	if !e.dials() {
		fmt.Println(must(s.endpoint.Listen(e.listenAddr)).Addr())
	}
	s.control = s.connect(ctx)
	equal("the other end's name", s.control.Info().Name, string(s.swap(ctx, []byte(version()))))
	return s
}

// connect returns the next connection to the other end.
func (s *session) connect(ctx context.Context) (p *weft.Peer) {
	if s.dials() {
		p = must(s.endpoint.Dial(ctx, s.dialAddr))
	} else {
		p = <-s.accepted
	}
	s.checkTransport(p.Info())
	return p
}

// run runs one side of a step. The target must then see a clean close, with no message left over.
func (s *session) run(ctx context.Context, st step, initiates bool) {
	s.peer = s.connect(ctx)
	s.barrier(ctx)
	if initiates {
		st.initiator(ctx, s)
	} else {
		st.target(ctx, s)
		_, err := s.endpoint.Recv(ctx, weft.AnyFrom(s.peer), nil)
		errorIs(err, io.EOF)
	}
	check(s.peer.Close())
}

// swap sends a short message on the control connection, and returns what the other end passed to its swap.
func (s *session) swap(ctx context.Context, out []byte) []byte {
	check(s.control.Send(ctx, 0, out))
	in := make([]byte, 256)
	return in[:must(s.endpoint.Recv(ctx, weft.AnyFrom(s.control), in)).Len]
}

// barrier returns once the other end has called it too.
func (s *session) barrier(ctx context.Context) { s.swap(ctx, nil) }

// send sends the pattern of a tag.
func (s *session) send(ctx context.Context, tag uint64, size int) {
	check(s.peer.Send(ctx, tag, pattern(tag, size)))
}

// expect receives the message with this tag, and checks that it is the tag's pattern.
func (s *session) expect(ctx context.Context, tag uint64, size int) {
	s.expectMatch(ctx, weft.Match{From: s.peer, Tag: tag}, tag, size)
}

// expectNext is expect for the oldest message, whatever its tag, and so checks the order too.
func (s *session) expectNext(ctx context.Context, tag uint64, size int) {
	s.expectMatch(ctx, weft.AnyFrom(s.peer), tag, size)
}

func (s *session) expectMatch(ctx context.Context, m weft.Match, tag uint64, size int) {
	buf := make([]byte, size+1)
	got := must(s.endpoint.Recv(ctx, m, buf))
	equal("the tag", got.Tag, tag)
	sameBytes("a message", buf[:got.Len], pattern(tag, size))
}
