package manager

import (
	"fmt"
	"maps"
	"slices"
	"strings"
)

// The most features, and ports for each, that are named.
const erasuresNamed, portsNamed = 100, 16

// erasures lists the features that converging takes from s, each with its ports.
func (s *subnet) erasures() []string {
	ports := map[string][]string{}
	for _, st := range s.stations {
		note := func(feature, detail string) { ports[feature] = append(ports[feature], st.portLabel()+detail) }
		info := &st.own().info
		if info.hasMKey() {
			note("an M_Key", "")
		}
		if info.lmc() > 0 {
			note(fmt.Sprint("LMC ", info.lmc()), "")
		}
		for pair := range slices.Chunk(st.keys, 2) {
			key := be.Uint16(pair)
			switch partition := key &^ fullMember; {
			case partition == 0 || partition == defaultPartition:
			case key&fullMember != 0:
				note(partitionName(partition), " (full)")
			default:
				note(partitionName(partition), " (limited)")
			}
		}
		if _, membership := readKeys(st.keys); membership == defaultPartition {
			note(limitedMembership, "")
		}
	}
	return describeFeatures(ports)
}

// extensionsOn lists those that a manager with Force overlooks, each with its ports.
func (s *subnet) extensionsOn() []string {
	ports := map[string][]string{}
	for _, st := range s.stations {
		if st.extension != "" {
			ports[st.extension] = append(ports[st.extension], st.portLabel())
		}
	}
	return describeFeatures(ports)
}

// portLabel has the port's GUID, by which OpenSM's files name it.
func (st *station) portLabel() string { return fmt.Sprintf("%v %q", st.guid, st.description) }

func describeFeatures(ports map[string][]string) (lines []string) {
	for _, feature := range slices.Sorted(maps.Keys(ports)) {
		count := fmt.Sprint(len(ports[feature]), " ports")
		if len(ports[feature]) == 1 {
			count = "1 port"
		}
		lines = append(lines, fmt.Sprintf("%s on %s: %s", feature, count, strings.Join(abridge(ports[feature], portsNamed), ", ")))
	}
	return abridge(lines, erasuresNamed)
}

func abridge(items []string, most int) []string {
	if len(items) <= most {
		return items
	}
	return append(items[:most:most], fmt.Sprintf("and %d more", len(items)-most))
}

// logErasures comes before converge. An extension is logged once, and then forgotten.
func (p *pass) logErasures(s *subnet) {
	for _, line := range s.erasures() {
		p.cfg.Log.Warn("erasing", "what", line)
	}
	for _, line := range s.extensionsOn() {
		p.cfg.Log.Warn("leaving on, but not managing", "what", line)
	}
	for _, st := range s.stations {
		st.extension = ""
	}
}
