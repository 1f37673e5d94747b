package weft_test

import (
	"errors"
	"fmt"
	"os"
	"reflect"
	"slices"
	"testing"

	"github.com/weft/weft"
	. "github.com/weft/weft/internal/testenv"
)

func TestADomainKeepsTheTotalsOfClosedEndpoints(t *testing.T) {
	d := Must(weft.Open(nil))
	defer func() { NoError(t, d.Close()) }()
	a, b := Must(d.NewEndpoint(&weft.EndpointConfig{Name: "a"})), Must(d.NewEndpoint(&weft.EndpointConfig{PeerBudget: 1 << 20}))
	Equal(t, "the endpoints are listed in order", slices.Equal(d.Endpoints(), []*weft.Endpoint{a, b}), true)
	Equal(t, "the settings", fmt.Sprint(a.Config().Name, a.Config().PeerBudget, b.Config().PeerBudget), fmt.Sprint("a", 48<<20, 1<<20))
	p := Must(a.Dial(Context(t), Must(b.Listen("localhost:0")).Addr().String()))
	NoError(t, p.Send(Context(t), 1, make([]byte, 100)))
	Eventually(t, "the message waits", func() bool { return d.Stats().Unmatched == 1 })

	NoError(t, errors.Join(a.Close(), a.Close()))
	Equal(t, "the closed one is not listed", slices.Equal(d.Endpoints(), []*weft.Endpoint{b}), true)
	NoError(t, b.Close())
	s := d.Stats()
	Equal(t, "sent, received and waiting", fmt.Sprint(s.BytesSent, s.BytesReceived, s.Unmatched), "100 100 0")
}

func TestADomainDescribesItsRegions(t *testing.T) {
	d := Must(weft.Open(nil))
	defer func() { NoError(t, d.Close()) }()
	file := Must(os.Open(Must(os.Executable())))
	defer func() { NoError(t, file.Close()) }()
	Must(Must(d.Alloc(1, weft.RemoteRead)).Window(0, 1, weft.RemoteWrite))
	Must(d.Register(make([]byte, 2), weft.RemoteRead|weft.RemoteWrite))
	Must(d.RegisterFile(file, 0, 3, weft.RemoteRead))
	NoError(t, Must(d.Alloc(4, 0)).Close())
	Must(Must(Must(d.NewEndpoint(nil)).Dial(Context(t), echoServer(t, nil, "localhost:0"))).NewPool(4096, 2))
	got := map[string]string{}
	for _, r := range d.Regions() {
		got[r.Kind] += fmt.Sprint(r.Size, r.Access)
	}
	want := map[string]string{"allocated": "1 1", "window": "1 2", "registered": "2 3", "file": "3 1", "pool": "8192 1"}
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got the sizes and rights %v, want %v", got, want)
	}
}
