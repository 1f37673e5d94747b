package queue

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"

	"github.com/weft/weft"
)

// A line is how a client reaches its host. Closing it ends every wait on it.
type line interface {
	// ask sends k's request and waits for the reply. After an error, sent tells whether the host may have the request.
	ask(ctx context.Context, k *call) (sent bool, err error)
	// cancel has the host answer k now, and waits for the reply.
	cancel(k *call) error
	// attach reaches the pool in which a hold lies.
	attach(ctx context.Context, c *Client, as mappingKey, hold uint64) (*mapping, error)
	close()
}

// lineEnded says what an error of a line means for its client.
func lineEnded(err error) error {
	switch {
	case errors.Is(err, net.ErrClosed):
		return errClosed
	case errors.Is(err, io.EOF):
		return because(ErrHostLost, "the host has closed")
	}
	return fmt.Errorf("%w: %w", ErrHostLost, err)
}

type remoteLine struct {
	endpoint *weft.Endpoint
	host     *weft.Peer
}

func dialLine(ctx context.Context, d *weft.Domain, addr string) (*remoteLine, error) {
	endpoint, err := d.NewEndpoint(&weft.EndpointConfig{Name: protocol, MaxMessage: maxMessage})
	if err != nil {
		return nil, err
	}
	host, err := endpoint.Dial(ctx, addr)
	if err == nil && host.Info().Name != protocol {
		err = because(weft.ErrProtocol, fmt.Sprintf("%s is no host that speaks %q: its name is %q", addr, protocol, host.Info().Name))
	}
	if err != nil {
		_ = endpoint.Close()
		return nil, err
	}
	return &remoteLine{endpoint, host}, nil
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
		k.reply = make([]byte, 0, min(2*m.Len, maxMessage))
	}
}

var cancelRequest = []byte{byte(opCancel), 7: 0}

func (l *remoteLine) cancel(k *call) error {
	_ = l.host.Send(context.Background(), k.tag, cancelRequest) // the reply may have come before the connection ended
	return l.await(context.Background(), k)
}

// listen hears notices until the connection ends, and returns why it did.
func (l *remoteLine) listen(notice func(kind byte, id uint64)) error {
	buf := make([]byte, maxNotice)
	for {
		m, err := l.endpoint.Recv(context.Background(), weft.Match{From: l.host, Tag: noticeTag}, buf)
		if errors.Is(err, io.ErrShortBuffer) {
			_ = l.host.Close()
			err = errMalformed
		}
		if err != nil {
			return lineEnded(err)
		}
		d := decoder{data: buf[:m.Len]}
		notice(d.u8(), d.u64())
	}
}

func (l *remoteLine) attach(ctx context.Context, c *Client, as mappingKey, hold uint64) (*mapping, error) {
	key, err := c.regionKey(ctx, as, hold)
	if err != nil {
		return nil, err
	}
	remote, err := l.host.Attach(ctx, key)
	if err != nil {
		return nil, c.explainTransfer(err)
	}
	if remote.Size() >= beyondLimits { // its offsets would be cut
		_ = remote.Close()
		return nil, because(weft.ErrOutOfRange, "the queue's pool is too large for a 32-bit program")
	}
	m := &mapping{remote: remote, key: key, bytes: remote.Bytes(), size: int(remote.Size())}
	if !as.forBuffers {
		m.retain(remote.Retain())
	}
	return m, nil
}

func (l *remoteLine) close() {
	_ = l.endpoint.Close() // no call has returned nil without its reply, so nothing can be lost
}

type localLine struct{ *session }

func (l localLine) ask(ctx context.Context, k *call) (sent bool, err error) {
	if err := ctx.Err(); err != nil {
		return false, err
	}
	h := l.host
	h.mu.Lock()
	if l.over {
		h.mu.Unlock()
		return false, errClosed
	}
	if h.domain.Context().Err() != nil { // the host's goroutine may not have noticed yet
		h.end()
	}
	h.desk.calls++
	k.answered = false
	if h.serve(l.session, k.tag, k.request, k); !k.answered {
		h.attend(ctx, k)
	}
	if k.answered {
		h.mu.Unlock()
		return true, nil
	}
	k.sleeping = true
	h.mu.Unlock()
	select {
	case <-k.wake:
		return true, nil
	case <-ctx.Done():
		return true, ctx.Err()
	}
}

func (l localLine) cancel(k *call) error {
	l.host.mu.Lock()
	l.host.serve(l.session, k.tag, cancelRequest, k)
	l.host.mu.Unlock()
	<-k.wake
	return nil
}

// attach retains the bytes of buffers too: once the domain is closed, no host is left to lend them to another.
func (l localLine) attach(_ context.Context, c *Client, _ mappingKey, hold uint64) (*mapping, error) {
	l.host.mu.Lock()
	defer l.host.mu.Unlock()
	m := new(mapping)
	if block := l.blockOf(hold); block != nil {
		m.retain(block.pool.region.Retain())
	}
	if m.size = len(m.bytes); m.size == 0 { // only closing takes a hold or a region away so early
		return nil, cmp.Or(c.Err(), errClosed)
	}
	return m, nil
}

func (l localLine) close() {
	l.host.mu.Lock()
	defer l.host.mu.Unlock()
	l.end(errClosed)
	delete(l.host.locals, l.session)
}
