package mad

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"net"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	. "github.com/weft/weft/internal/testenv"
)

var onePort = []mockPort{{ca: "mlx5_0", number: 1, state: active, guid: 1}}

// onMockKernel runs a test in virtual time. Afterwards no file may be open, and no goroutine left.
func onMockKernel(t *testing.T, ports []mockPort, cfg KernelConfig, test func(*testing.T, *mockKernel, *KernelPort)) {
	synctest.Test(t, func(t *testing.T) {
		k := newMockKernel(ports...)
		p := Must(k.openPort(cfg))
		defer func() {
			NoError(t, errors.Join(p.Close(), p.Close()))
			Equal(t, "open files", k.openFiles(), "")
		}()
		test(t, k, p)
	})
}

func clientOn(t *testing.T, p Port, cfg ClientConfig) *Client {
	c := Must(NewClient(p, &cfg))
	t.Cleanup(func() { NoError(t, c.Close()) })
	return c
}

// answer replies to a request after a delay.
func (k *mockKernel) answer(request mockPacket, delay time.Duration, status Status, data []byte) {
	h := Must(ReadHeader(request.bytes))
	h.Method, h.Status, request.bytes = Response, status, make([]byte, Size)
	h.Put(request.bytes)
	copy(request.bytes[dataAt:], data)
	time.AfterFunc(delay, func() { k.deliver(request) })
}

func datagram(h Header, size int) []byte {
	b := Pattern(h.Transaction, size)
	h.Put(b)
	b[26] = 0 // RMPP's flags
	if size > Size {
		b[26] = 1
	}
	return b
}

func send(p Port, b []byte, timeout time.Duration) error {
	return p.Send(Must(NewPool(1).Wrap(p, ByLID(9), b)), timeout)
}

func TestTheKernelDropsALateReplyAndRefusesADuplicate(t *testing.T) {
	onMockKernel(t, onePort, KernelConfig{}, func(t *testing.T, k *mockKernel, p *KernelPort) {
		k.wire = func(request mockPacket) { k.answer(request, 1500*time.Millisecond, 0, nil) }
		request := datagram(Header{Class: Performance, Version: 1, Method: Get, Transaction: 7}, Size)
		NoError(t, send(p, request, time.Second))
		ErrorIs(t, send(p, request, time.Second), syscall.EINVAL)
		lost, err := p.Receive(NewPool(0))
		ErrorIs(t, err, ErrNoReply)
		Equal(t, "the transaction", uint32(Must(ReadHeader(lost.Bytes())).Transaction), 7)

		next := Go(func() error { _, err := p.Receive(NewPool(0)); return err })
		time.Sleep(time.Minute)
		NoError(t, p.Close())
		ErrorIs(t, <-next, net.ErrClosed)
	})
}

func TestASlowReplyToAnyTryCountsWhileTheRequestLasts(t *testing.T) {
	const ms = time.Millisecond
	for _, c := range []struct {
		timeout  time.Duration
		answered int32 // the only try that is
		delay    time.Duration
		want     string
	}{
		{0, 1, 250 * ms, "<nil>, 2 sent in 250ms"},
		{0, 1, 2199 * ms, "<nil>, 11 sent in 2.199s"},
		{0, 4, 1599 * ms, "<nil>, 11 sent in 2.199s"},
		{0, 11, 199 * ms, "<nil>, 11 sent in 2.199s"},
		{0, 1, 2201 * ms, "no reply after 11 tries, 11 sent in 2.2s"},
		{math.MaxInt64, 1, time.Hour, "<nil>, 1 sent in 1h0m0s"},
	} {
		onMockKernel(t, onePort, KernelConfig{}, func(t *testing.T, k *mockKernel, p *KernelPort) {
			var tries atomic.Int32
			k.wire = func(request mockPacket) {
				if tries.Add(1) == c.answered {
					k.answer(request, c.delay, 0, nil)
				}
			}
			start := time.Now()
			err := clientOn(t, p, ClientConfig{Timeout: c.timeout}).Get(t.Context(), ByLID(9), new(SMInfo), 0)
			Equal(t, fmt.Sprintf("%+v", c), fmt.Sprint(err, ", ", tries.Load(), " sent in ", time.Since(start)), c.want)
		})
	}
}

// The kernel's word of the lost tries comes long after their calls have ended, and so do the replies to the later tries.
func TestASlowAndLossyFabricGivesEachCallItsOwnReply(t *testing.T) {
	onMockKernel(t, onePort, KernelConfig{}, func(t *testing.T, k *mockKernel, p *KernelPort) {
		k.wire = func(request mockPacket) {
			if h := Must(ReadHeader(request.bytes)); uint8(h.Transaction) > uint8(h.Modifier%4) {
				k.answer(request, time.Duration(h.Modifier%7)*170*time.Millisecond, 0, fmt.Append(nil, h.Modifier))
			}
		}
		calls := make([]Call, 100)
		for i := range calls {
			calls[i] = Call{To: ByLID(uint16(1 + i/10)), Attribute: new(NodeDescription), Modifier: uint32(i)}
		}
		NoError(t, clientOn(t, p, ClientConfig{}).Do(t.Context(), calls))
		for i, call := range calls {
			NoError(t, call.Err)
			Equal(t, "the reply", call.Attribute.(*NodeDescription).Text, fmt.Sprint(i))
		}
	})
}

func TestASlowRedirectionIsFollowedOnce(t *testing.T) {
	onMockKernel(t, onePort, KernelConfig{}, func(t *testing.T, k *mockKernel, p *KernelPort) {
		var redirected atomic.Int32
		k.wire = func(request mockPacket) {
			if request.lid == 5 {
				k.answer(request, 500*time.Millisecond, redirect, []byte{29: 9})
			} else {
				redirected.Add(1)
				k.answer(request, 350*time.Millisecond, 0, nil)
			}
		}
		NoError(t, clientOn(t, p, ClientConfig{}).Get(t.Context(), ByLID(5), new(PortCounters), 0))
		Equal(t, "tries at the new address", redirected.Load(), 2)
	})
}

func TestOnlyAnRMPPTransferIsRepeatedByTheKernel(t *testing.T) {
	table := datagram(Header{Class: administration, Version: 2, Method: 0x92}, 3000)
	query := datagram(Header{Class: administration, Version: 2, Method: Get}, Size)
	subnet := datagram(Header{Class: SubnetManagement, Version: 1, Method: Get}, Size)
	subnet[26] = 1 // a part of the M_Key
	for name, c := range map[string]struct {
		bytes              []byte
		timeout            time.Duration
		acknowledged, want int32
	}{
		"a table that is lost twice":  {table, 0, 3, 3},
		"a table that is always lost": {table, 0, 0, 4},
		"a query":                     {query, time.Second, 0, 1},
		"subnet management":           {subnet, time.Second, 0, 1},
	} {
		onMockKernel(t, onePort, KernelConfig{}, func(t *testing.T, k *mockKernel, p *KernelPort) {
			var transfers atomic.Int32
			k.wire = func(packet mockPacket) {
				if transfers.Add(1) == c.acknowledged {
					k.acknowledge(packet)
				}
			}
			NoError(t, send(p, c.bytes, c.timeout))
			time.Sleep(time.Minute)
			Equal(t, name, transfers.Load(), c.want)
		})
	}
}

func TestAMultiPlaneAdapterSendsEachClassThroughItsDevice(t *testing.T) {
	onMockKernel(t, multiPlane("mlx5_0", "smi0", 1, active), KernelConfig{Device: "smi0", Port: 2}, func(t *testing.T, k *mockKernel, p *KernelPort) {
		k.wire = func(request mockPacket) { k.answer(request, 0, 0, []byte(request.device)) }
		c := clientOn(t, p, ClientConfig{})
		for _, to := range []Address{ByLID(9), ByRoute(Route{}.Then(2))} {
			var reply NodeDescription
			NoError(t, c.Get(t.Context(), to, &reply, 0))
			Equal(t, "the device for subnet management", reply.Text, "umad2")
		}
		NoError(t, c.Get(t.Context(), ByLID(9), new(PortCounters), 0))
		Equal(t, "open files", k.openFiles(), "umad0 umad2")
	})
}

func TestAManagerOnAMultiPlaneAdapterHearsBothDevices(t *testing.T) {
	onMockKernel(t, multiPlane("mlx5_0", "smi0", 1, active), KernelConfig{}, func(t *testing.T, k *mockKernel, p *KernelPort) {
		NoError(t, errors.Join(p.MarkManager(), p.Serve(Service{Class: Performance, Version: 1}, Get)))
		ErrorSays(t, p.MarkManager(), "port 1 of mlx5_0 with port 1 of smi0 has a subnet manager already")
		Equal(t, "open files", k.openFiles(), "issm1 umad0 umad1")
		var requests [][]byte
		for i := range 40 {
			h, device, size := Header{Class: SubnetManagement, Version: 1, Method: Get, Transaction: uint64(i)}, "umad1", Size
			if i%2 == 1 {
				h.Class, h.Version, device, size = administration, 2, "umad0", Size+100*i
			}
			requests = append(requests, datagram(h, size))
			k.deliver(mockPacket{device, 9, requests[i]})
		}
		for range requests {
			b := Must(p.Receive(NewPool(0))).Bytes()
			i := Must(ReadHeader(b)).Transaction
			Equal(t, "the request has come whole, and once", bytes.Equal(b, requests[i]), true)
			requests[i] = nil
		}
		k.deliver(mockPacket{"umad1", 9, datagram(Header{Class: SubnetManagement, Version: 1, Method: Get}, Size)})
		synctest.Wait() // nobody receives that one
		NoError(t, p.Close())
		_, err := p.Receive(NewPool(0))
		ErrorIs(t, err, net.ErrClosed)
	})
}

func TestAFailedMarkManagerLeavesNoMark(t *testing.T) {
	onMockKernel(t, onePort, KernelConfig{}, func(t *testing.T, k *mockKernel, p *KernelPort) {
		NoError(t, p.Serve(Service{Class: administration, Version: 2}, Get))
		ErrorSays(t, p.MarkManager(), "refuses an agent of class 0x03")
		Equal(t, "open files", k.openFiles(), "umad0")
	})
}

func TestHalfOfAMultiPlaneAdapter(t *testing.T) {
	ports := multiPlane("mlx5_0", "smi0", 1, active)
	onMockKernel(t, ports[:1], KernelConfig{Device: "mlx5_0"}, func(t *testing.T, _ *mockKernel, p *KernelPort) {
		err := clientOn(t, p, ClientConfig{}).Get(t.Context(), Address{}, new(NodeInfo), 0)
		ErrorIs(t, err, errors.ErrUnsupported)
		ErrorSays(t, err, "type SMI parent mlx5_0")
	})
	onMockKernel(t, ports[1:], KernelConfig{}, func(t *testing.T, _ *mockKernel, p *KernelPort) {
		ErrorSays(t, clientOn(t, p, ClientConfig{}).Get(t.Context(), ByLID(9), new(PortCounters), 0), "smi0 has only subnet management")
	})
	ports[1].denied = true
	k := newMockKernel(ports...)
	_, err := k.openPort(KernelConfig{})
	ErrorIs(t, err, fs.ErrPermission)
	ErrorSays(t, err, "port 1 of smi0 needs root")
	Equal(t, "open files", k.openFiles(), "")
}
