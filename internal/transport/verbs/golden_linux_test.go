//go:build amd64 || arm64

package verbs

import (
	"fmt"
	"testing"

	"github.com/weft/weft/internal/errs"
	"github.com/weft/weft/internal/ibv"
	. "github.com/weft/weft/internal/testenv"
)

// These tests spell out version 1, which every later build must go on speaking. Add to them, and change nothing.

func TestTheConnectInfoOfVersion1(t *testing.T) {
	const text = "0100 0302 06050400 09080700 00040000 00000800 0a 0b 01 0c00000000000000000000000000000d"
	h := &pendingLink{own: connectInfo{
		Layout: layout, LID: 0x0203, QP: 0x040506, PSN: 0x070809, MTU: 1024, MaxMessage: 1 << 19,
		Reads: 10, ServedReads: 11, Ethernet: true, GID: [16]byte{12, 15: 13},
	}}
	SameBytes(t, "the connect info, before any new field", []byte(h.ConnectInfo())[:39], text)
	Equal(t, "the connect info", Must(h.read(string(Unhex(text)))), h.own)
	Equal(t, "one with a new field", Must(h.read(string(Unhex(text+"ff")))), h.own)

	_, err := h.read(string(Unhex("0200")))
	ErrorSays(t, err, "version 2", "version 1")
	for _, short := range []int{0, 1, 38} {
		_, err = h.read(string(Unhex(text)[:short]))
		ErrorIs(t, err, errs.ErrProtocol)
	}
}

func TestThePacketsOfVersion1(t *testing.T) {
	Equal(t, "the buffers", fmt.Sprint(packetSize, dataSlots, recvSlots, creditEvery), "8192 32 40 16")

	// The immediate value counts the packets with data whose buffers are posted again, since the start and modulo 2^32.
	p := &pair{in: incoming{buffers: make([]byte, packetSize), read: 9, posted: 7, told: 3}, out: outgoing{sent: 1, credited: 1<<32 - 31}}
	p.send(nil, forNothing)
	Equal(t, "the operation", p.work.chain[0].Op, ibv.SendImmediate)
	Equal(t, "the credit given", p.work.chain[0].Immediate, 7)
	Equal(t, "the room", p.out.room(), 0)
	NoError(t, p.complete(&ibv.Completion{ID: receiveBit, Length: 1, Immediate: 0}))
	Equal(t, "the room after credit", p.out.room(), 31)
}
