package exporter

import (
	"context"
	"errors"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"github.com/prometheus/client_golang/prometheus/testutil/promlint"

	"github.com/weft/weft/ib"
	. "github.com/weft/weft/internal/testenv"
)

// newFabric returns a switch whose port 1 goes to a host, and whose port 2 has no cable.
func newFabric() *ib.Fabric {
	leaf := &ib.Node{GUID: 1, Type: ib.Switch, Description: "leaf"}
	host := &ib.Node{GUID: 2, Type: ib.Adapter, Description: "host", SystemGUID: 9, VendorID: 0x2c9, DeviceID: 0x101b}
	up := func(n *ib.Node, number int) *ib.Port {
		return &ib.Port{
			Node: n, Number: number, GUID: n.GUID, LID: uint16(n.GUID), State: ib.Active, Physical: ib.LinkUp,
			Width: ib.Width4x, SupportedWidths: ib.Width4x, Speed: ib.HDR, SupportedSpeeds: ib.EDR | ib.HDR,
		}
	}
	a, b := up(leaf, 1), up(host, 1)
	a.Peer, b.Peer = b, a
	for c := ib.Counter(0); c.String() != "unknown"; c++ {
		b.Counters = append(b.Counters, ib.Reading{Counter: c, Value: 100 + uint64(c)})
	}
	leaf.Ports = []*ib.Port{up(leaf, 0), a, {Node: leaf, Number: 2, State: ib.Down, Physical: ib.Polling}}
	host.Ports = []*ib.Port{b}
	return &ib.Fabric{Nodes: []*ib.Node{leaf, host}, Managers: []ib.Manager{{Port: b, Master: true, Priority: 3}}}
}

// scrape also checks that the page is consistent and passes promlint.
func scrape(t *testing.T, e *Exporter) string {
	t.Helper()
	registry := prometheus.NewPedanticRegistry()
	NoError(t, registry.Register(e))
	w := httptest.NewRecorder()
	promhttp.HandlerFor(registry, promhttp.HandlerOpts{}).ServeHTTP(w, httptest.NewRequest(http.MethodGet, "/", nil))
	page := w.Body.String()
	if problems, err := promlint.New(w.Body).Lint(); w.Code != http.StatusOK || err != nil || len(problems) > 0 {
		t.Fatalf("status %d, error %v, problems %v:\n%s", w.Code, err, problems, page)
	}
	return page
}

// has looks for whole lines, but for their prefix. One that begins with "!" is the start of a line that must be absent.
func has(t *testing.T, page string, lines ...string) {
	t.Helper()
	for _, line := range lines {
		start, absent := strings.CutPrefix(line, "!")
		if absent && strings.Contains(page, "\nweft_ib_"+start) || !absent && !strings.Contains(page, "\nweft_ib_"+line+"\n") {
			t.Fatalf("want %s in:\n%s", line, page)
		}
	}
}

func swept(t *testing.T, f *ib.Fabric) string {
	e := New(func(context.Context) (*ib.Fabric, error) { return f, nil })
	e.sweepOnce(t.Context())
	return scrape(t, e)
}

func TestSeries(t *testing.T) {
	const leaf, host = `guid="0x0000000000000001"`, `guid="0x0000000000000002"`
	const key = "{" + host + `,port="1"} `
	for _, c := range []struct {
		name   string
		change func(f *ib.Fabric, p *ib.Port)
		want   []string
	}{
		{"healthy", func(*ib.Fabric, *ib.Port) {}, []string{
			"port_symbol_errors_total" + key + "100", "port_transmit_bytes_total" + key + "112",
			"port_transmit_wait_ticks_total" + key + "116", "port_state" + key + "4", "port_physical_state" + key + "5",
			"port_rate_bytes_per_second" + key + "2.5e+10", "port_degraded" + key + "0", "port_saturated" + key + "0",
			"port_unicast_transmit_packets_total" + key + "117", "port_unicast_receive_packets_total" + key + "118",
			"port_multicast_transmit_packets_total" + key + "119", "port_multicast_receive_packets_total" + key + "120",
			"!port_saturation_info", "!port_saturated{" + leaf, "!port_rate_bytes_per_second{" + leaf + `,port="0"`,
			"master_managers 1", "manager_info{" + host + `,master="true",port="1",priority="3"} 1`,
			`node_info{description="host",device_id="0x101b",` + host + `,` +
				`system_guid="0x0000000000000009",type="adapter",vendor_id="0x0002c9"} 1`,
			`port_info{description="host",` + host + `,lid="2",peer_description="leaf",peer_` + leaf + `,peer_port="1",port="1",port_` + host +
				`,speed="HDR",width="4x"} 1`,
		}},
		{"degraded", func(_ *ib.Fabric, p *ib.Port) { p.Speed, p.Peer.Speed = ib.EDR, ib.EDR },
			[]string{"port_degraded" + key + "1", "port_rate_bytes_per_second" + key + "1.25e+10"}},
		{"unknown speed", func(_ *ib.Fabric, p *ib.Port) { p.Speed, p.Peer.Speed = 0, 0 }, []string{"!port_degraded", "!port_rate"}},
		{"saturated", func(_ *ib.Fabric, p *ib.Port) { p.Counters[ib.LinkDowns].Saturated = true },
			[]string{"port_saturated" + key + "1", `port_saturation_info{counter="LinkDownedCounter",` + host + `,port="1"} 1`}},
		{"real names", func(f *ib.Fabric, p *ib.Port) {
			f.Nodes[0].Description, p.Node.Description = "MF0;leaf-3:MQM9701/U1", "gpu7.example.org mlx5_2"
		}, []string{
			`node_name_info{` + leaf + `,host="",name="leaf-3",role="switch"} 1`,
			`port_name_info{` + host + `,host="gpu7",name="gpu7.example.org mlx5_2",peer_name="leaf-3",peer_port="1",peer_role="switch",` +
				`port="1",role="host"} 1`,
			`node_info{description="MF0;leaf-3:MQM9701/U1",device_id="0x0000",` + leaf +
				`,system_guid="0x0000000000000000",type="switch",vendor_id="0x000000"} 1`,
		}},
		{"aggregation node", func(_ *ib.Fabric, p *ib.Port) { p.Node.DeviceID = 0xcf09 }, []string{
			`node_name_info{` + host + `,host="",name="host",role="aggregation_node"} 1`,
			`port_name_info{` + leaf + `,host="",name="leaf",peer_name="host",peer_port="1",peer_role="aggregation_node",port="1",role="switch"} 1`,
		}},
		{"one name twice", func(f *ib.Fabric, _ *ib.Port) { f.Nodes[0].Description = "host" },
			[]string{`node_name_info{` + leaf + `,host="",name="host 0x0000000000000001",role="switch"} 1`}},
		{"no name", func(f *ib.Fabric, _ *ib.Port) { f.Nodes[0].Description = " " },
			[]string{`node_name_info{` + leaf + `,host="",name="0x0000000000000001",role="switch"} 1`}},
		{"standby", func(f *ib.Fabric, _ *ib.Port) { f.Managers[0].Master = false }, []string{"master_managers 0"}},
		{"hostile name", func(_ *ib.Fabric, p *ib.Port) { p.Node.Description = "\"\\\n\x1b[2J\xff" },
			[]string{"port_symbol_errors_total" + key + "100"}},
		{"all twice", func(f *ib.Fabric, p *ib.Port) {
			p.Counters[0].Saturated = true
			p.Counters = append(p.Counters, p.Counters[0], ib.Reading{Counter: 200})
			p.Node.Ports = append(p.Node.Ports, p)
			f.Nodes, f.Managers = append(f.Nodes, newFabric().Nodes...), append(f.Managers, f.Managers[0], ib.Manager{})
		}, []string{"port_symbol_errors_total" + key + "100", "master_managers 1"}},
		{"empty", func(f *ib.Fabric, _ *ib.Port) { *f = ib.Fabric{} }, []string{"sweep_problems 0", "!port"}},
	} {
		t.Run(c.name, func(t *testing.T) {
			f := newFabric()
			c.change(f, f.Nodes[1].Ports[0])
			page := swept(t, f)
			has(t, page, c.want...)
			Equal(t, "an escape character", strings.Contains(page, "\x1b"), false)
		})
	}
}

func TestWhichPortsHaveSeries(t *testing.T) {
	f := newFabric()
	page := swept(t, f)
	Equal(t, "series of the port with no cable", strings.Count(page, `port="2"`), 2)
	Equal(t, "counters", strings.Count(page, "_total{"), len(f.Nodes[1].Ports[0].Counters))
}

func TestRun(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		partial := newFabric()
		partial.Nodes, partial.Problems = partial.Nodes[:1], make([]ib.Problem, 2)
		results := []struct {
			takes  time.Duration
			fabric *ib.Fabric
			err    error
		}{
			{2, newFabric(), nil},          // from second 0
			{25, nil, errors.New("gone")},  // from 10
			{1, partial, errors.New("no")}, // from 35
			{1, newFabric(), nil},          // from 45
			{99, nil, nil},                 // from 55
		}
		e := New(func(ctx context.Context) (*ib.Fabric, error) {
			r := results[0]
			results = results[1:]
			select {
			case <-time.After(r.takes * time.Second):
				return r.fabric, r.err
			case <-ctx.Done():
				return &ib.Fabric{}, ctx.Err()
			}
		})
		start := time.Now()
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		go e.Run(ctx, 10*time.Second)
		const host = `port_state{guid="0x0000000000000002",port="1"} 4`
		for _, step := range []struct {
			second time.Duration
			want   []string
		}{
			{1, []string{"sweeps_total 0", "sweep_failures_total 0", "sweep_success 0", "!sweep_age", "!master", "!port"}},
			{3, []string{"sweeps_total 1", "sweep_success 1", "sweep_duration_seconds 2",
				"sweep_timestamp_seconds 9.466848e+08", host}},
			{34, []string{"sweeps_total 1", "sweep_success 1", "sweep_age_seconds 34", host}},
			{35, []string{"sweeps_total 2", "sweep_failures_total 1", "sweep_success 0", "sweep_age_seconds 35", host}},
			{44, []string{"sweeps_total 3", "sweep_failures_total 2", "sweep_age_seconds 9", "sweep_problems 2", "!" + host}},
			{46, []string{"sweeps_total 4", "sweep_success 1", "sweep_problems 0", host}},
			{99, []string{"sweeps_total 4", "sweep_failures_total 2", "sweep_success 1", host}},
		} {
			time.Sleep(time.Until(start.Add(step.second * time.Second)))
			synctest.Wait()
			has(t, scrape(t, e), step.want...)
		}
	})
}
