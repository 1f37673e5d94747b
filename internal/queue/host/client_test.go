package host

import (
	"encoding/binary"
	"encoding/json"
	"testing"

	"go.uber.org/goleak"

	"github.com/weft/weft"
	"github.com/weft/weft/internal/queue/codec"
	"github.com/weft/weft/internal/testenv"
)

func TestMain(m *testing.M) {
	testenv.Seed()
	goleak.VerifyTestMain(m)
}

func openDomain(tb testing.TB) *weft.Domain {
	d := testenv.Must(weft.Open(nil))
	tb.Cleanup(func() { _ = d.Close() })
	return d
}

func newHost(tb testing.TB, cfg Config) *Host {
	h := testenv.Must(New(openDomain(tb), cfg))
	tb.Cleanup(func() { _ = h.Close() })
	return h
}

// A client sends requests straight to the host, so that any number can be parked with no goroutine. Its methods panic
// on an error unless they return one.
type client struct {
	Local
	lastHandle, lastParked uint64
}

func connect(h *Host) *client {
	return &client{Local: h.Connect(Observer{Notice: func([]byte) {}, Fail: func(error) {}}), lastParked: 1}
}

func requestOf(o codec.Op, handle uint64, words ...uint64) codec.Encoder {
	var e codec.Encoder
	for _, word := range append([]uint64{handle<<8 | uint64(o)}, words...) {
		e.Uint64(word)
	}
	return e
}

func (c *client) send(tag uint64, request []byte) *Call {
	c.host.mu.Lock()
	defer c.host.mu.Unlock()
	k := new(Call)
	c.host.serve(c.session, tag, request, k)
	return k
}

// park sends a request that may wait.
func (c *client) park(request []byte) *Call {
	c.lastParked++
	return c.send(c.lastParked, request)
}

func (k *Call) outcome() (*codec.Decoder, error) {
	if !k.answered {
		return nil, errParked
	}
	return &codec.Decoder{Data: k.Reply, At: codec.ReplyStart}, codec.DecodeOutcome(binary.LittleEndian.Uint16(k.Reply), k.Reply[codec.ReplyStart:])
}

func (c *client) ask(request []byte) (*codec.Decoder, error) { return c.send(1, request).outcome() }

func (c *client) open(o codec.Op, name string, arguments func(*codec.Encoder)) (handle uint64, err error) {
	c.lastHandle++
	request := requestOf(o, c.lastHandle)
	request.Bytes([]byte(name))
	arguments(&request)
	_, err = c.ask(request)
	return c.lastHandle, err
}

func (c *client) create(name string, s codec.Settings) (handle uint64) {
	return testenv.Must(c.open(codec.OpCreate, name, s.Encode))
}

func (c *client) attach(name string) (handle uint64, err error) {
	return c.open(codec.OpAttach, name, func(*codec.Encoder) {})
}

func inlinePut(handle, acks uint64, data []byte) []byte {
	request := requestOf(codec.OpPut, handle, codec.Flagged(true, acks))
	request.Uint32(codec.Sizes(0, len(data)))
	return append(request, data...)
}

func pooledPut(handle, acks, buffer uint64, size int) []byte {
	request := requestOf(codec.OpPut, handle, codec.Flagged(true, acks))
	request.Uint32(codec.Sizes(0, codec.PayloadPooled))
	request.Uint64(buffer)
	request.Size(size)
	return request
}

func (c *client) put(handle uint64, data string) {
	testenv.Must(c.ask(inlinePut(handle, 0, []byte(data))))
}

func (c *client) take(handle uint64, size int) (hold uint64) {
	return testenv.Must(c.ask(requestOf(codec.OpTake, handle, codec.Flagged(false, size)))).Uint64()
}

func (c *client) putBuffer(handle, buffer uint64) {
	testenv.Must(c.ask(pooledPut(handle, 0, buffer, c.holds.find(buffer).block.size)))
}

// tryGet returns the hold on the next item, or 0.
func (c *client) tryGet(handle uint64) (hold uint64, deliveries int) {
	results, err := c.ask(requestOf(codec.OpGet, handle, codec.Flagged(false, 1)))
	if err != nil {
		return 0, 0
	}
	return results.Uint64(), int(binary.LittleEndian.Uint32(results.Take(4)))
}

// hold puts an item to an empty queue, and gets it.
func (c *client) hold(handle uint64) (hold uint64) {
	c.put(handle, "x")
	hold, _ = c.tryGet(handle)
	return hold
}

func (c *client) release(v codec.Verdict, holds ...uint64) error {
	_, err := c.ask(requestOf(codec.OpRelease, uint64(v), holds...))
	return err
}

func (c *client) command(o codec.Op, handle uint64, words ...uint64) {
	testenv.Must(c.ask(requestOf(o, handle, words...)))
}

func (c *client) status(handle uint64) (s codec.Status) {
	testenv.Must(0, json.Unmarshal(testenv.Must(c.ask(requestOf(codec.OpStatus, handle))).Bytes(), &s))
	return s
}
