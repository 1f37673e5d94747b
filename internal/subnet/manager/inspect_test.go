package manager

import (
	"errors"
	"testing"

	"github.com/weft/weft/ib"
	. "github.com/weft/weft/internal/testenv"
)

func TestFeaturesInUse(t *testing.T) {
	const mKey, protectionAndLMC = 7, 34
	for _, c := range []struct {
		state   ib.PortState
		at      int
		value   byte
		keys    string
		feature string
	}{
		{ib.Active, mKey, 0, "\x00\x00\xff\xff", ""},
		{ib.Active, mKey, 1, "\xff\xff", "an M_Key"},
		{ib.Initializing, mKey, 1, "\xff\xff", "an M_Key"},
		{ib.Active, protectionAndLMC, 0x40, "\xff\xff", "an M_Key"},
		{ib.Active, protectionAndLMC, 3, "\xff\xff", "LMC 3"},
		{ib.Initializing, protectionAndLMC, 3, "\x80\x12", ""},
		{ib.Active, mKey, 0, "\x7f\xff", "limited membership of the default partition"},
		{ib.Active, mKey, 0, "\xff\xff\x80\x12", "the partition 0x0012"},
	} {
		st := &station{keys: []byte(c.keys), ports: []port{{number: 1}}}
		info := &st.own().info
		info.setState(c.state)
		info[c.at] = c.value
		Equal(t, "the feature", st.featureInUse(), c.feature)
	}
}

func TestAnAddressTakesAwayAnMKey(t *testing.T) {
	info := portInfo{7: 1, 34: 0x82}
	info.setAddress(linkLocalPrefix, 5, 1)
	Equal(t, "it has an M_Key or an LMC", info.hasMKey() || info.lmc() > 0, false)
}

func TestAnIdlePortWithAnMKeyStopsOnlyAStartUp(t *testing.T) {
	for _, state := range []ib.PortState{ib.Initializing, ib.Active} {
		st := &station{ports: []port{{number: 1, info: portInfo{7: 1}}}}
		st.own().station = st
		st.own().info.setState(state)
		objections := featuresInUse([]*station{st})
		ErrorIs(t, new(Manager).refuse(objections, true), errRefused)
		Equal(t, "a later election is refused", new(Manager).refuse(objections, false) != nil, state == ib.Active)
	}
}

func TestASetLeavesTheSpeedsOfXDRAlone(t *testing.T) {
	const speeds2, activeAndSupported, enabled = 56, 0x50, 0x02
	info := portInfo{speeds2: activeAndSupported | enabled}
	Equal(t, "the byte, in which 0 enabled speeds means no change", info.unchanged()[speeds2], activeAndSupported)
}

func TestErasuresNameMembersWithinBounds(t *testing.T) {
	s := new(subnet)
	for i := range 20 {
		s.stations = append(s.stations, &station{guid: ib.GUID(i), description: "h", ports: []port{{}}, keys: []byte("\xff\xff\x80\x12")})
	}
	s.stations[0].keys = []byte("\x7f\xff\x00\x12")
	lines := s.erasures()
	Equal(t, "features", len(lines), 2)
	Equal(t, "the first", lines[0], `limited membership of the default partition on 1 port: 0x0000000000000000 "h"`)
	ErrorSays(t, errors.New(lines[1]), `partition 0x0012 on 20 ports: 0x0000000000000000 "h" (limited), 0x0000000000000001 "h" (full), `, "(full), and 4 more")
	for key := range uint16(150) {
		s.stations[0].keys = be.AppendUint16(s.stations[0].keys, 0x100+key)
	}
	Equal(t, "the last line", s.erasures()[erasuresNamed], "and 52 more")
}
