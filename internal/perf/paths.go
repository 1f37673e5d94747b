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
	tagEndOfCalls
	tagFirstCaller // each further caller has the next tag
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

func (w *weftPath) pingPong(ctx context.Context, in, out *payloads, from, end int) error {
	for i := from; i < end; i++ {
		if err := w.peer.Send(ctx, tagData, out.message(i)); err != nil {
			return err
		}
		m, err := w.endpoint.Recv(ctx, weft.Match{From: w.peer, Tag: tagData}, in.buffer(i))
		if err == nil {
			err = in.verify(i, m.Len)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (w *weftPath) echo(ctx context.Context, in, out *payloads, n int) error {
	for i := range n {
		m, err := w.endpoint.Recv(ctx, weft.Match{From: w.peer, Tag: tagData}, in.buffer(i))
		if err == nil {
			err = in.verify(i, m.Len)
		}
		if err == nil {
			err = w.peer.Send(ctx, tagData, out.message(i))
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (w *weftPath) sendAll(ctx context.Context, p *payloads, n int) error {
	var out [Window]weft.Completion
	for posted, done := 0, 0; done < n; {
		for ; posted < min(n, done+p.window); posted++ {
			if err := w.peer.PostSend(tagData, p.message(posted), weft.Notify{CQ: w.cq}); err != nil {
				return err
			}
		}
		got, err := w.reap(ctx, out[:])
		if err != nil {
			return err
		}
		done += got
	}
	return nil
}

// reap waits for completions, and returns their number or the first error.
func (w *weftPath) reap(ctx context.Context, out []weft.Completion) (int, error) {
	got, err := w.cq.Wait(ctx, out)
	for i := range got {
		if out[i].Err != nil {
			return 0, out[i].Err
		}
	}
	return got, err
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
	var text [4096]byte // the first release takes only 1,024 bytes
	m, err := w.endpoint.Recv(ctx, weft.Match{From: w.peer, Tag: tagControl}, text[:])
	if err == nil {
		err = json.Unmarshal(text[:m.Len], &v)
	}
	return v, err
}

// A socketPath is a stream, or the baseline: one write and one full read for each message.
type socketPath struct{ net.Conn }

func (s socketPath) send(p *payloads, i int) error {
	_, err := s.Write(p.message(i))
	return err
}

func (s socketPath) receive(p *payloads, i int) error {
	n, err := io.ReadFull(s.Conn, p.buffer(i))
	if err != nil {
		return err
	}
	return p.verify(i, n)
}

func (s socketPath) pingPong(_ context.Context, in, out *payloads, from, end int) (err error) {
	for i := from; i < end && err == nil; i++ {
		if err = s.send(out, i); err == nil {
			err = s.receive(in, i)
		}
	}
	return err
}

func (s socketPath) echo(_ context.Context, in, out *payloads, n int) (err error) {
	for i := 0; i < n && err == nil; i++ {
		if err = s.receive(in, i); err == nil {
			err = s.send(out, i)
		}
	}
	return err
}

func (s socketPath) sendAll(_ context.Context, p *payloads, n int) (err error) {
	for i := 0; i < n && err == nil; i++ {
		err = s.send(p, i)
	}
	return err
}

func (s socketPath) receiveAll(_ context.Context, p *payloads, n int) (err error) {
	for i := 0; i < n && err == nil; i++ {
		err = s.receive(p, i)
	}
	return err
}
