package ibsim

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// A Readback is a fabric as ibnetdiscover and dump_fts see it, whichever manager has set it up.
type Readback struct {
	// Stations are the switches and the ports of hosts, by their GUIDs in hexadecimal.
	Stations map[string]*Station
	sim      *Simulator
}

// A Station is what has a LID.
type Station struct {
	Name string
	LID  int
	// Table has the port for each LID that has a route. A host has none.
	Table map[int]int

	guid   string
	cables map[int]end
}

type end struct {
	*Station
	port int
}

var (
	cableLine = regexp.MustCompile(`(?m)^(\w+) +(\d+) +(\d+) 0x(\w+) .* - (\w+) +(\d+) +(\d+) 0x(\w+) \( '(.*)' - '(.*)' \)$`)
	tableLine = regexp.MustCompile(`^Unicast lids.* guid 0x(\w+)`)
)

// ReadBack reads the cables, the LIDs and the unicast tables.
func (s *Simulator) ReadBack(ctx context.Context) (*Readback, error) {
	cables, cablesErr := s.Tool(ctx, "ibnetdiscover", "-p", "-o", "16").Output()
	tables, tablesErr := s.Tool(ctx, "dump_fts", "-n").Output()
	if err := errors.Join(cablesErr, tablesErr); err != nil {
		return nil, err
	}
	r := &Readback{map[string]*Station{}, s}
	for _, m := range cableLine.FindAllStringSubmatch(string(cables), -1) {
		from, to := r.end(m[1:5], m[9]), r.end(m[5:9], m[10])
		from.cables[from.port] = to
	}
	var at *Station
	for line := range strings.Lines(string(tables)) {
		if m := tableLine.FindStringSubmatch(line); m != nil {
			at = r.Stations[m[1]]
		} else if fields := strings.Fields(line); at != nil && strings.HasPrefix(line, "0x") {
			at.Table[number(fields[0][2:], 16)] = number(fields[1], 10)
		}
	}
	return r, nil
}

func number(digits string, base int) int {
	n, _ := strconv.ParseInt(digits, base, 32) // what is none makes no route
	return int(n)
}

// end takes the kind, the LID, the port and the GUID.
func (r *Readback) end(fields []string, name string) end {
	st := r.Stations[fields[3]]
	if st == nil {
		st = &Station{Name: name, LID: number(fields[1], 10), guid: fields[3], cables: map[int]end{}}
		if r.Stations[st.guid] = st; fields[0] == "SW" {
			st.Table = map[int]int{}
		}
	}
	return end{st, number(fields[2], 10)}
}

// LIDs returns them by name.
func (r *Readback) LIDs() map[string]int {
	lids := map[string]int{}
	for _, st := range r.Stations {
		lids[st.Name] = st.LID
	}
	return lids
}

// Busiest returns the most routes from host to host that any link between switches carries, one way. It fails if a
// route does not arrive.
func (r *Readback) Busiest() (most int, err error) {
	var hosts []*Station
	senders := map[*Station]int{}
	for _, st := range r.Stations {
		for _, leaf := range st.cables {
			if st.Table == nil && !strings.HasPrefix(st.Name, aggregationPrefix) {
				hosts = append(hosts, st)
				senders[leaf.Station]++
			}
		}
	}
	routes := map[end]int{}
	for leaf, count := range senders {
		for _, to := range hosts {
			for at, hops := leaf, 0; at != to; hops++ {
				next := at.cables[at.Table[to.LID]]
				if next.Station == nil || hops > len(r.Stations) {
					return 0, fmt.Errorf("the route from %s to %s ends at %s", leaf.Name, to.Name, at.Name)
				}
				if at = next.Station; at != to {
					routes[next] += count
					most = max(most, routes[next])
				}
			}
		}
	}
	return most, nil
}

// Judge returns an error with the report of ibdmchk, unless that finds a route for every pair and no credit loop.
func (r *Readback) Judge(ctx context.Context) error {
	var cables, tables strings.Builder
	for _, guid := range slices.Sorted(maps.Keys(r.Stations)) {
		st := r.Stations[guid]
		for port, peer := range st.cables {
			fmt.Fprintf(&cables, "%v %v PHY=4x LOG=ACT SPD=2.5\n", end{st, port}, peer)
		}
		if st.Table != nil {
			fmt.Fprintf(&tables, "dump_ucast_routes: Switch 0x%s\nLID    : Port : Hops : Optimal\n", guid)
		}
		for _, lid := range slices.Sorted(maps.Keys(st.Table)) {
			fmt.Fprintf(&tables, "0x%04X : %03d  : 00   : yes\n", lid, st.Table[lid])
		}
	}
	for name, text := range map[string]string{"cables": cables.String(), "tables": tables.String(), "trees": ""} {
		if err := os.WriteFile(filepath.Join(r.sim.dir, "ibdmchk."+name), []byte(text), 0o600); err != nil {
			return err
		}
	}
	// It crashes after its verdict, so its status says nothing.
	out, _ := r.sim.command(ctx, "ibdmchk", "-a", "-s", "ibdmchk.cables", "-f", "ibdmchk.tables", "-m", "ibdmchk.trees").CombinedOutput()
	report, pairs := string(out), len(r.Stations)*(len(r.Stations)-1)
	if strings.Contains(report, "-E-") || !strings.Contains(report, "no credit loops found") || !strings.Contains(report, fmt.Sprintf("Scanned:%d paths", pairs)) {
		return fmt.Errorf("ibdmchk objects, or has not scanned %d paths:\n%s", pairs, report[max(len(report)-4000, 0):])
	}
	return nil
}

// String returns the end as in OpenSM's list of cables.
func (e end) String() string {
	kind := "SW"
	if e.Table == nil {
		kind = "CA"
	}
	return fmt.Sprintf("{ %s Ports:%02X SystemGUID:%s NodeGUID:%[3]s PortGUID:%[3]s VenID:000000 DevID:0000 Rev:00000000 {%s} LID:%04X PN:%02X }",
		kind, slices.Max(slices.Collect(maps.Keys(e.cables))), e.guid, e.Name, e.LID, e.port)
}
