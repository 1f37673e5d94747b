package queue

import (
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
	attach(ctx context.Context, c *Client, hold uint64) (*mapping, error)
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

func (l *remoteLine) attach(ctx context.Context, c *Client, hold uint64) (*mapping, error) {
	k, err := c.begin(opKey, 0)
	if err != nil {
		return nil, err
	}
	defer c.end(k)
	k.request.u64(hold)
	if _, err := c.exchange(ctx, k); err != nil {
		return nil, err
	}
	remote, err := l.host.Attach(ctx, k.results().bytes())
	if err != nil {
		return nil, c.explainTransfer(err)
	}
	return &mapping{remote: remote, bytes: remote.Bytes(), size: int(remote.Size())}, nil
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

func (l localLine) attach(_ context.Context, _ *Client, hold uint64) (*mapping, error) {
	l.host.mu.Lock()
	defer l.host.mu.Unlock()
	block := l.blockOf(hold)
	if block == nil {
		return nil, errClosed // which alone takes a hold away so early
	}
	bytes := block.pool.region.Bytes()
	return &mapping{bytes: bytes, size: len(bytes)}, nil
}

func (l localLine) close() {
	l.host.mu.Lock()
	defer l.host.mu.Unlock()
	l.end(errClosed)
	delete(l.host.locals, l.session)
}
