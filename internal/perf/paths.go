package perf

import (
	"context"
	"encoding/json"
	"io"
	"net"

	"github.com/weft/weft"
)

const (
	tagData = iota
	tagControl
)

// A weftPath carries a trial's messages, and the requests and answers around it.
type weftPath struct {
	endpoint *weft.Endpoint
	peer     *weft.Peer
	cq       *weft.CQ
}

func newWeftPath(d *weft.Domain, e *weft.Endpoint, p *weft.Peer) (*weftPath, error) {
	cq, err := d.NewCQ(Window)
	return &weftPath{e, p, cq}, err
}

func (w *weftPath) send(ctx context.Context, buf []byte) error { return w.peer.Send(ctx, tagData, buf) }

func (w *weftPath) receive(ctx context.Context, buf []byte) error {
	m, err := w.endpoint.Recv(ctx, weft.Match{From: w.peer, Tag: tagData}, buf)
	if err == nil && m.Len != len(buf) {
		return io.ErrUnexpectedEOF
	}
	return err
}

func (w *weftPath) sendAll(ctx context.Context, p *payloads, n int) error {
	var out [Window]weft.Completion
	for posted, done := 0, 0; done < n; {
		for ; posted < min(n, done+p.window); posted++ {
			if err := w.peer.PostSend(tagData, p.message(posted), weft.Notify{CQ: w.cq}); err != nil {
				return err
			}
		}
		got, err := w.cq.Wait(ctx, out[:])
		if err != nil {
			return err
		}
		for i := range got {
			if out[i].Err != nil {
				return out[i].Err
			}
		}
		done += got
	}
	return nil
}

func (w *weftPath) receiveAll(ctx context.Context, p *payloads, n int) error {
	var out [Window]weft.Completion
	from := weft.Match{From: w.peer, Tag: tagData}
	for posted, done := 0, 0; done < n; {
		for ; posted < min(n, done+p.window); posted++ {
			if err := w.endpoint.PostRecv(from, p.buffer(posted), weft.Notify{CQ: w.cq}); err != nil {
				return err
			}
		}
		got, err := w.cq.Wait(ctx, out[:])
		for i := 0; i < got && err == nil; i++ {
			if err = out[i].Err; err == nil {
				err = p.verify(done+i, out[i].Len)
			}
		}
		if err != nil {
			return err
		}
		done += got
	}
	return nil
}

func tell[T any](ctx context.Context, w *weftPath, v T) error {
	text, err := json.Marshal(v)
	if err != nil {
		return err
	}
	return w.peer.Send(ctx, tagControl, text)
}

func hear[T any](ctx context.Context, w *weftPath) (v T, err error) {
	var text [1024]byte
	m, err := w.endpoint.Recv(ctx, weft.Match{From: w.peer, Tag: tagControl}, text[:])
	if err == nil {
		err = json.Unmarshal(text[:m.Len], &v)
	}
	return v, err
}

// A socketPath is the baseline: one write and one full read for each message.
type socketPath struct{ net.Conn }

func (s socketPath) send(_ context.Context, buf []byte) error {
	_, err := s.Write(buf)
	return err
}

func (s socketPath) receive(_ context.Context, buf []byte) error {
	_, err := io.ReadFull(s.Conn, buf)
	return err
}

func (s socketPath) sendAll(ctx context.Context, p *payloads, n int) (err error) {
	for i := 0; i < n && err == nil; i++ {
		err = s.send(ctx, p.message(i))
	}
	return err
}

func (s socketPath) receiveAll(ctx context.Context, p *payloads, n int) (err error) {
	for i := 0; i < n && err == nil; i++ {
		err = receiveOne(ctx, s, p, i)
	}
	return err
}

func receiveOne(ctx context.Context, from path, p *payloads, i int) error {
	buf := p.buffer(i)
	if err := from.receive(ctx, buf); err != nil {
		return err
	}
	return p.verify(i, len(buf))
}
