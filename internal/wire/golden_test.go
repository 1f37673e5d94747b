package wire

import (
	"bytes"
	"fmt"
	"testing"

	. "github.com/weft/weft/internal/testenv"
)

// These tests spell out version 1, which every later build must go on speaking. Add to them, and change nothing.

func TestTheHelloOfVersion1(t *testing.T) {
	const fields = `
		01 1000 01000000000000000000000000000002   02 0200 6869   03 0800 0000000000010000   04 0800 0100000000000000
		05 0100 04   06 0200 6e6f   07 0800 ff01000000000000   08 0800 3f00000000000000
		09 2000 0300000000000000000000000000000000000000000000000000000000000004   0a 1000 05000000000000000000000000000006
		0b 2000 0700000000000000000000000000000000000000000000000000000000000008   0c 0400 63617264`
	h := Hello{
		ID: [16]byte{1, 15: 2}, Name: "hi", MaxMessage: 1 << 40, Layout: 1, Verdict: Unroutable, Reason: "no", Caps: 0x1ff, Flags: 0x3f,
		Nonce: [32]byte{3, 31: 4}, Meeting: [16]byte{5, 15: 6}, SeenAs: [32]byte{7, 31: 8}, ConnectInfo: "card",
	}
	Equal(t, "the hello", Must(ReadHello(bytes.NewReader(Unhex("57454654 0100 ad00"+fields)))), h)
	sent := h.Encode()
	SameBytes(t, "the prefix", sent[:6], "57454654 0100")
	SameBytes(t, "the fields, before any new one", sent[prefixSize:][:0xad], fields)
}

func TestTheNumbersOfVersion1(t *testing.T) {
	Equal(t, "the kinds", fmt.Sprintf("%d", []Kind{
		Eager, Offer, Pull, Pause, Data, Done, Withdraw, Credit, Starved, Ping, Refuse,
		Attach, Get, Put, Atomic, Notice, Ack, Result, Attached, Fail, Source, Revoke, Release,
	}), "[1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17 18 19 20 21 22 23]")
	Equal(t, "the verdicts", fmt.Sprint(Accepted, Denied, Malformed, Failed, Unroutable), "0 1 2 3 4")
	Equal(t, "the faults", fmt.Sprint(NoRegion, NoRight, NoCap, Beyond, Misaligned, Unsupported, Closing), "1 2 3 4 5 6 7")
	Equal(t, "the flags", fmt.Sprint(HasSecret, Meets, NoTCP, Shared, Stream, HasRDMA, WantsFile, WantsGrant, WithFile), "1 2 4 8 16 32 1 2 256")
	Equal(t, "the limits", fmt.Sprint(EagerSize, MaxPayload, MaxUnanswered, MaxSlots, MaxAtomic), "16384 65536 256 65536 4096")
	Equal(t, "the costs", fmt.Sprint(Cost(0), Cost(65), Cost(EagerSize), Cost(EagerSize+1)), "448 512 16768 384")
}

func TestTheRequestsAndKeysOfVersion1(t *testing.T) {
	request := Request{Slot: 0x0102, Op: 3, Type: 4, Fetch: true, Length: 0x05060708}
	Equal(t, "a request", request.Pack(), 0x05060708_24_03_0102)
	Equal(t, "the last one", UnpackRequest(0x05060708_14_03_0102), Request{Slot: 0x0102, Op: 3, Type: 4, Last: true, Length: 0x05060708})
	prefix := make([]byte, AtomicPrefix)
	PutAtomicPrefix(prefix, 1, 2)
	SameBytes(t, "the prefix of an atomic", prefix, "0100000000000000 0200000000000000")
	SameBytes(t, "a grant", Grant{1, MemoryKey{2, 3}}.Append(nil), "0100000000000000 0200000000000000 03000000")
	const key = "01 0a00000000000000000000000000000b"
	Equal(t, "a key's secret", Must(ParseKey(Unhex(key))), Secret{10, 15: 11})
	SameBytes(t, "a key", Secret{10, 15: 11}.Key(), key)
}

func TestTheAdditionsForRDMA(t *testing.T) {
	Equal(t, "the numbers", fmt.Sprintf("%d %d %d %d", PullAhead, Keyed, EarlyKeys, ChoosesPorts), "27 4 16 64")
}

func TestTheAdditionsForMemoryFaults(t *testing.T) {
	Equal(t, "a first request", Request{First: true}.Pack(), 0x40_00_0000)
	Equal(t, "the numbers", fmt.Sprint(BadMemory, WantsDone, Faulted, MessageFaults), "1 1 2 1")
	SameBytes(t, "the features", (&Hello{Features: 5}).Encode()[prefixSize+0xa5:][:11], "0d 0800 0500000000000000")
}
