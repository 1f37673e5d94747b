package queue

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"

	"github.com/weft/weft"
	"github.com/weft/weft/internal/queue/codec"
	"github.com/weft/weft/internal/queue/host"
)

// A line is how a client reaches its host. Closing it ends every wait on it.
type line interface {
	// ask sends k's request and waits for the reply. After an error, sent tells whether the host may have the request.
	ask(ctx context.Context, k *call) (sent bool, err error)
	// cancel has the host answer k now, and waits for the reply.
	cancel(k *call) error
	// attach reaches the pool in which a hold lies.
	attach(ctx context.Context, c *conn, as mappingKey, hold uint64) (*mapping, error)
	close()
}

// lineEnded says what an error of a line means for its client.
func lineEnded(err error) error {
	switch {
	case errors.Is(err, net.ErrClosed):
		return codec.ErrClosed
	case errors.Is(err, io.EOF):
		return codec.Because(ErrHostLost, "the host has closed")
	}
	return fmt.Errorf("%w: %w", ErrHostLost, err)
}

type remoteLine struct {
	endpoint *weft.Endpoint
	host     *weft.Peer
}

func (l *remoteLine) ask(ctx context.Context, k *call) (sent bool, err error) {
	if err := l.host.Send(ctx, k.tag, k.request); err != nil {
		return false, err
	}
	return true, l.await(ctx, k)
}

func (l *remoteLine) await(ctx context.Context, k *call) error {
	for {
		m, err := l.endpoint.Recv(ctx, weft.Match{From: l.host, Tag: k.tag}, k.reply[:cap(k.reply)])
		if err == nil {
			k.reply = k.reply[:m.Len]
			return nil
		} else if !errors.Is(err, io.ErrShortBuffer) {
			return err
		}
		k.reply = make([]byte, 0, min(2*m.Len, codec.MaxMessage))
	}
}

func (l *remoteLine) cancel(k *call) error {
	_ = l.host.Send(context.Background(), k.tag, codec.CancelRequest) // the reply may have come before the connection ended
	return l.await(context.Background(), k)
}

// listen hears notices until the connection ends, and returns why it did.
func (l *remoteLine) listen(notice func(message []byte)) error {
	buf := make([]byte, codec.MaxNotice)
	for {
		m, err := l.endpoint.Recv(context.Background(), weft.Match{From: l.host, Tag: codec.NoticeTag}, buf)
		if errors.Is(err, io.ErrShortBuffer) {
			_ = l.host.Close()
			err = codec.ErrMalformed
		}
		if err != nil {
			return lineEnded(err)
		}
		notice(buf[:m.Len])
	}
}

func (l *remoteLine) attach(ctx context.Context, c *conn, as mappingKey, hold uint64) (*mapping, error) {
	key, err := c.regionKey(ctx, as, hold)
	if err != nil {
		return nil, err
	}
	remote, err := l.host.Attach(ctx, key)
	if err != nil {
		return nil, c.explainTransfer(err)
	}
	if remote.Size() >= codec.BeyondLimits { // its offsets would be cut
		_ = remote.Close()
		return nil, codec.Because(weft.ErrOutOfRange, "the queue's pool is too large for a 32-bit program")
	}
	m := &mapping{remote: remote, key: key, bytes: remote.Bytes(), size: int(remote.Size())}
	if !as.forBuffers {
		m.retain(remote.Retain())
	}
	return m, nil
}

// close also ends the client's other connections.
func (l *remoteLine) close() {
	_ = l.endpoint.Close() // no call has returned nil without its reply, so nothing can be lost
}

type localLine struct{ host host.Local }

func (l localLine) ask(ctx context.Context, k *call) (sent bool, err error) {
	if sent, err = l.host.Ask(ctx, k.tag, k.request, &k.local); err == nil {
		k.reply = k.local.Reply
	}
	return sent, err
}

func (l localLine) cancel(k *call) error {
	l.host.Cancel(k.tag, &k.local)
	k.reply = k.local.Reply
	return nil
}

// attach retains the bytes of buffers too: once the domain is closed, no host is left to lend them to another.
func (l localLine) attach(_ context.Context, c *conn, _ mappingKey, hold uint64) (*mapping, error) {
	m := new(mapping)
	m.retain(l.host.Retain(hold))
	if m.size = len(m.bytes); m.size == 0 { // only closing takes a hold or a region away so early
		return nil, cmp.Or(c.err(), codec.ErrClosed)
	}
	return m, nil
}

func (l localLine) close() { l.host.Close() }
