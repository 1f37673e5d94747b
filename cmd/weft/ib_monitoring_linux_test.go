package main

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/weft/weft/internal/subnet/ibsim"
	. "github.com/weft/weft/internal/testenv"
)

// These are absolute, since a test with a simulator runs in another directory.
var (
	rulesFile      = Must(filepath.Abs("../../deploy/prometheus/weft-ib.rules.yml"))
	ruleTestsFile  = Must(filepath.Abs("../../deploy/prometheus/weft-ib.rules_test.yml"))
	dashboardFile  = Must(filepath.Abs("../../deploy/grafana/weft-ib.json"))
	monitoringPage = Must(filepath.Abs("../../docs/infiniband-monitoring.md"))
)

func contentOf(path string) string { return string(Must(os.ReadFile(path))) }

// captures returns the first group of every match.
func captures(pattern, text string) (all []string) {
	for _, match := range regexp.MustCompile(pattern).FindAllStringSubmatch(text, -1) {
		all = append(all, match[1])
	}
	return all
}

func promtool(t *testing.T, args ...string) string {
	t.Helper()
	_, err := exec.LookPath("promtool")
	Need(t, err == nil, "promtool")
	out, err := exec.CommandContext(Context(t), "promtool", args...).CombinedOutput()
	if err != nil {
		t.Fatalf("promtool %s: %v\n%s", args, err, out)
	}
	return string(out)
}

// A rule is an alert or a recording rule.
type rule struct {
	isAlert          bool
	name, expr, rest string
}

var ruleParts = regexp.MustCompile(`(?s)^(alert|record): (\S+)\s+expr: \|?(.*?)(\n {8}\w.*|\n\n.*|\n)$`)

func shippedRules(t *testing.T) (rules []rule) {
	for _, text := range strings.Split(contentOf(rulesFile), "\n      - ")[1:] {
		parts := ruleParts.FindStringSubmatch(text)
		Equal(t, "this rule starts with its name and expr: "+text, parts != nil, true)
		rules = append(rules, rule{parts[1] == "alert", parts[2], parts[3], parts[4]})
	}
	return rules
}

func TestAlertsFireAndStaySilent(t *testing.T) {
	rules, cases, page := shippedRules(t), contentOf(ruleTestsFile), contentOf(monitoringPage)
	promtool(t, "check", "config", filepath.Join(filepath.Dir(rulesFile), "prometheus.yml"))
	Equal(t, "rules that Prometheus loads", fmt.Sprint(captures(`(\d+) rules found`, promtool(t, "check", "rules", rulesFile))), fmt.Sprint([]int{len(rules)}))
	promtool(t, "test", "rules", ruleTestsFile)
	for _, r := range rules {
		if r.isAlert {
			Equal(t, r.name+" fires in a test", strings.Contains(cases, "- alertname: "+r.name+"\n"), true)
			Equal(t, r.name+" is silent in a test", strings.Contains(cases, "- {alertname: "+r.name+","), true)
			Equal(t, r.name+" is in the manual", strings.Contains(page, "`"+r.name+"`"), true)
		}
	}
}

func TestRulesDashboardAndManualUseWhatIsServed(t *testing.T) {
	before, after := scrapesOfAFaultyFabric(t)
	served := catalogOf(before, after)
	for _, r := range shippedRules(t) {
		result := "ALERTS"
		if !r.isAlert {
			result, served[r.name] = r.name, labelSet{} // it may refer to itself
		}
		labels := served.checkQuery(t, r.expr)
		labels.check(t, r.name, captures(`\$labels\.(\w+)`, r.rest))
		served[result].merge(labels)
	}
	for _, input := range captures(`series: '(.*)'`, contentOf(ruleTestsFile)) {
		served.checkQuery(t, input)
	}
	checkManual(t, served)
	checkDashboard(t, served, before, after)
}

// A sample has the value of each series, with the labels that Prometheus adds.
type sample map[string]string

func (s sample) add(instance, page string) {
	for _, m := range regexp.MustCompile(`(?m)^(weft_\w+)(?:\{(.*)\})? (\S+)$`).FindAllStringSubmatch(page, -1) {
		s[fmt.Sprintf(`%s{job="weft-ib-%s",instance=%[2]q,%s}`, m[1], instance, m[2])] = m[3]
	}
}

// scrapesOfAFaultyFabric has something for every panel. Between the two, a link goes down and a host moves to another port.
func scrapesOfAFaultyFabric(t *testing.T) (before, after sample) {
	plan := new(ibsim.Plan)
	leaf, spine := plan.Add("Switch", "L0", 8), plan.Add("Switch", "C0", 8)
	plan.AddHosts(leaf, 1, 3)
	plan.Cable(leaf, 8, spine, 1, "1xHDR")
	plan.Cable(plan.Add("Hca", "Mellanox Technologies Aggregation Node", 1), 1, spine, 8, "4xHDR")
	plan.Add("Rt", "router", 1)
	f := newFabric(t, plan)
	manager := f.start("H0", "")
	manager.await("the subnet is up")
	f.tell(`PerformanceSet "L0"[8] PortCounters.PortRcvErrors=65535`, `PerformanceSet "L0"[8] PortCounters.PortXmitWait=4294967295`)

	before, after = sample{}, sample{}
	before.add("exporter", scrape(t))
	defer http.DefaultClient.CloseIdleConnections()
	response := Must(http.Get(manager.metrics))
	defer func() { _ = response.Body.Close() }()
	page := string(Must(io.ReadAll(response.Body)))
	before.add("sm", page)
	after.add("sm", page)
	manager.terminate()

	f.tell(`Unlink "L0"[2]`, `Unlink "L0"[3]`, `Link "L0"[3] "H1"[1]`, `Link "L0"[4] "router"[1]`)
	after.add("exporter", scrape(t))
	return before, after
}

// A labelSet has the values of each label.
type labelSet map[string][]string

func (l labelSet) merge(other labelSet) {
	for name, values := range other {
		l[name] = append(l[name], values...)
	}
}

func (l labelSet) check(t *testing.T, user string, names []string) {
	t.Helper()
	for _, name := range names {
		if _, ok := l[name]; !ok {
			t.Errorf("there is no label %q for %s", name, user)
		}
	}
}

// A catalog has the labels of each metric.
type catalog map[string]labelSet

var (
	matcher = regexp.MustCompile(`(\w+)(?:[=!]~|!?=)"([^"]*)"`)
	// A token is a list of labels, a string, a range, a number, or a word with its matchers or its parenthesis.
	token = regexp.MustCompile(`(?:by|without|on|ignoring|group_left|group_right) \((.*?)\)|"[^"]*"|\[.*?\]|\d[\w.]*|([\w:]+)(\(|\{.*?\})?`)
	// These are the words of PromQL that need not be followed by a parenthesis.
	keywords = []string{"and", "or", "unless", "bool", "offset", "sum", "count", "group", "min", "max", "avg", "topk"}
	// The values of these labels are the same on every fabric.
	enumerations = []string{"role", "peer_role", "state", "counter", "kind", "result"}
)

func catalogOf(samples ...sample) catalog {
	c := catalog{"up": {"job": nil, "instance": nil}, "ALERTS": {"alertname": nil, "alertstate": nil, "severity": nil}}
	for _, s := range samples {
		for series := range s {
			metric, labels, _ := strings.Cut(series, "{")
			if c[metric] == nil {
				c[metric] = labelSet{}
			}
			for _, m := range matcher.FindAllStringSubmatch(labels, -1) {
				c[metric].merge(labelSet{m[1]: {m[2]}})
			}
		}
	}
	return c
}

// checkQuery checks the metrics and labels that a query names, and returns all labels of those metrics.
func (c catalog) checkQuery(t *testing.T, query string) labelSet {
	t.Helper()
	all := labelSet{}
	var listed []string
	for _, m := range token.FindAllStringSubmatch(query, -1) {
		list, word, suffix := m[1], m[2], m[3]
		listed = append(listed, captures(`(\w+)`, list)...)
		if word != "" && suffix != "(" && !slices.Contains(keywords, word) {
			c.checkSelector(t, word, suffix)
			all.merge(c[word])
		}
	}
	all.check(t, query, listed)
	return all
}

func (c catalog) checkSelector(t *testing.T, metric, matchers string) {
	t.Helper()
	labels, ok := c[metric]
	if !ok {
		t.Errorf("there is no metric %s", metric)
	}
	for _, m := range matcher.FindAllStringSubmatch(matchers, -1) {
		labels.check(t, metric, m[1:2])
		for value := range strings.SplitSeq(m[2], "|") {
			if slices.Contains(enumerations, m[1]) && !slices.Contains(labels[m[1]], value) {
				t.Errorf("%s never has %s=%q", metric, m[1], value)
			}
		}
	}
}

// checkManual checks that the page names only what is served, and all that the exporter serves.
func checkManual(t *testing.T, served catalog) {
	page := contentOf(monitoringPage)
	tableColumn := func(heading, cellsBefore string) string {
		table := captures(`(?s)\n\| `+heading+`.*?-\|(\n.*?)\n\n`, page)[0]
		return strings.Join(captures(`\n\|`+cellsBefore+`(.*?)\|`, table), "")
	}
	names := captures("`(.*?)`", tableColumn("metric", "")+tableColumn("after `infiniband_switch_`", `.*?\|`))
	names = append(names, captures("[` ]weft_ib_(\\w+)", page)...)
	documented := map[string]bool{}
	for _, name := range names {
		name, labels, _ := strings.Cut("weft_ib_"+name, "{")
		served.checkSelector(t, name, "")
		served[name].check(t, name, captures(`(\w+)`, labels))
		documented[name] = true
	}
	for name, labels := range served {
		if strings.HasPrefix(name, "weft_ib_") && slices.Contains(labels["instance"], "exporter") && !documented[name] {
			t.Errorf("the manual lacks %s", name)
		}
	}
	for _, query := range captures("(?s)```promql(.*?)```", page) {
		served.checkQuery(t, query)
	}
}

type dashboard struct {
	Templating struct {
		List []struct{ Name, Type, Query string }
	}
	Panels []panel
}

type panel struct {
	Title, Type     string
	Datasource      struct{ UID string }
	Panels          []panel // of a row that is closed
	Targets         []struct{ Expr, LegendFormat string }
	Transformations []struct {
		Options struct{ Include struct{ Names []string } }
	}
}

// labelColumns returns the labels that a table shows.
func (p panel) labelColumns() (labels []string) {
	for _, step := range p.Transformations {
		labels = append(labels, step.Options.Include.Names...)
	}
	return slices.DeleteFunc(labels, func(name string) bool { return name == "Value" })
}

// checkDashboard also has Prometheus run every query, which must give data that has the labels of its legend or table.
func checkDashboard(t *testing.T, served catalog, before, after sample) {
	var d dashboard
	NoError(t, json.Unmarshal([]byte(contentOf(dashboardFile)), &d))
	chosen := map[string]string{"instance": "exporter", "switch": "L0", "host": "H1", "manager": "sm"}
	values := []string{"$__range", "15m", "$__rate_interval", "4m"}
	for _, v := range d.Templating.List {
		if v.Type == "query" {
			parts := regexp.MustCompile(`^label_values\((.*), (\w+)\)$`).FindStringSubmatch(v.Query)
			Equal(t, "the variable "+v.Name+" offers "+chosen[v.Name], slices.Contains(served.checkQuery(t, parts[1])[parts[2]], chosen[v.Name]), true)
			values = append(values, "$"+v.Name, chosen[v.Name])
		}
	}
	panels := slices.Clone(d.Panels)
	for _, row := range d.Panels {
		panels = append(panels, row.Panels...)
	}
	var queries []string
	for _, p := range panels {
		Equal(t, p.Title+" has queries to the chosen data source", p.Datasource.UID == "${datasource}" && p.Targets != nil, p.Type != "row")
		for _, target := range p.Targets {
			query := strings.NewReplacer(values...).Replace(target.Expr)
			served.checkQuery(t, query)
			queries = append(queries, query)
			for _, label := range append(p.labelColumns(), captures(`\{\{(.*?)\}\}`, target.LegendFormat)...) {
				queries = append(queries, havingLabel(query, label))
			}
		}
	}
	requireData(t, before, after, queries)
}

// havingLabel returns a query for those results of another that have a label.
func havingLabel(query, label string) string {
	return fmt.Sprintf(`label_replace(%s, "has", "yes", %q, ".+") and on (has) label_replace(vector(1), "has", "yes", "", "")`, query, label)
}

// requireData runs queries on 11 minutes of one sample and 2 of another, in which all counters rise. No series is marked as
// stale, as after a restart of Prometheus, so a port whose peer has changed has two series of names.
func requireData(t *testing.T, before, after sample, queries []string) {
	all := maps.Clone(before)
	maps.Copy(all, after)
	var text strings.Builder
	fmt.Fprintf(&text, "rule_files: [%q]\ntests:\n- interval: 1m\n  input_series:\n", rulesFile)
	for series := range all {
		values := "0+1000x12"
		if !strings.Contains(series, "_total{") {
			values = strings.Repeat(cmp.Or(before[series], "_")+" ", 11) + strings.Repeat(cmp.Or(after[series], "_")+" ", 2)
		}
		fmt.Fprintf(&text, "  - {series: %q, values: %q}\n", series, strings.TrimSpace(values))
	}
	text.WriteString("  promql_expr_test:\n")
	for _, query := range queries {
		fmt.Fprintf(&text, "  - {expr: %q, eval_time: 12m, exp_samples: [{labels: '{}', value: 1}]}\n", "group("+query+")")
	}
	save(t, "queries.yml", text.String())
	promtool(t, "test", "rules", "queries.yml")
}
