package queue

import (
	"cmp"
	"context"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"reflect"
	"strings"
	"testing"

	"github.com/weft/weft"
	"github.com/weft/weft/internal/queue/codec"
	"github.com/weft/weft/internal/testenv"
)

// These tests spell out version 1, which every later build must go on speaking. Add to them, and change nothing.

const (
	zero = " 0000000000000000 "  // also the start of a reply that has succeeded
	one  = " 00000000 01000000 " // and of one that counts one thing

	// SHA-256 of "p", "g" and "m".
	putToken    = " 148de9c5a7a44d19e56cd9ae1a554bf67847afb0c58f6e12fa29ac7ddfca9940 "
	getToken    = " cd0aa9856147b6c5b4ff2b7dfee5da20aa38253099ef1b4a64aced233c9afe29 "
	manageToken = " 62c66a7a5dd70c3146618063c344e531e6d4b59e379808443ce962b3abd63c5a "
)

// A relay stands between a client and a host, and is a peer of version 1 to each.
type relay struct {
	*testing.T
	ctx              context.Context
	client           *Client
	toClient, toHost relayEnd
	tag              uint64 // of the last request
}

type relayEnd struct {
	endpoint *weft.Endpoint
	peer     *weft.Peer
}

const anyPort = "tcp://127.0.0.1:0"

func newRelay(t *testing.T) *relay {
	d, r, arrived := openDomain(t), &relay{T: t, ctx: testenv.Context(t)}, make(chan *weft.Peer, 1)
	e := testenv.Must(d.NewEndpoint(&weft.EndpointConfig{Name: "weft queue 1", Accept: func(p *weft.Peer) error {
		arrived <- p
		return nil
	}}))
	r.client = testenv.Must(Dial(r.ctx, d, testenv.Must(e.Listen(anyPort)).Addr().String(), &ClientConfig{Grace: testenv.Patience}))
	r.toClient = relayEnd{e, testenv.Await(t, arrived)}
	r.toHost = relayEnd{e, testenv.Must(e.Dial(r.ctx, testenv.Must(testenv.Must(NewHost(d, nil)).Listen(anyPort)).Addr().String()))}
	testenv.Equal(t, "the names", r.toClient.peer.Info().Name+", "+r.toHost.peer.Info().Name, "weft queue 1, weft queue 1")
	return r
}

func (r *relay) hear(from relayEnd, tag, ignore uint64) (uint64, []byte) {
	r.Helper()
	buf := make([]byte, 16384)
	m, err := from.endpoint.Recv(r.ctx, weft.Match{From: from.peer, Tag: tag, Ignore: ignore}, buf)
	testenv.NoError(r, err)
	return m.Tag, buf[:m.Len]
}

// request checks the client's next one, and passes it on.
func (r *relay) request(want string) {
	r.Helper()
	var got []byte
	r.tag, got = r.hear(r.toClient, 0, ^uint64(0))
	testenv.SameBytes(r, "the request", got, want)
	testenv.NoError(r, r.toHost.peer.Send(r.ctx, r.tag, got))
}

// answer checks how the host's next message with this tag begins, and returns all of it.
func (r *relay) answer(tag uint64, start string) []byte {
	r.Helper()
	_, got := r.hear(r.toHost, tag, 0)
	testenv.SameBytes(r, "the host's message", got[:min(len(got), len(testenv.Unhex(start)))], start)
	return got
}

func (r *relay) tell(tag uint64, message []byte) {
	testenv.NoError(r, r.toClient.peer.Send(r.ctx, tag, message))
}

// pass gives the client only these bytes of the host's next message. Behind them may be a text, or new fields.
func (r *relay) pass(tag uint64, want string) {
	r.Helper()
	r.answer(tag, want)
	r.tell(tag, testenv.Unhex(want))
}

// call returns the error of f, which makes one exchange.
func (r *relay) call(f func() error, request, reply string) error {
	r.Helper()
	result := testenv.Go(f)
	r.request(request)
	r.pass(r.tag, reply)
	return testenv.Await(r, result)
}

// ask has the relay itself make a request.
func (r *relay) ask(request, reply string) {
	r.Helper()
	testenv.NoError(r, r.toHost.peer.Send(r.ctx, 8192, testenv.Unhex(request)))
	r.answer(8192, reply)
}

// into makes a call of f, which keeps its result.
func into[T any](result *T, f func() (T, error)) func() error {
	return func() (err error) {
		*result, err = f()
		return err
	}
}

func awaiting(event <-chan struct{}) func() error {
	return func() error {
		<-event
		return nil
	}
}

// open returns handles 1 and 2 to the queue "q", and 3 to "r".
func (r *relay) open() (q, putter, other *Queue) {
	cfg := &Config{
		MaxItems: 2, MaxBytes: 0x300, MaxItemSize: 0x100, PoolBytes: 0x1000, WhenFull: Fail, MaxAge: 1 << 48,
		Tokens: Tokens{Put: "p", Get: "g", Manage: "m"},
	}
	testenv.NoError(r, r.call(into(&q, func() (*Queue, error) { return r.client.Create(r.ctx, "q", cfg) }),
		"02 01000000000000 0100 71 0200000000000000 0003000000000000 0001000000000000"+zero+"0010000000000000 01 0000000000000100"+
			zero+zero+putToken+getToken+manageToken,
		zero+"07 0001000000000000"))
	testenv.NoError(r, r.call(into(&putter, func() (*Queue, error) { return r.client.Attach(r.ctx, "q", "p") }),
		"03 02000000000000 0100 71"+putToken, zero+"01 0001000000000000"))
	cfg = &Config{MaxBytes: 0x80, MaxDeliveries: 5, DeadLetter: putter, SharePool: q}
	testenv.NoError(r, r.call(into(&other, func() (*Queue, error) { return r.client.Create(r.ctx, "r", cfg) }),
		"02 03000000000000 0100 72"+zero+"8000000000000000"+zero+"0500000000000000"+zero+"00"+zero+
			"0200000000000000 0100000000000000"+strings.Repeat(zero, 12),
		zero+"07 8000000000000000"))
	testenv.Equal(r, "the handles", fmt.Sprint(q.Rights(), putter.Rights(), q.MaxItemSize()), "put|get|manage put 256")
	return q, putter, other
}

func (r *relay) take(q *Queue) (b *Buffer) {
	taken := testenv.Go(into(&b, func() (*Buffer, error) { return q.NewBuffer(r.ctx, 4) }))
	r.request("0b 01000000000000 0900000000000000")
	r.pass(r.tag, one+"0100000000000000 00000000 0000 ffff 0100000000000000"+zero+"0400000000000000")
	r.request("0c 00000000000000 0100000000000000")
	r.tell(r.tag, r.answer(r.tag, zero+"1100 01")) // the key is random, and good through any endpoint of the domain
	testenv.NoError(r, testenv.Await(r, taken))
	return b
}

func TestTheItemsOfVersion1(t *testing.T) {
	r := newRelay(t)
	q, _, other := r.open()
	testenv.NoError(t, r.call(awaiting(q.NotFull(Entry{Data: []byte("abc")})), "12 01000000000000 0600000000000000", zero))
	b, n := r.take(q), 0
	copy(b.Bytes(), "wxyz")
	entries := []Entry{{Header: []byte("h"), Data: []byte("ab")}, {Buffer: b}, {Data: []byte("c")}}
	testenv.ErrorIs(t, r.call(into(&n, func() (int, error) { return q.PutBatch(r.ctx, entries) }),
		"0d 01000000000000 0100000000000000  0100 0200 68 6162  0000 ffff 0100000000000000 0400000000000000  0000 0100 63",
		"02000000 02000000"), ErrFull)
	testenv.Equal(t, "entries put", n, 2)
	testenv.NoError(t, r.call(awaiting(q.NotEmpty()), "11 01000000000000"+zero, zero))

	var items [3]Item
	expect := func(it Item, want string) {
		t.Helper()
		testenv.Equal(t, "the item", fmt.Sprintf("%s %s %d", it.Header, it.Data, it.Deliveries), want)
	}
	testenv.NoError(t, r.call(into(&items[0], func() (Item, error) { return q.Peek(r.ctx) }),
		"0f 01000000000000", one+zero+"00000000 0100 0200 68 6162"))
	expect(items[0], "h ab 0")
	testenv.NoError(t, r.call(into(&n, func() (int, error) { return q.GetBatch(r.ctx, items[:]) }),
		"0e 01000000000000 0700000000000000", `00000000 02000000
		0100000001000000 01000000 0100 0200 68 6162
		0200000000000000 01000000 0000 ffff 0100000000000000 0000000000000000 0400000000000000`))
	expect(items[0], "h ab 1")
	expect(items[1], " wxyz 1")
	testenv.NoError(t, r.call(func() error { return items[1].Forward(r.ctx, other, []byte("i")) },
		"0d 03000000000000 0500000000000000 0100 feff 69", one))
	testenv.NoError(t, r.call(func() error { return items[0].Return(r.ctx) }, "10 02000000000000 0100000001000000", zero))
	testenv.NoError(t, r.call(into(&items[0], func() (Item, error) { return q.TryGet(r.ctx) }),
		"0e 01000000000000 0200000000000000", one+"0100000002000000 02000000 0100 0200 68 6162"))
	expect(items[0], "h ab 2")
	testenv.NoError(t, r.call(func() error { return items[0].Ack(r.ctx) }, "10 01000000000000 0100000002000000", zero))

	ctx, cancel := context.WithCancel(r.ctx)
	cancelled := testenv.Go(into(&items[0], func() (Item, error) { return q.Get(ctx) }))
	r.request("0e 01000000000000 0300000000000000")
	cancel()
	r.request("01 00000000000000")
	r.pass(r.tag, "05000000 00000000")
	testenv.ErrorIs(t, testenv.Await(t, cancelled), context.Canceled)
}

func TestTheManagementOfVersion1(t *testing.T) {
	r := newRelay(t)
	q, putter, other := r.open()
	testenv.NoError(t, r.call(r.take(q).Release, "10 02000000000000 0100000000000000", zero))
	testenv.NoError(t, r.call(func() error { return other.Bind(r.ctx, putter) }, "09 03000000000000 0200000000000000", zero))
	testenv.NoError(t, r.call(func() error { return other.Unbind(r.ctx, putter) }, "0a 03000000000000 0200000000000000", zero))
	testenv.NoError(t, r.call(func() error { return q.CloseWrite(r.ctx) }, "08 01000000000000", zero))
	testenv.NoError(t, r.call(putter.Close, "04 02000000000000", zero))

	r.ask("07 03000000000000", zero)
	r.pass(0, "01 0300000000000000")
	testenv.Await(t, other.Done())
	testenv.NoError(t, r.call(func() error { return q.Destroy(r.ctx) }, "07 01000000000000", zero))
	r.pass(0, "01 0100000000000000")
	r.pass(0, "02 0100000000000000")
}

func TestTheStatusOfVersion1(t *testing.T) {
	const text = `{"name":"q","generation":"0a","max_items":1,"max_bytes":2,"max_item_size_bytes":3,"when_full":"overwrite","max_age_ns":4,
		"max_deliveries":5,"dead_letter":"d","routes":["r"],"write_closed":true,"depth":6,"unacknowledged":7,"bytes":8,"pool_bytes":9,
		"pool_free_bytes":10,"clients":11,"waiting_puts":12,"waiting_gets":13,"puts":14,"gets":15,"redeliveries":16,"acks":17,"routed":18,
		"dead_lettered":19,"overwritten":20,"expired":21,"exhausted":22,"not_empty_events":23,"not_full_events":24}`
	want := Status{
		Name: "q", Generation: "0a", MaxItems: 1, MaxBytes: 2, MaxItemSize: 3, WhenFull: Overwrite, MaxAge: 4,
		MaxDeliveries: 5, DeadLetter: "d", Routes: []string{"r"}, WriteClosed: true, Depth: 6, Unacknowledged: 7, Bytes: 8, PoolBytes: 9,
		PoolFree: 10, Clients: 11, WaitingPuts: 12, WaitingGets: 13, Counts: Counts{
			Puts: 14, Gets: 15, Redeliveries: 16, Acks: 17, Routed: 18,
			DeadLettered: 19, Overwritten: 20, Expired: 21, Exhausted: 22, NotEmptyEvents: 23, NotFullEvents: 24,
		},
	}
	r := newRelay(t)
	q, _, _ := r.open()
	// The host's has a random generation. The client gets the one above, with a field of a later build's.
	exchange := func(request string) {
		r.request(request)
		var s Status
		results := r.answer(r.tag, zero)[8:]
		testenv.NoError(t, json.Unmarshal(results[2:][:binary.LittleEndian.Uint16(results)], &s))
		testenv.Equal(t, "the host's first queue", fmt.Sprint(s.Name, " ", s.MaxItems, s.WhenFull), "q 2 fail")
		later := `{"later":1,` + text[1:]
		r.tell(r.tag, append(binary.LittleEndian.AppendUint16(testenv.Unhex(zero), uint16(len(later))), later...))
	}
	var got Status
	done := testenv.Go(into(&got, func() (Status, error) { return q.Status(r.ctx) }))
	exchange("06 01000000000000")
	testenv.NoError(t, testenv.Await(t, done))
	var all []Status
	done = testenv.Go(into(&all, func() ([]Status, error) { return r.client.List(r.ctx) }))
	exchange("05 00000000000000 0000")
	r.request("05 00000000000000 0100 71")
	r.pass(r.tag, zero)
	testenv.NoError(t, testenv.Await(t, done))
	testenv.Equal(t, "both are read as written", reflect.DeepEqual(append(all, got), []Status{want, want}), true)
}

func TestTheNumbersOfVersion1(t *testing.T) {
	for code, err := range []error{
		0: nil, 1: codec.ErrHost, 2: ErrFull, 3: ErrEmpty, 4: io.EOF, 5: context.Canceled, 6: ErrNotFound, 7: ErrExists, 8: ErrInvalid,
		9: ErrWriteClosed, 10: ErrNotHeld, 11: ErrDestroyed, 12: ErrHostLost, 13: net.ErrClosed, 14: weft.ErrDenied,
		15: weft.ErrOutOfRange, 16: weft.ErrProtocol, 17: errors.ErrUnsupported,
	} {
		sent, _ := codec.EncodeOutcome(err)
		testenv.Equal(t, fmt.Sprint("the outcome of ", err), int(sent), code)
		testenv.Equal(t, "the error of that", codec.DecodeOutcome(sent, nil), err)
	}
	testenv.Equal(t, "the verdicts", fmt.Sprint(codec.Acknowledged, codec.Returned, codec.Unseen), "1 2 3")
	testenv.Equal(t, "the rights", fmt.Sprintf("%d %d %d", CanPut, CanGet, CanManage), "1 2 4")
	testenv.Equal(t, "the policies", fmt.Sprintf("%d %[1]v %d %[2]v %d %[3]v", Block, Fail, Overwrite), "0 block 1 fail 2 overwrite")
	testenv.Equal(t, "the limits", fmt.Sprint(codec.MaxMessage, codec.MaxNotice, codec.ReserveTag, MaxName, MaxHeader, InlineSize), "16384 64 8193 128 256 8192")
}

func TestTheAdditionsOfTheSecondRelease(t *testing.T) {
	r := newRelay(t)
	var q *Queue
	ensured := testenv.Go(into(&q, func() (*Queue, error) { return r.client.Ensure(r.ctx, "q", &Config{MaxHold: 1 << 48}) }))
	r.request("13 01000000000000 0100 71" + strings.Repeat("00", 161) + "0000000000000100")
	reply := r.answer(r.tag, zero+"07 0000000400000000 1000")
	r.tell(r.tag, reply)
	testenv.NoError(t, testenv.Await(t, ensured))
	testenv.Equal(t, "the generation", q.generation, string(reply[19:35]))
	testenv.SameBytes(t, "the limit", reply[35:], "0000000000000100")

	r.ask("16 00000000000000 0100 6e", zero)
	r.ask("0d 01000000000000"+zero+"0000 0000", one)
	var item Item
	testenv.NoError(t, r.call(into(&item, func() (Item, error) { return q.Get(r.ctx) }),
		"0e 01000000000000 0300000000000000 01", one+"0100000000000000 01000000 0000 0000"))
	testenv.NoError(t, r.call(func() error { return item.Extend(r.ctx) }, "14 00000000000000 0100000000000000", zero))
	testenv.NoError(t, r.call(func() error { return item.Requeue(r.ctx) }, "10 04000000000000 0100000000000000", zero))
	testenv.ErrorIs(t, r.call(func() error { return q.Evict(r.ctx, "c") }, "15 01000000000000 0100 63", "06000000 00000000"), ErrNotFound)
	r.tell(0, testenv.Unhex("01 0100000000000000 01"))
	testenv.Await(t, q.Done())
	testenv.ErrorIs(t, q.Err(), ErrEvicted)

	for code, err := range map[uint16]error{0x010a: ErrHoldExpired, 0x020b: ErrEvicted} {
		sent, _ := codec.EncodeOutcome(err)
		testenv.Equal(t, fmt.Sprint("the outcome of ", err), sent, code)
		testenv.Equal(t, "the error of that", codec.DecodeOutcome(code, nil), err)
	}
	testenv.Equal(t, "an outcome with an unknown detail", codec.DecodeOutcome(0xff0a, nil), ErrNotHeld)
}

// A put that has no reply may have gone in, unless the host has said that it answered all that did.
func TestAHostThatStopsLeavesNoOutcomeUnknown(t *testing.T) {
	for _, notice := range []bool{false, true} {
		r := newRelay(t)
		q, _, _ := r.open()
		put := testenv.Go(func() error { return q.PutBytes(r.ctx, nil) })
		r.hear(r.toClient, 0, ^uint64(0))
		if notice {
			r.tell(0, testenv.Unhex("03"+zero))
		}
		testenv.NoError(t, r.toClient.peer.Close())
		err := testenv.Await(t, put)
		testenv.ErrorIs(t, err, ErrHostLost)
		testenv.Equal(t, fmt.Sprint("the outcome is unknown, with a notice ", notice), errors.Is(err, ErrOutcomeUnknown), !notice)
	}
}

func TestWhatALaterBuildAddsCostsNoConnection(t *testing.T) {
	r := newRelay(t)
	q, _, _ := r.open()
	create := "02 09000000000000 0100 73" + strings.Repeat("00", 161)
	r.ask("ff 01000000000000", "11000000 00000000")
	r.ask(create+"0001", "11000000 00000000")
	r.ask(create+"0000", zero+"07")

	r.tell(0, testenv.Unhex("ff 0100000000000000"+strings.Repeat("00", 55)))
	put := testenv.Go(func() error { return q.PutBytes(r.ctx, nil) })
	tag, _ := r.hear(r.toClient, 0, ^uint64(0))
	r.tell(tag, append(testenv.Unhex("ff000000 00000000"), "a later error"...))
	testenv.ErrorSays(t, testenv.Await(t, put), "a later error")
	testenv.NoError(t, cmp.Or(r.call(func() error { return q.CloseWrite(r.ctx) }, "08 01000000000000", zero), q.Err()))
}

func TestAMismatchOfVersionsNamesBoth(t *testing.T) {
	ctx, d := testenv.Context(t), openDomain(t)
	later := testenv.Must(d.NewEndpoint(&weft.EndpointConfig{Name: "weft queue 2"}))
	_, err := Dial(ctx, d, testenv.Must(later.Listen(anyPort)).Addr().String(), nil)
	testenv.ErrorSays(t, err, "weft queue 1", "weft queue 2")
	_, err = later.Dial(ctx, testenv.Must(testenv.Must(NewHost(d, nil)).Listen(anyPort)).Addr().String())
	testenv.ErrorSays(t, err, "weft queue 1", "weft queue 2")
}

func TestAGetThatCloseOvertakesSaysSo(t *testing.T) {
	r := newRelay(t)
	q, _, _ := r.open()
	get := testenv.Go(into(new(Item), func() (Item, error) { return q.Get(r.ctx) }))
	tag, _ := r.hear(r.toClient, 0, ^uint64(0))
	r.tell(tag, testenv.Unhex(one+"0100000000000000 01000000 0000 ffff 0100000000000000"+zero+"0400000000000000"))
	askedForKey, _ := r.hear(r.toClient, 0, ^uint64(0))
	testenv.NoError(t, r.call(q.Close, "04 01000000000000", zero))
	r.tell(askedForKey, testenv.Unhex("0a000000 00000000"))
	testenv.ErrorIs(t, testenv.Await(t, get), net.ErrClosed)
}
