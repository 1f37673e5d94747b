package mad_test

import (
	"bytes"
	"errors"
	"net"
	"net/netip"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/weft/weft/ib/mad"
	. "github.com/weft/weft/internal/testenv"
)

var vendor = mad.Service{Class: 0x32, Version: 1, OUI: 0x001405}

// vendorData is where the data of that class starts, behind the header for several packets and the OUI.
const vendorData = 40

// A probe is of a vendor's class that needs no OUI, which the kernel leaves to a program to answer.
type probe struct{ mad.NodeDescription }

func (*probe) Kind() (mad.Class, uint16) { return 0x09, 0x77 }

// hearsALateReply answers only the first try of a request, when the third has come.
func hearsALateReply(t *testing.T, cfg *mad.KernelConfig, self mad.Address) {
	port, server := Must(mad.OpenKernel(cfg)), Must(mad.OpenKernel(cfg))
	NoError(t, server.Serve(mad.Service{Class: 0x09, Version: 1}, mad.Get))
	c := Must(mad.NewClient(port, &mad.ClientConfig{Timeout: 100 * time.Millisecond, Tries: 255}))
	done := Go(func() error { return c.Get(t.Context(), self, new(probe), 0) })
	pool := mad.NewPool(0)
	tries := []mad.Datagram{Must(server.Receive(pool)), Must(server.Receive(pool)), Must(server.Receive(pool))}
	tries[0].Bytes()[3] = byte(mad.Response)
	NoError(t, errors.Join(server.Send(tries[0], 0), Await(t, done), c.Close(), server.Close()))
}

func TestTheKernelsPort(t *testing.T) {
	if !Guest(t, time.Minute) {
		return
	}
	ErrorSays(t, errorOf(mad.OpenKernel(nil)), "rxe0 is Ethernet")
	pool, cfg := mad.NewPool(0), &mad.KernelConfig{Device: "rxe0", Port: 1}
	client, server := Must(mad.OpenKernel(cfg)), Must(mad.OpenKernel(cfg))
	NoError(t, server.Serve(vendor, mad.Get))
	// Replies find their way back only with this GID, which is no IPv4 address.
	self := mad.Address{GID: netip.MustParseAddr(strings.TrimSpace(string(Must(os.ReadFile("/sys/class/infiniband/rxe0/ports/1/gids/0")))))}
	ask := func(transaction uint64, data []byte, timeout time.Duration) {
		d := Must(pool.Get(client, self, vendorData+len(data)))
		b := d.Bytes()
		mad.Header{Class: vendor.Class, Version: 1, Method: mad.Get, Transaction: transaction, Attribute: 0x77}.Put(b)
		if b[38], b[39] = 0x14, 0x05; len(b) > mad.Size {
			b[24], b[25], b[26] = 1, 1, 1 // version, data, active
		}
		copy(b[vendorData:], data)
		ErrorSays(t, server.Send(d, timeout), "another port")
		NoError(t, errors.Join(client.Send(d, timeout), pool.Put(d)))
	}

	for i, size := range []int{mad.Size - vendorData, 2000} {
		data := Pattern(uint64(i), size)
		ask(uint64(i), data, Patience)
		request := Must(server.Receive(pool))
		Equal(t, "the request has the data", bytes.Equal(request.Bytes()[vendorData:], data), true)
		request.Bytes()[3] = byte(mad.Response)
		NoError(t, errors.Join(server.Send(request, 0), pool.Put(request)))
		reply := Must(client.Receive(pool))
		Equal(t, "the transaction", uint32(Must(mad.ReadHeader(reply.Bytes())).Transaction), uint32(i))
		Equal(t, "the reply has the data", bytes.Equal(reply.Bytes()[vendorData:], data), true)
		NoError(t, pool.Put(reply))
	}

	ask(9, make([]byte, mad.Size-vendorData), 50*time.Millisecond)
	NoError(t, pool.Put(Must(server.Receive(pool))))
	lost, err := client.Receive(pool)
	ErrorIs(t, err, mad.ErrNoReply)
	Equal(t, "the transaction", uint32(Must(mad.ReadHeader(lost.Bytes())).Transaction), 9)
	NoError(t, pool.Put(lost))

	c := Must(mad.NewClient(client, &mad.ClientConfig{Pool: pool}))
	ErrorIs(t, c.Get(t.Context(), self, new(mad.PortCounters), 0), mad.Status(0x0c)) // the kernel's own agent answers
	ErrorIs(t, c.Get(t.Context(), mad.Address{}, new(mad.NodeInfo), 0), errors.ErrUnsupported)
	hearsALateReply(t, cfg, self)
	waiting := Go(func() error { return errorOf(server.Receive(pool)) })
	NoError(t, errors.Join(server.Close(), server.Close(), c.Close()))
	ErrorIs(t, Await(t, waiting), net.ErrClosed)
	NoError(t, pool.Close())
}
