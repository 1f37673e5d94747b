package collective

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"
	"unicode"

	"github.com/weft/weft"
)

// A bootstrap is the first phase of Join, in which the ranks learn each other's addresses. Each sends rank 0 a hello, and gets a
// welcome once all have.
type bootstrap struct {
	*plan
	own      *weft.Domain
	endpoint *weft.Endpoint
	listener *weft.Listener // at rank 0
}

const (
	// protocolVersion covers all that the ranks of a job exchange, the layout of their shared memory, and the choice of algorithms.
	protocolVersion = 1

	maxBootstrapMessage = 64 << 20
	// A rank that rank 0 does not answer tries again, after a delay that doubles from the first to the last of these.
	firstRetry, lastRetry = 2 * time.Millisecond, 250 * time.Millisecond
	// bootstrapGrace is how long the ranks of a bootstrap that has failed take to tell each other why.
	bootstrapGrace = 500 * time.Millisecond
)

type hello struct {
	Version int    `json:"version"`
	Job     string `json:"job"`
	Rank    int    `json:"rank"`
	Size    int    `json:"size"`
	Member  member `json:"member"`
	GivesUp bool   `json:"gives_up,omitempty"` // in a second hello, which asks who is missing
}

type welcome struct {
	Members []member `json:"members,omitempty"`
	Error   string   `json:"error,omitempty"`
}

func (m *bootstrap) close() {
	if m.own != nil {
		_ = m.own.Close()
	}
}

// exchangeMembers sends this rank's member to rank 0, and returns those of all ranks.
func (m *bootstrap) exchangeMembers(ctx context.Context, self member) ([]member, error) {
	switch {
	case m.Size == 1:
		return []member{self}, nil
	case m.Rank == 0:
		return m.receiveRanks(ctx, self)
	}
	w, err := m.register(ctx, hello{Version: protocolVersion, Job: m.Name, Rank: m.Rank, Size: m.Size, Member: self})
	switch {
	case err != nil:
		return nil, err
	case w.Error != "" && ctx.Err() != nil:
		return nil, fmt.Errorf("%s: %w", printable(w.Error), ctx.Err())
	case w.Error != "":
		return nil, errors.New(printable(w.Error))
	case len(w.Members) != m.Size:
		return nil, fmt.Errorf("%w: rank 0 lists %d ranks", weft.ErrProtocol, len(w.Members))
	}
	first, _ := splitAddr(m.Addr)
	for i := range w.Members {
		w.Members[i].Host = cmp.Or(w.Members[i].Host, first)
	}
	return w.Members, nil
}

func printable(text string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsPrint(r) {
			return r
		}
		return unicode.ReplacementChar
	}, text)
}

// register waits until rank 0 listens, and then for its answer. A name that does not resolve yet counts as not listening.
func (m *bootstrap) register(ctx context.Context, h hello) (welcome, error) {
	var lastErr error
	for delay := firstRetry; ; delay = min(2*delay, lastRetry) {
		p, err := m.endpoint.Dial(ctx, m.Addr)
		switch {
		case err == nil:
			if w, answered, err := m.sendHello(ctx, p, h); answered {
				return w, err
			}
		case errors.Is(err, weft.ErrDenied), errors.Is(err, weft.ErrProtocol), errors.Is(err, errors.ErrUnsupported):
			return welcome{}, fmt.Errorf("reach rank 0: %w", err)
		case ctx.Err() == nil || lastErr == nil:
			lastErr = err
		}
		select {
		case <-time.After(delay):
		case <-ctx.Done():
			return welcome{}, fmt.Errorf("rank 0 has not arrived (%v): %w", cmp.Or(lastErr, errors.New("no answer")), ctx.Err()) //nolint:errorlint // the context is the cause
		}
	}
}

// sendHello reports no answer if rank 0 hangs up in good order, as that of an earlier bootstrap at the same address does.
func (m *bootstrap) sendHello(ctx context.Context, p *weft.Peer, h hello) (w welcome, answered bool, err error) {
	defer func() { _ = p.Close() }()
	if err = sendJSON(ctx, p, 0, h); err == nil || ctx.Err() != nil {
		w, err = m.awaitWelcome(ctx, p, h)
	}
	if ctx.Err() != nil {
		return w, err == nil, nil
	}
	if errors.Is(err, weft.ErrPeerLost) || errors.Is(err, weft.ErrProtocol) {
		return w, true, &RankError{Rank: 0, Err: err}
	}
	return w, err == nil, nil
}

// awaitWelcome asks who is missing when ctx ends, and then waits for bootstrapGrace. One receive spans both waits, because a
// receive that ended with ctx could have claimed the answer already.
func (m *bootstrap) awaitWelcome(ctx context.Context, p *weft.Peer, h hello) (welcome, error) {
	waiting, cancel := context.WithCancel(context.Background())
	defer cancel()
	defer context.AfterFunc(ctx, func() {
		time.AfterFunc(bootstrapGrace, cancel)
		h.GivesUp = true
		_ = sendJSON(waiting, p, 0, h) // the answer may have come already
	})()
	w, _, err := recvJSON[welcome](waiting, m.endpoint, weft.Match{From: p})
	return w, err
}

// sendJSON returns once the message has been received.
func sendJSON[T any](ctx context.Context, p *weft.Peer, tag uint64, message T) error {
	text, err := json.Marshal(message)
	if err != nil {
		return err
	}
	return p.SendMessage(ctx, weft.Outgoing{Tag: tag, Buf: text, Sync: true})
}

// recvJSON returns the sender too, also of a message that is malformed.
func recvJSON[T any](ctx context.Context, e *weft.Endpoint, m weft.Match) (message T, from *weft.Peer, err error) {
	claim, err := e.Claim(ctx, m)
	if err != nil {
		return message, nil, err
	}
	text := make([]byte, claim.Len)
	if err := claim.Recv(ctx, text); err != nil {
		return message, claim.From, err
	}
	if err := json.Unmarshal(text, &message); err != nil {
		return message, claim.From, fmt.Errorf("%w: %w", weft.ErrProtocol, err)
	}
	return message, claim.From, nil
}
