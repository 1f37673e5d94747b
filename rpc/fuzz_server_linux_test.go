package rpc_test

import (
	"bytes"
	"slices"
	"testing"

	"go.uber.org/goleak"

	"github.com/weft/weft"
	. "github.com/weft/weft/internal/testenv"
	"github.com/weft/weft/rpc"
)

// The input of FuzzServer is a sequence of records, each of three bytes and what the last says:
//
//	ID<<3 | kind, options, length | bytes
//
// The low three bits of the options are the message's Data.
const (
	optionSync = 8 << iota
	optionLong // the bytes are repeated 256 times
	optionWait // the server handles the messages before this one first
	optionRead // what the server has sent so far is dropped first
)

func fuzzRecord(kind, id, options byte, buf []byte) []byte {
	return append([]byte{id<<3 | kind, options, byte(len(buf))}, buf...)
}

func (p *rawPeer) play(script []byte) {
	for records := 0; len(script) >= 3 && records < 64; records++ {
		tag, options, length := script[0], script[1], min(int(script[2]), len(script)-3)
		m := weft.Outgoing{Tag: uint64(tag), Data: uint64(options & 7), Sync: options&optionSync != 0, Buf: script[3:][:length]}
		if script = script[3+length:]; options&optionLong != 0 {
			m.Buf = bytes.Repeat(m.Buf, 256)
		}
		if options&optionWait != 0 {
			p.awaitHandled()
		}
		if options&optionRead != 0 {
			p.dropReceived()
		}
		p.post(m)
	}
	p.awaitHandled()
}

func (p *rawPeer) dropReceived() {
	for claim, ok := p.endpoint.TryClaim(weft.Any()); ok; claim, ok = p.endpoint.TryClaim(weft.Any()) {
		claim.Discard()
	}
}

func fuzzScripts() [][]byte {
	call := func(id, flags byte, method string, header, body uint64, rest ...byte) []byte {
		return fuzzRecord(rawCall, id, 0, rawHead(flags, method, header, body, rest...))
	}
	part := func(options byte, buf ...byte) []byte { return fuzzRecord(rawToCallee, 1, options, buf) }
	cancel := func(id byte) []byte { return fuzzRecord(rawCancel, id, optionWait, nil) }
	return [][]byte{
		slices.Concat(call(1, 0, "echo", 1, 1, 'h', 'b'), call(2, 0, "unknown", 0, 0), call(3, 0, "long", 0, 0), cancel(3)),
		slices.Concat(call(1, rawHeaderApart|rawBodyApart, "echo", 2, 25600), part(optionSync, 1, 2), part(optionLong, make([]byte, 100)...)),
		slices.Concat(call(1, rawBodyApart|rawPieces, "echo", 0, 4), part(0, 1, 2), part(rawMark), cancel(1)),
		slices.Concat(call(1, rawStream, "mirror", 0, 0), part(0, rawHead(0, "", 0, 1, 'b')...), part(rawMark|optionSync),
			part(optionWait|optionRead, rawHead(rawEnd, "", 0, 0)...), cancel(1)),
		slices.Concat(call(1, 0, "hold", 0, 0), call(2, rawStream, "hold", 0, 0), call(3, rawStream, "ignore", 0, 0), call(4, 0, "hold", 0, 0),
			call(5, 0, "echo", 0, 0), cancel(5), cancel(4), cancel(1), call(2, 0, "echo", 0, 0)),
		slices.Concat(call(1, 0, "back", 0, 0), fuzzRecord(rawToCaller, 1, optionWait, rawHead(rawLast, "", 0, 0)),
			fuzzRecord(rawStop, 0, rawDrained, nil), call(2, 0, "back", 0, 0), fuzzRecord(rawStop, 1, 0, nil)),
		slices.Concat(call(1, rawBodyApart, "ignore", 0, 9), call(2, rawHeaderApart, "ignore", 9, 0), call(1, rawBodyApart, "echo", 0, 9)),
	}
}

// FuzzServer checks that after any messages another client is served, and that nothing is left once their sender has gone.
func FuzzServer(f *testing.F) {
	for i, script := range fuzzScripts() {
		f.Add(script, byte(i), false)
		if !InGuest() { // where no handler may be quick enough
			f.Add(script, byte(i+1), true)
		}
	}
	f.Fuzz(func(t *testing.T, script []byte, wayNumber byte, inline bool) {
		before := goleak.IgnoreCurrent()
		t.Cleanup(func() { goleak.VerifyNone(t, before) })
		server, m := newMeasuredServer(openAbruptDomain(t), 3)
		addr := Must(server.Listen(ways[int(wayNumber)%len(ways)].address)).Addr().String()
		bystander := newClient(t, addr, nil)
		for i := 0; inline && i < 40; i++ {
			for _, method := range []string{"echo", "ignore", "hold"} {
				NoError(t, bystander.Call(Context(t), method, rpc.Message{Header: []byte("never")}, nil))
			}
		}
		p := dialRaw(t, addr, nil).greet()
		p.play(script)
		expectEcho(t, bystander, 40_000)
		p.vanish()
		Eventually(t, "the server has only the bystander", func() bool {
			l := m.load()
			return l.Handlers == 0 && l.Peers == 1
		})
		NoError(t, bystander.Close())
		NoError(t, server.Shutdown(Context(t)))
	})
}
