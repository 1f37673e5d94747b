package wire

import (
	"fmt"
	"testing"

	. "github.com/weft/weft/internal/testenv"
)

// These are golden values, like those in golden_test.go.
func TestTheAdditionsForOptionsAndPools(t *testing.T) {
	Equal(t, "the kinds", fmt.Sprintf("%d", []Kind{PoolOpen, PoolOpened, PoolClose}), "[24 25 26]")
	Equal(t, "the flags", fmt.Sprint(MessageOptions, Pushed, Lent, Borrowed), "2 1 2 4")
	Equal(t, "the limits", fmt.Sprint(OptionsSize, MaxExtents, MaxPools), "16 4096 64")
	Equal(t, "the costs", fmt.Sprint(OfferCost(0), OfferCost(32), OfferCost(65), OfferCost(MaxExtents)), "384 448 512 4480")
	SameBytes(t, "the feature", (&Hello{Features: MessageOptions}).Encode()[prefixSize+0xa5:][:11], "0d 0800 0200000000000000")

	secret, open := Secret{10, 15: 11}, Header{Kind: PoolOpen, A: 10, B: 11 << 56}
	Equal(t, "a pool's frame", secret.Header(PoolOpen), open)
	Equal(t, "its secret", open.Secret(), secret)

	const offer = `0807060504030201 0200000000000000
		0200000000000080 6869
		0000010000000000 0a00000000000000000000000000000b 0300000000000000`
	options, payload := Options{Data: 0x0102030405060708, Flags: Lent}, make([]byte, OptionsSize)
	options.Put(payload)
	SameBytes(t, "an Offer's payload", AppendPlace(append(AppendInline(payload, 2), "hi"...), Place{secret, 3}, 1<<16), offer)

	read, extents, ok := ReadOptions(Unhex(offer))
	Equal(t, "whether it is read", ok, true)
	Equal(t, "its options", read, options)
	for offset, want := range map[uint64]Extent{
		0:         {Length: 2, Inline: []byte("hi")},
		1:         {Length: 1, Inline: []byte("i")},
		2:         {Length: 1 << 16, Place: Place{secret, 3}},
		1<<16 + 1: {Length: 1, Place: Place{secret, 1<<16 + 2}},
		1<<16 + 2: {},
	} {
		Equal(t, fmt.Sprint("the extent from ", offset), fmt.Sprint(ExtentFrom(extents, offset)), fmt.Sprint(want))
	}
}

func TestAnOfferThatIsCutShortOrTooLong(t *testing.T) {
	for n, want := range map[int]bool{0: true, 1: false, 15: false, 16: true, 16 + MaxExtents: true, 17 + MaxExtents: false} {
		_, _, ok := ReadOptions(make([]byte, n))
		Equal(t, fmt.Sprintf("whether %d bytes are read", n), ok, want)
	}
	for _, extent := range [][]byte{AppendPlace(nil, Place{}, 5), append(AppendInline(nil, 5), "hello"...)} {
		for n := range extent {
			Equal(t, "the length of a part of an extent", ExtentFrom(extent[:n:n], 0).Length, 0)
		}
	}
}
