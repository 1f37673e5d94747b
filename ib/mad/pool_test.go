package mad_test

import (
	"net"
	"sync"
	"testing"

	"github.com/weft/weft/ib/mad"
	. "github.com/weft/weft/internal/testenv"
)

func errorOf[T any](_ T, err error) error { return err }

func TestAPoolLendsThreeKindsAndTakesAllBack(t *testing.T) {
	pool, port, own := mad.NewPool(3), newFakePort(), []byte("the caller's")
	to := mad.ByRoute(mad.Route{}.Then(1).Then(17))
	lent := []mad.Datagram{Must(pool.Get(port, to, 1000)), Must(pool.Wrap(port, to, own)), Must(pool.Bare(port, to))}
	for i, size := range []int{1000, len(own), 0} {
		Equal(t, "the size", len(lent[i].Bytes()), size)
		Equal(t, "the port", lent[i].Port(), mad.Port(port))
		Equal(t, "the address", lent[i].Address().String(), "route 0,1,17")
	}
	Equal(t, "the wrapper has the caller's own bytes", &lent[1].Bytes()[0], &own[0])
	ErrorIs(t, errorOf(pool.Bare(port, to)), mad.ErrExhausted)
	ErrorSays(t, errorOf(pool.Get(port, to, -1)), "up to")
	lent[0].Bytes()[5] = 1
	for _, d := range lent {
		NoError(t, pool.Put(d))
	}
	for range lent {
		Equal(t, "a recycled datagram is clear", string(Must(pool.Get(port, to, 10)).Bytes()), string(make([]byte, 10)))
	}
	Equal(t, "the caller's bytes", string(own), "the caller's")
	ErrorIs(t, pool.Close(), mad.ErrLeak)
	ErrorSays(t, pool.Close(), ": 3")
	ErrorIs(t, errorOf(pool.Bare(port, to)), net.ErrClosed)
}

func TestASecondReturnHarmsNoLaterHolder(t *testing.T) {
	pool := mad.NewPool(0)
	first := Must(pool.Get(nil, mad.ByLID(1), mad.Size))
	NoError(t, pool.Put(first))
	second := Must(pool.Get(nil, mad.ByLID(2), mad.Size))
	first.SetAddress(mad.ByLID(3))
	for _, err := range []error{pool.Put(first), pool.Put(mad.Datagram{}), mad.NewPool(0).Put(second)} {
		ErrorIs(t, err, mad.ErrNotLent)
	}
	Equal(t, "what each has", [3]int{len(first.Bytes()), len(second.Bytes()), int(second.Address().LID)}, [3]int{0, mad.Size, 2})
	Equal(t, "outstanding", pool.Outstanding(), 1)
	NoError(t, pool.Put(second))
	NoError(t, pool.Close())
}

func TestAPoolRecyclesWithoutAllocatingFromAnyGoroutine(t *testing.T) {
	pool := mad.NewPool(0)
	var users sync.WaitGroup
	for i := range byte(8) {
		users.Go(func() {
			for range 2000 {
				d := Must(pool.Get(nil, mad.ByLID(1), mad.Size))
				if d.Bytes()[0] += i; d.Bytes()[0] != i || pool.Put(d) != nil {
					t.Error("a datagram was lent twice")
				}
			}
		})
	}
	users.Wait()
	Equal(t, "allocations", Allocations(100, func() { NoError(t, pool.Put(Must(pool.Get(nil, mad.ByLID(1), mad.Size)))) }), 0)
	NoError(t, pool.Close())
}
