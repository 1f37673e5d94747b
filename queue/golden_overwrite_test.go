package queue

import (
	"context"
	"strings"
	"testing"

	"github.com/weft/weft/internal/testenv"
)

func TestTheBufferOfALongPutInVersion1(t *testing.T) {
	r := newRelay(t)
	var q *Queue
	cfg := &Config{WhenFull: Overwrite, MaxBytes: 0x4000, PoolBytes: 0x4000}
	testenv.NoError(t, r.call(into(&q, func() (*Queue, error) { return r.client.Create(r.ctx, "q", cfg) }),
		"02 01000000000000 0100 71"+zero+"0040000000000000"+zero+zero+"0040000000000000 02"+strings.Repeat(zero, 15),
		zero+"07 0040000000000000"))
	r.ask("0b 01000000000000 0180000000000000", one+"0100000000000000 00000000")
	r.ask("0d 01000000000000"+zero+"0000 ffff 0100000000000000 0040000000000000", one)

	// The reply crosses a cancellation, and says that one item was overwritten. So the client goes on to ask for the key.
	ctx, cancel := context.WithCancel(r.ctx)
	put := testenv.Go(func() error { return q.PutBytes(ctx, make([]byte, 0x4000)) })
	r.request("0b 01000000000000 0180000000000000 0100000000000000")
	cancel()
	r.request("01 00000000000000")
	r.pass(r.tag, one+"0100000001000000 01000000 0000 ffff 0100000000000000"+zero+"0040000000000000")
	r.request("0c 00000000000000 0100000001000000")
	r.tell(r.tag, r.answer(r.tag, zero+"1100 01"))
	r.request("0d 01000000000000 0100000000000000 0000 ffff 0100000001000000 0040000000000000")
	r.pass(r.tag, one)
	testenv.NoError(t, testenv.Await(t, put))
}
