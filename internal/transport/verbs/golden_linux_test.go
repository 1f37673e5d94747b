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
	h := &pendingLink{pair: &pair{}, own: connectInfo{
		Layout: layout, LID: 0x0203, QP: 0x040506, PSN: 0x070809, MTU: 1024, MaxMessage: 1 << 19,
		Reads: 10, ServedReads: 11, Ethernet: true, GID: [16]byte{12, 15: 13},
	}}
	SameBytes(t, "the connect info, before any new field", []byte(h.connectInfo())[:39], text)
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
	p := &pair{}
	p.chooseReceiver(false)
	Equal(t, "the buffers", fmt.Sprint(packetSize, dataSlots, recvSlots, p.in.creditEvery()), "8192 32 40 16")

	// The immediate value counts the packets with data whose buffers are posted again, since the start and modulo 2^32.
	p = &pair{in: incoming{read: 9, posted: 7, told: 3}, out: outgoing{sent: 1, credited: 1<<32 - 31}}
	p.send(nil, task{})
	Equal(t, "the operation", p.work.chain[0].Op, ibv.SendImmediate)
	Equal(t, "the credit given", p.work.chain[0].Immediate, 7)
	Equal(t, "the room", p.out.room(), 0)
	NoError(t, p.out.takeCredit(0))
	Equal(t, "the room after credit", p.out.room(), 31)
}

func TestTheAdditionsForChoosingPorts(t *testing.T) {
	const entry = "01 00 01 00 01 02 18 0403 801a0600 ffff 0180 0200 0000 0c00000000000000000000000000000d" +
		"6d6c78 000000000000000000000000000000000000000000"
	c := candidate{
		Ethernet: true, NeedsGRH: true, HasAddress: true, Port: 2, PrefixBits: 24, Links: 0x0304, RateMbps: 400_000,
		Partitions: [4]uint16{0xffff, 0x8001, 2}, GID: [16]byte{12, 15: 13}, Device: [24]byte{'m', 'l', 'x'},
	}
	SameBytes(t, "two candidates", []byte(writeCandidates([]candidate{c, c})), "3d00"+entry+entry)
	Equal(t, "the second of two with a new field", Must(readCandidates(string(Unhex("3e00" + entry + "ff" + entry + "ff"))))[1], c)
	for _, malformed := range []string{"", "3d", "3d00", "0000", "3c00" + entry[:len(entry)-2], "3d00" + entry + "00"} {
		_, err := readCandidates(string(Unhex(malformed)))
		ErrorIs(t, err, errs.ErrProtocol)
	}
	SameBytes(t, "a proposal", []byte(encode(proposal{[2]uint8{1, 2}, 3, 0x0405})), "01 02 03 05040000")

	h := &pendingLink{pair: &pair{pairOptions: pairOptions{choosesPorts: true}}}
	h.chooseReceiver(false)
	SameBytes(t, "the credit that is withheld", []byte(h.connectInfo())[connectInfoSize:], "18")
	Equal(t, "the first credit", int32(h.in.told), -24)
}
