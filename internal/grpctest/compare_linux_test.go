package grpctest

import (
	"context"
	"maps"
	"slices"
	"strings"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	. "github.com/weft/weft/internal/testenv"
)

// compare runs each scenario on grpc-go and on each transport of weftgrpc, and fails unless the transcripts are equal.
func compare(t *testing.T, tables ...scenarios) {
	pairing{transports: transports}.compare(t, tables...)
}

// A pairing says on which transports weftgrpc is compared with grpc-go, and whether both use TLS.
type pairing struct {
	transports []transport
	tls        bool
}

func (p pairing) compare(t *testing.T, tables ...scenarios) {
	for _, table := range tables {
		for _, name := range slices.Sorted(maps.Keys(table)) {
			t.Run(name, func(t *testing.T) { p.compareOne(t, table[name]) })
		}
	}
}

func (p pairing) compareOne(t *testing.T, s scenario) {
	want := play(t, grpcGo{p.tls}, s)
	if len(want) == 0 {
		t.Fatal("the scenario has recorded nothing")
	}
	if testing.Verbose() {
		t.Logf("on grpc-go:\n%s", strings.Join(want, "\n"))
	}
	for _, tr := range p.transports {
		if diff := difference(want, play(t, weftStack{tr, p.tls}, s)); diff != "" {
			t.Errorf("grpc-go (-) and weftgrpc over %s (+) differ:\n%s", tr.name, diff)
		}
	}
}

func TestTheComparisonFindsEachKindOfDifference(t *testing.T) {
	for shown, change := range map[string]scenario{
		"+ client: Invoke: \"other\"": func(w *world) {
			w.handle(func(context.Context) (any, error) { return text("other"), nil })
		},
		"status NotFound \"no\"": func(w *world) { w.failWith(status.Error(codes.NotFound, "no")) },
		"+ server: metadata":     func(w *world) { w.ctx = metadata.AppendToOutgoingContext(w.ctx, "key", "value") },
		"+ client: trailer": func(w *world) {
			w.unary = func(ctx context.Context, m *message) (any, error) {
				return m, grpc.SetTrailer(ctx, metadata.Pairs("key", "value"))
			}
		},
		"+ server stats": (*world).recordStats,
	} {
		want := play(t, grpcGo{}, func(w *world) { w.invoke("request") })
		got := play(t, weftStack{transport: transports[0]}, func(w *world) {
			change(w)
			w.invoke("request")
		})
		if diff := difference(want, got); !strings.Contains(diff, shown) {
			t.Errorf("the difference does not have %q:\n%s", shown, diff)
		}
	}
}

func TestADifferenceHasMissingExtraAndMovedLines(t *testing.T) {
	for got, want := range map[string]string{"a b c": "", "a c": "- b\n", "a b c d": "+ d\n", "b a c": "- a\n+ a\n"} {
		Equal(t, got, difference([]string{"a", "b", "c"}, strings.Fields(got)), want)
	}
}
