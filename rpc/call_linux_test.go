package rpc_test

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math/bits"
	"strings"
	"sync"
	"testing"

	"github.com/weft/weft"
	"github.com/weft/weft/internal/sys"
	. "github.com/weft/weft/internal/testenv"
	"github.com/weft/weft/rpc"
)

// boundaryMessages returns messages on both sides of every length at which the layout changes.
var boundaryMessages = sync.OnceValue(func() (messages []rpc.Message) {
	all := patterned(1, 1<<20, 1<<20+1)
	add := func(header, body int) {
		messages = append(messages, rpc.Message{Header: all.Header[:header], Body: all.Body[:body]})
	}
	add(0, 0)
	add(1, 1)
	for _, n := range []int{rpc.MaxLean, rpc.MaxInline, weft.EagerSize, 2 * weft.EagerSize} {
		for size := n - 1; size <= n+1; size++ {
			if add(0, size); !InGuest() {
				add(size, 0)
				add(100, size-100)
				add(size, size)
			}
		}
	}
	add(0, rpc.MaxPieces)
	add(9, rpc.MaxPieces+1)
	add(rpc.MaxPieces+1, 9)
	add(rpc.MaxInline+1, rpc.MaxPieces+1)
	if !InGuest() {
		add(1<<20, 1<<20+1)
	}
	return messages
})

func expectMessage(t testing.TB, got, want rpc.Message) {
	t.Helper()
	if !sameMessage(got, want) {
		t.Fatalf("a header of %d bytes and a body of %d arrived as other bytes, %d and %d",
			len(want.Header), len(want.Body), len(got.Header), len(got.Body))
	}
}

func echoByReadBody(ctx context.Context, r *rpc.Request) error {
	body := make([]byte, r.Len+1)
	if err := r.ReadBody(ctx, body); err != nil {
		return err
	}
	return r.Reply(ctx, rpc.Message{Header: r.Header, Body: body[:r.Len]})
}

func TestMessagesOfEveryLengthArriveWhole(t *testing.T) {
	bothModes(t, func(w *world) {
		longest := strings.Repeat("m", rpc.MaxMethod)
		w.server.Handle(longest, echoByReadBody)
		for _, m := range boundaryMessages() {
			var reply rpc.Message
			NoError(w, w.client.Call(w.ctx, "echo", m, &reply))
			expectMessage(w, reply, m)
			NoError(w, w.client.CallFunc(w.ctx, longest, m, func(reply rpc.Message) error {
				expectMessage(w, reply, m)
				return nil
			}))
		}
	})
}

func TestBodiesAndRepliesMayStayUnread(t *testing.T) {
	bothModes(t, func(w *world) {
		w.server.Handle("nothing", func(context.Context, *rpc.Request) error { return nil })
		w.server.Handle("fail", func(context.Context, *rpc.Request) error { return rpc.Aborted })
		w.server.Handle("header", func(ctx context.Context, r *rpc.Request) error {
			return r.Reply(ctx, rpc.Message{Body: r.Header})
		})
		for _, m := range boundaryMessages() {
			reply := patterned(2, 3, 4)
			NoError(w, w.client.Call(w.ctx, "nothing", m, &reply))
			expectMessage(w, reply, rpc.Message{})
			expectFailure(w, w.client.Call(w.ctx, "fail", m, &reply), rpc.Aborted, false)
			NoError(w, w.client.Call(w.ctx, "header", m, nil))
		}
	})
}

func TestCallFillsTheMemoryOfTheReplyAndNothingBeyondItsLength(t *testing.T) {
	bothModes(t, func(w *world) {
		const margin = 64
		before := patterned(3, 1<<20+margin, 1<<20+1+margin)
		for _, m := range boundaryMessages() {
			header, body := bytes.Clone(before.Header[:len(m.Header)+margin]), bytes.Clone(before.Body[:len(m.Body)+margin])
			reply := rpc.Message{Header: header[:1], Body: body}
			NoError(w, w.client.Call(w.ctx, "echo", m, &reply))
			h, b := len(reply.Header), len(reply.Body)
			expectMessage(w, rpc.Message{Header: header[:h], Body: body[:b]}, m)
			expectMessage(w, rpc.Message{Header: header[h:], Body: body[b:]},
				rpc.Message{Header: before.Header[h:][:margin], Body: before.Body[b:][:margin]})
		}
	})
}

func TestTheReplyMayHaveTheMemoryOfTheRequest(t *testing.T) {
	bothModes(t, func(w *world) {
		for _, size := range bodySizes {
			m := patterned(4, 10, size)
			NoError(w, w.client.Call(w.ctx, "echo", m, &m))
			expectMessage(w, m, patterned(4, 10, size))
		}
	})
}

func TestConcurrentCallersGetTheirOwnReplies(t *testing.T) {
	bothModes(t, func(w *world) {
		var results []<-chan error
		for caller := range 16 {
			results = append(results, Go(func() error {
				for i := range Rounds(16) {
					request, reply := patterned(uint64(caller<<16+i), 8, bodySizes[(caller+i)%4]/(1+i%5)), rpc.Message{}
					if err := w.client.Call(w.ctx, "echo", request, &reply); err != nil || !sameMessage(reply, request) {
						return errors.Join(errors.New("the call has not got its reply"), err)
					}
				}
				return nil
			}))
		}
		awaitAll(w, results)
	})
}

func awaitAll(t testing.TB, results []<-chan error) {
	t.Helper()
	for _, result := range results {
		NoError(t, Await(t, result))
	}
}

func TestAQuickMethodRunsInlineUntilItBlocks(t *testing.T) {
	if InGuest() {
		t.Skip("an emulated processor may have no quick methods")
	}
	cleanly(t, nil, nil, func(w *world) {
		inline, g := make(chan bool, 1), w.handleGate("unused")
		w.server.Handle("m", func(ctx context.Context, r *rpc.Request) error {
			if inline <- r.RunsInline(); r.Len > 0 {
				return g.pass(ctx, r)
			}
			return nil
		})
		runsInline := func() bool {
			NoError(w, w.callWith("m", 0))
			return Await(w, inline)
		}
		Equal(w, "the first call runs inline", runsInline(), false)
		Eventually(w, "a call runs inline", runsInline)
		w.awaitClean()
		w.server.SetQuick(true)
		blocked := goCall(w.ctx, w.client, "m", 1)
		Equal(w, "the call that blocks runs inline", Await(w, inline), true)
		Equal(w, "the next call runs inline", runsInline(), false)
		g.open()
		NoError(w, Await(w, blocked))
	})
}

func TestMisuseOfARequestGivesAnError(t *testing.T) {
	bothModes(t, func(w *world) {
		errs := make(chan error, 4)
		w.server.Handle("m", func(ctx context.Context, r *rpc.Request) error {
			body := make([]byte, r.Len)
			errs <- r.ReadBody(ctx, body[1:])
			errs <- failure(r.Stream())
			err := r.ReadBody(ctx, body)
			errs <- failure(r.Body(ctx))
			err = errors.Join(err, r.Reply(ctx, rpc.Message{Body: body}))
			errs <- r.Reply(ctx, rpc.Message{})
			return errors.Join(err, errors.New("an error after the reply"))
		})
		for _, size := range []int{piecesBody, wholeBody} {
			request, reply := patterned(5, 0, size), rpc.Message{}
			NoError(w, w.client.Call(w.ctx, "m", request, &reply))
			expectMessage(w, reply, request)
			ErrorIs(w, Await(w, errs), io.ErrShortBuffer)
			for range 3 {
				ErrorIs(w, Await(w, errs), rpc.FailedPrecondition)
			}
		}
	})
}

func TestCallFuncReturnsTheErrorOfItsFunction(t *testing.T) {
	cleanly(t, nil, nil, func(w *world) {
		own := errors.New("the function's own error")
		ErrorIs(w, w.client.CallFunc(w.ctx, "echo", sized(wholeBody), func(rpc.Message) error { return own }), own)
	})
}

func TestAMessageOverTheDefaultLimitGivesAClearError(t *testing.T) {
	const limit = 64 << 20
	huge := Repeating(t, 1<<20, 65)[:limit+1]
	expectTooLarge := func(w *world, err error, notDelivered bool) {
		w.Helper()
		expectFailure(w, err, rpc.ResourceExhausted, notDelivered)
		ErrorIs(w, err, rpc.ErrTooLarge)
		ErrorSays(w, err, "MaxMessage", fmt.Sprint(limit), fmt.Sprint(limit+1))
	}
	bothModes(t, func(w *world) {
		w.server.Handle("nothing", func(context.Context, *rpc.Request) error { return nil })
		w.server.Handle("reply", func(ctx context.Context, r *rpc.Request) error {
			_ = r.Reply(ctx, rpc.Message{Body: huge}) // the caller must learn of it all the same
			return nil
		})
		w.server.Handle("stream", echoStream)
		NoError(w, w.client.Call(w.ctx, "nothing", rpc.Message{Body: huge[:limit]}, nil))
		expectTooLarge(w, w.client.Call(w.ctx, "echo", rpc.Message{Body: huge}, nil), true)
		expectTooLarge(w, w.client.Call(w.ctx, "echo", rpc.Message{Header: huge}, nil), true)
		expectTooLarge(w, w.callWith("reply", 0), false)
		expectTooLarge(w, w.openStream("reply").Recv(new(rpc.Message)), false)
		expectTooLarge(w, failure(w.client.Buffer(w.ctx, limit+1)), false)
		s := w.openStream("stream")
		expectTooLarge(w, s.Send(rpc.Message{Body: huge}), false)
		w.expectStreamEcho(s, sized(shortBody))
		NoError(w, s.Close())
	})
}

func TestEachEndHasItsOwnMaxMessage(t *testing.T) {
	cleanly(t, &rpc.ServerConfig{MaxMessage: 100}, &rpc.ClientConfig{MaxMessage: 10}, func(w *world) {
		w.server.Handle("fail", func(context.Context, *rpc.Request) error { return errors.New(strings.Repeat("x", 1000)) })
		expectEcho(w, w.client, 10)
		expectFailure(w, w.callWith("echo", 11), rpc.ResourceExhausted, false)
		expectFailure(w, w.callWith("echo", 101), rpc.ResourceExhausted, true)
		ErrorSays(w, w.callWith("fail", 0), strings.Repeat("x", 1000))
	})
}

func TestABodyMayBeLongerThan4GiB(t *testing.T) {
	if InGuest() || bits.UintSize < 64 || sys.Race {
		t.Skip("this test needs 64 bits and a fast copy")
	}
	Long(t)
	const lap, laps = 16 << 20, 257
	source, atServer, atClient := Repeating(t, lap, laps), Repeating(t, lap, laps), Repeating(t, lap, laps)
	size := len(source)
	copy(source, Pattern(1, lap))
	copy(source[size-lap:], Pattern(2, lap))
	cleanly(t, &rpc.ServerConfig{MaxMessage: size}, &rpc.ClientConfig{MaxMessage: size}, func(w *world) {
		for _, buf := range [][]byte{atServer, atClient} {
			clear(buf[size-2*lap:])
		}
		w.server.Handle("m", func(ctx context.Context, r *rpc.Request) error {
			if err := r.ReadBody(ctx, atServer); err != nil {
				return err
			}
			return r.Reply(ctx, rpc.Message{Body: atServer[:r.Len]})
		})
		reply := rpc.Message{Body: atClient}
		NoError(w, w.client.Call(w.ctx, "m", rpc.Message{Body: source}, &reply))
		Equal(w, "the length of the reply", len(reply.Body), size)
		Equal(w, "its end is that of the request", bytes.Equal(atClient[size-2*lap:], source[size-2*lap:]), true)
	})
}

func TestLongBodiesCrossTheRDMADevice(t *testing.T) {
	const size = 2 << 20
	w := newWorld(t, ways[0], nil, nil)
	CrossesDevice(t, 2*size, func() { expectEcho(w, w.client, size) })
}

// inPlace reports whether a body lies in the pool of its sender.
func inPlace(body []byte) bool { return InMapping(body, "memfd:weft-region") }

func filledBuffer(ctx context.Context, c *rpc.Client, seed uint64, size int) rpc.Buffer {
	b := Must(c.Buffer(ctx, size))
	copy(b.Bytes, Pattern(seed, size))
	return b
}

func TestBuffersAreNotCopiedOnSharedMemory(t *testing.T) {
	bothModes(t, func(w *world) {
		check := func(body []byte, seed uint64) error {
			if !bytes.Equal(body, Pattern(seed, len(body))) || inPlace(body) != (w.name == "shm") {
				return fmt.Errorf("a body of %d bytes is wrong, or in the wrong place", len(body))
			}
			return nil
		}
		w.server.Handle("m", func(ctx context.Context, r *rpc.Request) error {
			b := filledBuffer(ctx, r.Caller(), 2, r.Len)
			defer b.Release()
			if err := check(Must(r.Body(ctx)), 1); err != nil {
				return err
			}
			return r.Reply(ctx, rpc.Message{Body: b.Bytes})
		})
		for _, size := range []int{rpc.MaxInline + 1, piecesBody, wholeBody} {
			b, use := filledBuffer(w.ctx, w.client, 1, size+10), func(m rpc.Message) error { return check(m.Body, 2) }
			NoError(w, w.client.CallFunc(w.ctx, "m", rpc.Message{Body: b.Bytes[:size]}, use))
			NoError(w, w.client.CallFunc(w.ctx, "m", rpc.Message{Body: b.Bytes[:size:size]}, use))
			NoError(w, Must(w.client.Open(w.ctx, "m", rpc.Message{Body: b.Bytes})).RecvFunc(use))
			b.Release()
		}
		NoError(w, w.client.Close()) // which ends the streams
		w.client = newClient(w, w.addr, nil)
	})
}

func TestBuffersReturnToTheirPoolHoweverTheCallEnds(t *testing.T) {
	const size, inPool = 16 << 20, 4
	bothModes(t, func(w *world) {
		w.server.Handle("fail", func(ctx context.Context, r *rpc.Request) error { return errors.Join(rpc.Aborted, failure(r.Body(ctx))) })
		g := w.handleGate("gate")
		for _, method := range []string{"fail", "unknown", "gate"} {
			b := Must(w.client.Buffer(w.ctx, size))
			ctx, cancel := context.WithCancel(w.ctx)
			result := Go(func() error { return w.client.Call(ctx, method, rpc.Message{Body: b.Bytes[:wholeBody]}, nil) })
			if method == "gate" {
				Await(w, g.entered)
				cancel()
			}
			Equal(w, "the call has failed", Await(w, result) != nil, true)
			cancel()
			b.Release()
		}
		for range inPool {
			defer Must(w.client.Buffer(w.ctx, size)).Release()
		}
		expectFailure(w, failure(w.client.Buffer(Briefly(w), size)), rpc.DeadlineExceeded, false)
		rpc.Buffer{}.Release()
	})
}

func TestTheEmptyNameHandlesAllOtherMethods(t *testing.T) {
	bothModes(t, func(w *world) {
		for _, m := range boundaryMessages() {
			err := w.client.Call(w.ctx, "missing", m, nil)
			expectFailure(w, err, rpc.Unimplemented, true)
			ErrorIs(w, err, rpc.ErrUnknownMethod)
			ErrorSays(w, err, `"missing"`)
		}
		ErrorIs(w, w.openStream("missing").Recv(new(rpc.Message)), rpc.ErrUnknownMethod)
		w.server.Handle("", func(ctx context.Context, r *rpc.Request) error {
			return r.Reply(ctx, rpc.Message{Body: []byte(r.Method)})
		})
		for _, method := range []string{"missing", ""} {
			var reply rpc.Message
			NoError(w, w.client.Call(w.ctx, method, rpc.Message{}, &reply))
			Equal(w, "the method", string(reply.Body), method)
		}
		expectEcho(w, w.client, shortBody)
		expectFailure(w, w.callWith(strings.Repeat("m", rpc.MaxMethod+1), 0), rpc.InvalidArgument, true)
	})
}

func TestCallsGoBackAndForthOverOneConnection(t *testing.T) {
	bothModes(t, func(w *world) {
		bounce := func(ctx context.Context, r *rpc.Request) error {
			depth := binary.LittleEndian.Uint32(r.Header)
			if depth == 0 {
				return echo(ctx, r)
			}
			request := rpc.Message{Header: binary.LittleEndian.AppendUint32(nil, depth-1), Body: Must(r.Body(ctx))}
			w.server.SetQuick(r.RunsInline() || depth%4 == 1)
			return r.Caller().CallFunc(ctx, "bounce", request, func(reply rpc.Message) error { return r.Reply(ctx, reply) })
		}
		w.server.Handle("bounce", bounce)
		w.client.Handle("bounce", bounce)
		for _, size := range bodySizes {
			request, reply := rpc.Message{Header: []byte{6, 0, 0, 0}, Body: Pattern(6, size)}, rpc.Message{}
			NoError(w, w.client.Call(w.ctx, "bounce", request, &reply))
			expectMessage(w, reply, rpc.Message{Header: make([]byte, 4), Body: request.Body})
		}
	})
}

func TestTheClientOfACallerOutlivesTheHandler(t *testing.T) {
	cleanly(t, nil, nil, func(w *world) {
		back := w.callerOf(w.client)
		w.client.Handle("echo", echo)
		expectEcho(w, back, wholeBody)
		ErrorIs(w, back.Call(w.ctx, "missing", rpc.Message{}, nil), rpc.ErrUnknownMethod)
		peer := Must(back.Connect(w.ctx))
		NoError(w, w.client.Close())
		Await(w, peer.Done())
		err := back.Call(w.ctx, "echo", rpc.Message{}, nil)
		expectFailure(w, err, rpc.Unavailable, true)
		ErrorIs(w, err, weft.ErrPeerLost)
	})
}

// callerOf returns the client with which the server calls c.
func (w *world) callerOf(c *rpc.Client) *rpc.Client {
	callers := make(chan *rpc.Client, 1)
	method := fmt.Sprint(callers)
	w.server.Handle(method, func(_ context.Context, r *rpc.Request) error {
		callers <- r.Caller()
		return nil
	})
	NoError(w, c.Call(w.ctx, method, rpc.Message{}, nil))
	return Await(w, callers)
}
