package coll

import "context"

// Window is how many exchanges a rank has in progress at most.
const Window = 4

// An Exchange is a message to one rank and a message from one. Either is left out if its buffer is empty.
type Exchange struct {
	To, From   int
	Send, Recv []byte
}

// A Network carries messages between ranks, in order for each pair. Once a method has returned an error, no exchange is in
// progress, and none is started any more.
type Network interface {
	// Start begins an exchange. It may wait for a connection, but not for another rank to make a call.
	Start(ctx context.Context, x Exchange) error
	// Finish waits for the oldest exchange that is in progress.
	Finish(ctx context.Context) error
}

// A link keeps to the window of a Network. After an error its methods do nothing, so an algorithm only checks that of flush.
//
// A send may last until it is received. So two ranks must reach the two ends of a message equally many exchanges after a flush,
// unless one of them only sends or only receives.
type link struct {
	network Network
	ctx     context.Context
	started int // exchanges in progress
	err     error
}

func (l *link) start(to int, send []byte, from int, recv []byte) {
	if l.started == Window {
		l.finish()
	}
	if l.started++; l.err == nil {
		l.err = l.network.Start(l.ctx, Exchange{to, from, send, recv})
	}
}

func (l *link) finish() {
	if l.started--; l.err == nil {
		l.err = l.network.Finish(l.ctx)
	}
}

func (l *link) flush() error {
	for l.started > 0 {
		l.finish()
	}
	return l.err
}

func (l *link) send(to int, buf []byte)   { l.start(to, buf, 0, nil) }
func (l *link) recv(from int, buf []byte) { l.start(0, nil, from, buf) }

// exchange is start that waits.
func (l *link) exchange(to int, send []byte, from int, recv []byte) {
	l.start(to, send, from, recv)
	_ = l.flush()
}
