package metrics_test

import (
	"bufio"
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/weft/weft"
	"github.com/weft/weft/metrics"
	"github.com/weft/weft/rpc"
)

func Example() {
	domain := must(weft.Open(nil))
	defer func() { _ = domain.Close() }()
	greet := rpc.Method[string, string]{Name: "greet"}
	server := must(rpc.NewServer(domain, nil))
	greet.Handle(server, func(_ context.Context, name string) (string, error) { return "hello, " + name, nil })
	client := must(rpc.NewClient(domain, must(server.Listen("localhost:0")).Addr().String(), nil))

	m := metrics.New(domain)
	m.AddRPC("greeter", server)
	m.AddRPC("greeter", client)

	registry, mux := prometheus.NewRegistry(), http.NewServeMux()
	registry.MustRegister(m)
	mux.Handle("/metrics", promhttp.HandlerFor(registry, promhttp.HandlerOpts{}))
	mux.Handle("/debug/weft", m) // for weft top
	web := httptest.NewServer(mux)
	defer web.Close()

	must(greet.Call(context.Background(), client, "world"))
	response := must(http.Get(web.URL + "/metrics"))
	defer func() { _ = response.Body.Close() }()
	for lines := bufio.NewScanner(response.Body); lines.Scan(); {
		if strings.HasPrefix(lines.Text(), "weft_rpc_client_calls_total") {
			fmt.Println(lines.Text())
		}
	}
	// Output: weft_rpc_client_calls_total{method="greet",name="greeter"} 1
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}
