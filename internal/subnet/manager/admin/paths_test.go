package admin

import (
	"testing"

	. "github.com/weft/weft/internal/testenv"
)

const reversible = 1 << 11

func pathByLID(from, to byte) request { return ask(get, 0x35).with(1<<4|1<<5, 40, 0, to, 0, from) }

func pathByGID(from, to uint16) request {
	return ask(get, 0x35).with(1<<2, 8, gidOf(to)...).with(1<<3, 24, gidOf(from)...)
}

// limitsOf returns the MTU, rate and lifetime of the one path that is found, or "".
func limitsOf(t *testing.T, s *Service, r request) string {
	t.Helper()
	return column(send(t, s, 1, r.header(3, table), 0), 54, 57)
}

func TestPathsOfLinux(t *testing.T) {
	s := serve(big, subnet())
	const ends = "fec0000000000007 0002c90300000003 fec0000000000007 0002c90300000001 0003 0001"
	ipoib := pathByGID(1, 3).with(1<<10|1<<12|1<<13, 48, 0, 1, 0xff, 0xff)
	SameBytes(t, "for IPoIB", send(t, s, 1, ipoib, 0)[0], "0000000000000000"+ends+"00000000 00 80 ffff 0000 84 8c 92 00 000000000000")
	cm := pathByGID(1, 3).with(3, 0, Unhex("0000000001061f90")...).with(1<<10|reversible|1<<12|1<<13, 48, 0x20, 0x81, 0x7f, 0xff)
	SameBytes(t, "for RDMA CM", send(t, s, 1, cm, 0)[0], "0000000001061f90"+ends+"00000000 20 80 7fff 0000 84 8c 92 00 000000000000")
}

func TestPathLimits(t *testing.T) {
	s := serve(big, subnet())
	far := pathByLID(1, 3) // MTU 2048 on the way out, 56 Gb/s on the way back
	mtu := func(b byte) request { return far.with(3<<16, 54, b) }
	rate := func(b byte) request { return far.with(3<<18, 55, b) }
	for name, tc := range map[string]struct {
		r    request
		want string
	}{
		"one switch":         {pathByLID(1, 2), "859192"},
		"the other way":      {pathByLID(3, 1), "848c92"},
		"a slow host":        {pathByLID(1, 4), "838592"},
		"loopback":           {pathByLID(1, 1), "859180"},
		"to a switch":        {pathByLID(1, 5), "859192"},
		"between switches":   {pathByLID(5, 6), "848c92"},
		"no rate known":      {pathByLID(5, 5), "858080"},
		"MTU above 1024":     {mtu(0x03), "848c92"},
		"MTU above 2048":     {mtu(0x04), ""},
		"MTU below 2048":     {mtu(0x44), "838c92"},
		"MTU below 256":      {mtu(0x41), ""},
		"MTU of 512":         {mtu(0x82), "828c92"},
		"MTU of 4096":        {mtu(0x85), ""},
		"the best MTU":       {mtu(0xc0), "848c92"},
		"no selector":        {far.with(1<<17, 54, 0x85), "848c92"},
		"above 50 Gb/s":      {rate(20), "848c92"},
		"above 60 Gb/s":      {rate(8), ""},
		"below 56 Gb/s":      {rate(0x40 | 12), "849492"},
		"exactly 25 Gb/s":    {rate(0x80 | 15), "848f92"},
		"a shorter lifetime": {far.with(3<<20, 56, 0x40|16), "848c8f"},
		"another partition":  {far.with(1<<13, 50, 0x80, 1), ""},
		"another SL":         {far.with(1<<15, 53, 1), ""},
		"raw traffic":        {far.with(1<<6, 44, 0x80), ""},
		"no paths":           {far.with(1<<12, 49, 0), ""},
		"a link-local GID":   {pathByGID(1, 3).with(0, 8, Unhex("fe80000000000000")...), "848c92"},
	} {
		Equal(t, name, limitsOf(t, s, tc.r), tc.want)
	}
}

func TestRatesOfXDRAndOfUnknownSpeeds(t *testing.T) {
	for gbps, want := range map[float64]string{200: "91", 400: "95", 800: "97", 1600: "99", 2400: "99", 0: "80"} {
		s := serve(big, []Station{station(1, "", nil, port(1, 5, gbps, 2)), station(2, "", nil, port(1, 5, gbps, 1))})
		Equal(t, "the path", limitsOf(t, s, pathByLID(1, 2)), "85"+want+"92")
		Equal(t, "a path of exactly 100 Gb/s", limitsOf(t, s, pathByLID(1, 2).with(3<<18, 55, 0x90)), "859092")
		Equal(t, "a new group", column(send(t, s, 1, create(1, mgid(1)), 0), 42, 43), want)
		send(t, s, 2, join(2, mgid(1), full), 0)
		send(t, s, 1, create(1, mgid(2)).with(3<<8, 42, 0x90), 0)
		send(t, s, 2, join(2, mgid(2), full), 0)
	}
}

func TestPathRefusals(t *testing.T) {
	s := serve(big, subnet())
	send(t, s, 1, pathByLID(1, 9), 0x300)
	send(t, s, 1, pathByGID(9, 1), 0x300)
	send(t, s, 1, pathByGID(1, 3).with(0, 8, 0x20), 0x500)
	send(t, s, 1, pathByGID(1, 3).with(1<<4, 41, 2), 0x200)
	send(t, s, 1, pathByLID(1, 3).with(3<<16, 54, 0x86), 0x200)
	send(t, s, 1, pathByLID(1, 3).with(3<<18, 55, 0x81), 0x200)
	send(t, s, 1, pathByLID(1, 3).with(1, 0), 0x600)
}

func TestWildcardPaths(t *testing.T) {
	s, all := serve(big, subnet()), ask(table, 0x35)
	ibqueryerrors := all.with(1<<3, 24, gidOf(2)...).with(reversible|1<<12, 49, 0x81)
	Equal(t, "from 2", column(send(t, s, 2, ibqueryerrors, 0), 41, 44), "010002 020002 030002 040002 050002 060002")
	Equal(t, "to 1 with MTU 4096", column(send(t, s, 2, all.with(1<<4, 41, 1).with(3<<16, 54, 0x85), 0), 43, 44), "01 02 05")
	Equal(t, "all pairs", len(send(t, s, 2, all, 0)), 36)
}

func TestBrokenRoutes(t *testing.T) {
	for name, breakRight := range map[string]func(*Station){
		"no route":       func(s *Station) { s.Table[3] = 255 },
		"a loop":         func(s *Station) { s.Table[3] = 4 },
		"to the switch":  func(s *Station) { s.Table[3] = 0 },
		"to other host":  func(s *Station) { s.Table[3] = 2 },
		"no such port":   func(s *Station) { s.Table[3] = 5 },
		"a short table":  func(s *Station) { s.Table = s.Table[:3] },
		"a pulled cable": func(s *Station) { s.Ports[1].PeerLID = 0 },
	} {
		t.Run(name, func(t *testing.T) {
			stations := subnet()
			breakRight(&stations[0])
			s := serve(big, stations)
			send(t, s, 1, pathByLID(1, 3), 0x300)
			send(t, s, 1, pathByLID(3, 1).with(reversible, 49, 0x80), 0x300)
			SameBytes(t, "the way that is left", send(t, s, 1, pathByLID(3, 1), 0)[0][49:56], "00 ffff 0000 85 8c")
		})
	}
}

// pairs returns hosts that are cabled to each other two by two.
func pairs(hosts int) (stations []Station) {
	for i := range uint16(hosts) {
		stations = append(stations, station(i+1, "", nil, port(1, 5, 75, (i^1)+1)))
	}
	return stations
}

func TestLargeSubnet(t *testing.T) {
	stations := pairs(11_664)
	for _, maxReply := range []int{256, big} {
		s := serve(maxReply, stations)
		send(t, s, 1, ask(table, 0x35), 0x100)
		send(t, s, 1, ask(get, 0x35), 0x400)
		Equal(t, "a rate without a code is rounded down", limitsOf(t, s, pathByGID(11_663, 11_664)), "858892")
	}
	Equal(t, "nodes", len(send(t, serve(big, stations), 1, ask(table, 0x11), 0)), len(stations))
}

func BenchmarkPath(b *testing.B) {
	s, r := serve(big, pairs(49_000)), pathByGID(48_999, 49_000)
	for b.Loop() {
		s.Answer(r, 1)
	}
}
