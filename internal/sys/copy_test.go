package sys

import (
	"bytes"
	"fmt"
	"runtime"
	"sync/atomic"
	"testing"

	. "github.com/weft/weft/internal/testenv"
)

func TestCopiesAgreeWithTheirPortableTwin(t *testing.T) {
	src := Pattern(1, 2048)
	for name, copier := range map[string]func(dst, src []byte){
		"CopyUncached": func(dst, src []byte) { Equal(t, "the length", CopyUncached(dst, src), len(src)) },
		"CopyShort":    CopyShort,
	} {
		for offset := range 70 {
			for n := 0; n < 1500; n += 1 + n/20 {
				got, want := make([]byte, 2048), make([]byte, 2048)
				copier(got[offset:], src[n%5:][:n])
				copyUncachedPortable(want[offset:], src[n%5:][:n])
				if !bytes.Equal(got, want) {
					t.Fatalf("%s of %d bytes to offset %d differs", name, n, offset)
				}
			}
		}
	}
	Equal(t, "a copy to a shorter slice", CopyUncached(make([]byte, 1000), src), 1000)
}

func TestStoreReleaseAgreesWithItsPortableTwin(t *testing.T) {
	var got, want atomic.Uint64
	PrefetchWrite(&got, 1)
	StoreRelease(&got, 1<<63|5)
	storeReleasePortable(&want, 1<<63|5)
	Equal(t, "the word", got.Load(), want.Load())
}

// A compiler that dropped, merged or moved the plain store behind StoreRelease would show here.
func TestStoreReleasePublishes(t *testing.T) {
	const rounds = 20_000
	var turn atomic.Uint64
	var data [16]uint64
	play := func(side uint64) error {
		for round := side; round < rounds; round += 2 {
			for turn.Load() != round {
				runtime.Gosched()
			}
			for i := range data {
				if data[i] != round {
					turn.Store(round + 1)
					return fmt.Errorf("round %d saw the data of round %d", round, data[i])
				}
				data[i] = round + 1
			}
			StoreRelease(&turn, round+1)
		}
		return nil
	}
	even, odd := Go(func() error { return play(0) }), Go(func() error { return play(1) })
	NoError(t, Await(t, even))
	NoError(t, Await(t, odd))
}
