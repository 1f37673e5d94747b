package main

import (
	"encoding/json"
	"errors"
	"io"
	"net"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/weft/weft"
	"github.com/weft/weft/ib"
	"github.com/weft/weft/ib/mad"
	"github.com/weft/weft/internal/perf"
	"github.com/weft/weft/internal/queuetool"
	"github.com/weft/weft/internal/snapshot"
	"github.com/weft/weft/internal/subnet/check"
	"github.com/weft/weft/internal/subnet/exporter"
	"github.com/weft/weft/internal/subnet/manager"
	"github.com/weft/weft/internal/subnet/survey"
	"github.com/weft/weft/internal/subnet/topology"
	. "github.com/weft/weft/internal/testenv"
	"github.com/weft/weft/metrics"
	"github.com/weft/weft/queue"
)

// Scripts depend on these names. Each sample has the fields that can be left out, too.
func TestJSONFieldsStay(t *testing.T) {
	record := Must(filepath.Abs("testdata/json.txt"))
	var fields []string
	for _, samples := range []func(*testing.T) map[string]string{machineJSON, fabricJSON, queueJSON, snapshotJSON} {
		for command, text := range samples(t) {
			for values := json.NewDecoder(strings.NewReader(text)); values.More(); {
				var v any
				NoError(t, values.Decode(&v))
				for _, path := range pathsIn(v) {
					fields = append(fields, command+": "+strings.TrimPrefix(path, "."))
				}
			}
		}
	}
	Recorded(t, record, fields)
}

// pathsIn returns one such as ".findings[].kind" for each number, string and boolean.
func pathsIn(v any) (paths []string) {
	descend := func(step string, inner any) {
		for _, path := range pathsIn(inner) {
			paths = append(paths, step+path)
		}
	}
	switch v := v.(type) {
	case map[string]any:
		for name, member := range v {
			descend("."+name, member)
		}
	case []any:
		for _, element := range v {
			descend("[]", element)
		}
	default:
		return []string{""}
	}
	return paths
}

// machineJSON makes up the reports whose fields depend on the machine.
func machineJSON(*testing.T) map[string]string {
	info := newInfoReport(weft.DomainInfo{Transports: []weft.TransportInfo{{Err: errors.ErrUnsupported}}})
	info.RDMAPorts = []portReport{{LID: 1, Error: "down", GIDs: []gidReport{{Interface: "ib0"}}}}
	result := perf.Result{P50Nanos: 1, P99Nanos: 1}
	measured := perf.Report{
		FloorBeforeNanos: 1, FloorAfterNanos: 1, Notes: []string{""},
		Rows:   []perf.Row{{Callers: 1, Weft: result, Baseline: &result}},
		Client: &perf.HostInfo{}, Server: &perf.HostInfo{}, Checks: []perf.CheckResult{{Error: "wrong"}}, Error: "failed",
	}
	inJob := perf.JobReport{Rows: []perf.Row{{}}}
	return map[string]string{
		"info": string(Must(json.Marshal(info))), "perf": string(Must(json.Marshal(checkReport{measured, info.RDMAPorts}))), "perf allreduce": string(Must(json.Marshal(inJob))),
	}
}

func fabricJSON(t *testing.T) map[string]string {
	f := Must(readFile("../../internal/subnet/topology/testdata/version1.json", topology.Read))
	written := func(write func(io.Writer) error) string {
		var text strings.Builder
		NoError(t, write(&text))
		return text.String()
	}
	local := []*ib.Port{f.Local}
	f.Local.PKeys = []uint16{0xffff}
	plan := Must(topology.Read("plan", strings.NewReader(`Ca 1 "node1"`)))
	report := check.Run(f, check.Options{})
	report.Accepted, report.Notes = report.Findings, report.Findings
	return map[string]string{
		"ib discover": written(func(w io.Writer) error { return errors.Join(topology.WriteJSON(w, f), topology.WriteJSON(w, plan)) }),
		"ib check":    written(report.WriteJSON),
		"ib counters": written(func(w io.Writer) error { return survey.WriteCountersJSON(w, local) }),
		"ib trace":    written(func(w io.Writer) error { return survey.WritePathJSON(w, local) }),
	}
}

func queueJSON(t *testing.T) map[string]string {
	samples := map[string]string{"queue serve": string(Must(json.Marshal(serveQueues(t, "--metrics", "127.0.0.1:0"))))}
	save(t, "text", "text")
	save(t, "\xff", "\xff")
	for _, args := range []string{
		"create q", "create guarded --tokens --max-deliveries 1 --dead-letter q --route q", "ls",
		"put q text \xff text", "get q -n 2", "get q -n 1 --dir out", "rm q",
	} {
		samples["queue "+strings.Fields(args)[0]] += succeeds(t, "", args+" --json")
	}
	succeeds(t, "", "create q")
	succeeds(t, "a\n", "put q --close")
	startWorker(t, "", "echo; exec sleep 600").Line()
	held := statusOfQ(t)
	held.Holders[0].Addr = "127.0.0.1:1" // as from another machine
	samples["queue ls"] += string(Must(json.Marshal([]queue.Status{held})))
	samples["queue evict"] = succeeds(t, "", "evict q --json "+held.Holders[0].Client)
	samples["queue work"] = succeeds(t, "", "work q --json -- true")
	return samples
}

func snapshotJSON(*testing.T) map[string]string {
	connection := snapshot.Connection{RemoteAddr: "127.0.0.1:1", PID: 1, UID: 1, TLS: true, Inbound: true}
	return map[string]string{snapshot.Path: string(Must(snapshot.Encode(&snapshot.Snapshot{
		Endpoints: []snapshot.Endpoint{{}}, Peers: []snapshot.Peer{{Connection: connection}}, Regions: []snapshot.Regions{{}},
		Listeners: []snapshot.Listener{{}}, Streams: []snapshot.Stream{{Connection: connection}}, Methods: []snapshot.Method{{}},
	})))}
}

// An endedPort is enough to make a manager.
type endedPort struct{ manager.Port }

func (endedPort) Receive(*mad.Pool) (mad.Datagram, error) { return mad.Datagram{}, net.ErrClosed }
func (endedPort) Close() error                            { return nil }

// A description shows its name and labels only in its text.
var described = regexp.MustCompile(`fqName: "(\w+)".*variableLabels: (\{.*\})\}$`)

// Dashboards and alerts depend on these names and labels.
func TestMetricsStay(t *testing.T) {
	m := Must(manager.New(endedPort{}, manager.Config{LIDFile: filepath.Join(t.TempDir(), "lids")}))
	defer func() { NoError(t, m.Close()) }()
	descriptions := make(chan *prometheus.Desc)
	go func() {
		defer close(descriptions)
		for _, c := range []prometheus.Collector{exporter.New(nil), m, queuetool.Collector{}, metrics.New()} {
			c.Describe(descriptions)
		}
	}()
	var names []string
	for d := range descriptions {
		names = append(names, strings.Join(described.FindStringSubmatch(d.String())[1:], ""))
	}
	Recorded(t, "testdata/metrics.txt", names)
}
