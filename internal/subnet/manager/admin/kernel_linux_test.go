package admin

import (
	"errors"
	"fmt"
	"net/netip"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/weft/weft/ib/mad"
	. "github.com/weft/weft/internal/testenv"
)

// Soft-RoCE has no subnet to manage, but its kernel port splits and joins tables as any other does.
func TestTablesSpanPacketsOnTheKernelsPort(t *testing.T) {
	if !Guest(t, time.Minute) {
		return
	}
	pool, cfg := mad.NewPool(0), &mad.KernelConfig{Device: "rxe0", Port: 1}
	client, server := Must(mad.OpenKernel(cfg)), Must(mad.OpenKernel(cfg))
	NoError(t, server.Serve(mad.Service{Class: 3, Version: 2}, table))
	self := mad.Address{GID: netip.MustParseAddr(strings.TrimSpace(string(Must(os.ReadFile("/sys/class/infiniband/rxe0/ports/1/gids/0")))))}
	for _, hosts := range []int{0, 1, 2, 25, 300} {
		var stations []Station
		for lid := range uint16(hosts) {
			stations = append(stations, station(lid+1, fmt.Sprint("host ", lid), nil, port(1, 5, 200, 0)))
		}
		d := Must(pool.Wrap(client, self, ask(table, 0x11).header(14, byte(hosts>>8), byte(hosts))))
		NoError(t, errors.Join(client.Send(d, Patience), pool.Put(d)))
		d = Must(server.Receive(pool))
		sent := serve(mad.MaxSize, stations).Answer(d.Bytes(), 1)
		d.SetBytes(sent)
		NoError(t, errors.Join(server.Send(d, 0), pool.Put(d)))
		d = Must(client.Receive(pool))
		Equal(t, "the length", len(d.Bytes()), 56+112*hosts)
		Equal(t, "all behind the packets' header", string(d.Bytes()[36:]), string(sent[36:]))
		NoError(t, pool.Put(d))
	}
	NoError(t, errors.Join(client.Close(), server.Close(), pool.Close()))
}
