package admin

import (
	"fmt"
	"slices"
	"testing"

	"github.com/weft/weft/ib/mad"
	. "github.com/weft/weft/internal/testenv"
)

const (
	full, nonMember, sendOnly, sendOnlyFull = 1, 2, 4, 8

	broadcast = "ff12401bffff0000 00000000ffffffff"
)

func mgid(n byte) []byte { return append(Unhex("ff12601bffff0000 00000000000000"), n) }

func join(lid uint16, group []byte, state byte) request {
	return ask(set, 0x38).with(1, 0, group...).with(2, 16, gidOf(lid)...).with(1<<16, 48, state)
}

func leave(lid uint16, group []byte, state byte) request {
	return join(lid, group, state).header(3, del)
}

func joinBroadcast(lid uint16) request {
	return join(lid, Unhex(broadcast), full).with(1<<7, 40, 0xff, 0xff)
}

// create gives Q_Key, traffic class, P_Key, SL and flow label.
func create(lid uint16, group []byte) request {
	return join(lid, group, full).with(1<<2, 32, 1, 2, 3, 4).with(1<<6|1<<7, 39, 7, 0xff, 0xff).with(1<<12|1<<13, 44, 0x01, 0x23, 0x45)
}

func groupsOf(s *Service) string { return fmt.Sprintf("%x", s.Groups()) }

// watched returns a service, and a check of its groups and of how often it has told of a change since the last.
func watched(t *testing.T) (*Service, func(changes int, groups string)) {
	count := 0
	s := New(Config{Key: key, MaxReply: big, Changed: func() { count++ }})
	s.Publish(subnet(), 3)
	return s, func(changes int, groups string) {
		t.Helper()
		Equal(t, "groups", groupsOf(s), groups)
		Equal(t, "changes", count, changes)
		count = 0
	}
}

func TestIPoIB(t *testing.T) {
	s, expect := watched(t)
	expect(0, "[{c000 []}]")
	const port = "fec0000000000007 0002c90300000003"
	record := send(t, s, 3, joinBroadcast(3), 0)[0]
	SameBytes(t, "broadcast", record, broadcast+port+"00000b1b c000 84 00 ffff 83 92 00000000 21 000000 00000000")

	// Linux asks for other groups to be like the broadcast group.
	like := join(3, mgid(1), 0).with(0x73f4, 32, record[32:48]...).with(0, 48, sendOnlyFull)
	SameBytes(t, "another", send(t, s, 3, like, 0)[0][32:49], "00000b1b c001 84 00 ffff 83 92 00000000 28")
	send(t, s, 1, like.with(0, 16, gidOf(1)...), 0)
	expect(3, "[{c000 [3]} {c001 [1 3]}]")

	send(t, s, 3, leave(3, Unhex(broadcast), full), 0)
	expect(1, "[{c000 []} {c001 [1 3]}]")
}

func TestJoinStates(t *testing.T) {
	s, expect := watched(t)
	state := func(lid uint16, r request) byte { return send(t, s, lid, r, 0)[0][48] & 15 }
	Equal(t, "creator", state(1, create(1, mgid(1))), full)
	Equal(t, "sender", state(2, join(2, mgid(1), sendOnly)), sendOnly)
	expect(2, "[{c000 []} {c001 [1 2]}]")
	Equal(t, "once more", state(1, create(1, mgid(1))), full)
	Equal(t, "in another way", state(1, join(1, mgid(1), nonMember|sendOnly)), full|nonMember|sendOnly)
	Equal(t, "what is left", state(1, leave(1, mgid(1), sendOnly)), full|nonMember)
	send(t, s, 1, leave(1, mgid(1), full|sendOnly), 0x200)
	send(t, s, 3, leave(3, mgid(1), full), 0x200)
	send(t, s, 2, leave(1, mgid(1), full), 0x700)
	expect(0, "[{c000 []} {c001 [1 2]}]")

	Equal(t, "after the last full member", state(1, leave(1, mgid(1), full)), 0)
	expect(1, "[{c000 []}]")
	send(t, s, 2, leave(2, mgid(1), sendOnly), 0x200)
}

func TestCreate(t *testing.T) {
	s, expect := watched(t)
	first := send(t, s, 1, create(1, make([]byte, 16)), 0)[0]
	SameBytes(t, "MGID", first[:16], "ff12a01b fec0000000000007 00000001")
	SameBytes(t, "properties", first[32:49], "01020304 c001 85 07 ffff 91 92 01234500 21")
	second := send(t, s, 1, create(1, make([]byte, 16)).with(3<<4, 38, 0x44).with(1<<15, 48, 0x51), 0)[0]
	SameBytes(t, "MGID", second[:16], "ff15a01b fec0000000000007 00000002")
	Equal(t, "MTU below 2048", second[38], 0x83)
	send(t, s, 1, create(1, mgid(1)), 0x100)
	send(t, s, 2, join(2, second[:16], full), 0)

	send(t, s, 1, leave(1, first[:16], full), 0)
	send(t, s, 3, create(3, mgid(1)), 0)
	expect(5, "[{c000 []} {c001 [3]} {c002 [1 2]}]")
}

func TestJoinRefusals(t *testing.T) {
	stations := subnet()
	stations[3].Ports[0].Gbps, stations[4].Ports[0].Info[36] = 5, 3<<4
	s, expect := watched(t)
	s.Publish(stations, 3)
	for name, tc := range map[string]struct {
		from   uint16
		r      request
		status mad.Status
	}{
		"a slow port":           {2, joinBroadcast(2), 0x200},
		"a small MTU":           {3, joinBroadcast(3), 0x200},
		"for another port":      {2, joinBroadcast(1).trusted(), 0x700},
		"an unknown port":       {9, joinBroadcast(9), 0x200},
		"another subnet":        {1, joinBroadcast(1).with(0, 16, 0x20), 0x500},
		"no state":              {1, joinBroadcast(1).with(0, 48, 0), 0x200},
		"no components":         {1, joinBroadcast(1).header(53, 0), 0x600},
		"another Q_Key":         {1, joinBroadcast(1).with(1<<2, 35, 1), 0x200},
		"another P_Key":         {1, joinBroadcast(1).with(0, 40, 0x80, 1), 0x200},
		"another MTU":           {1, joinBroadcast(1).with(3<<4, 38, 0x83), 0x200},
		"no such rate":          {1, joinBroadcast(1).with(3<<8, 42, 0x3f), 0x200},
		"too little to create":  {1, join(1, mgid(1), full), 0x600},
		"created by a sender":   {1, create(1, mgid(1)).with(0, 48, sendOnly), 0x200},
		"created too fast":      {1, create(1, mgid(1)).with(3<<8, 42, 0x80|21), 0x200},
		"created in partition":  {1, create(1, mgid(1)).with(0, 40, 0x80, 1), 0x200},
		"a unicast MGID":        {1, create(1, gidOf(2)), 0x200},
		"the signature of ours": {1, create(1, Unhex("ff12a01b")), 0x200},
	} {
		t.Run(name, func(t *testing.T) { send(t, s, tc.from, tc.r, tc.status) })
	}
	expect(0, "[{c000 []}]")
}

func TestGroupQueries(t *testing.T) {
	s, all := serve(big, subnet()), ask(table, 0x38)
	send(t, s, 2, create(2, mgid(1)), 0)
	send(t, s, 1, join(1, mgid(1), sendOnly), 0)
	for name, tc := range map[string]struct {
		r                    request
		mlids, ports, states string
	}{
		"untrusted":           {all, "c000 c001", "00 00", "20 20"},
		"by MGID":             {ask(get, 0x38).with(1, 0, Unhex(broadcast)...), "c000", "00", "20"},
		"by MLID":             {all.with(1<<3, 36, 0xc0, 1), "c001", "00", "20"},
		"by rate":             {all.with(3<<8, 42, 3), "c001", "00", "20"},
		"by port":             {all.with(2, 16, gidOf(1)...), "c001", "00", "20"},
		"by a port in none":   {all.with(2, 16, gidOf(3)...), "", "", ""},
		"trusted":             {all.trusted(), "c001 c001", "01 02", "24 21"},
		"trusted, by port":    {all.trusted().with(2, 16, gidOf(2)...), "c001", "02", "21"},
		"trusted, by state":   {all.trusted().with(1<<16, 48, sendOnly), "c001", "01", "24"},
		"by an unknown group": {all.with(1, 0, mgid(2)...), "", "", ""},
	} {
		found := send(t, s, 4, tc.r, 0)
		Equal(t, name, [3]string{column(found, 36, 38), column(found, 31, 32), column(found, 48, 49)}, [3]string{tc.mlids, tc.ports, tc.states})
	}
}

func TestGroupPath(t *testing.T) {
	s, r := serve(big, subnet()), ask(get, 0x35).with(1<<2, 8, mgid(1)...)
	send(t, s, 1, r, 0x300)
	send(t, s, 1, create(1, mgid(1)), 0)
	SameBytes(t, "path", send(t, s, 2, r, 0)[0][8:57],
		"ff12601bffff0000 0000000000000001 0000000000000000 0000000000000000 c001 0000 01234500 07 00 ffff 0000 85 91 92")
	Equal(t, "source", column(send(t, s, 1, r.with(1<<3, 24, gidOf(1)...), 0), 42, 44), "0001")
	send(t, s, 2, r.with(1<<5, 43, 2), 0x300)
	send(t, s, 1, r.with(1<<4, 40, 0xc0, 0), 0x300)
	send(t, s, 1, r.with(3<<16, 54, 0x84), 0x300)
}

func TestPublishFollowsMembers(t *testing.T) {
	s, expect := watched(t)
	for _, lid := range []uint16{1, 2, 3} {
		send(t, s, lid, joinBroadcast(lid), 0)
	}
	send(t, s, 3, create(3, mgid(1)), 0)
	send(t, s, 2, join(2, mgid(1), sendOnly), 0)
	send(t, s, 1, create(1, mgid(2)), 0)
	expect(6, "[{c000 [1 2 3]} {c001 [2 3]} {c002 [1]}]")
	s.Publish(subnet(), 1<<20)
	expect(0, "[{c000 [1 2 3]} {c001 [2 3]} {c002 [1]}]")

	moved := subnet()[:4]
	moved[2].LID = 9
	s.Publish(moved, 3)
	expect(1, "[{c000 [2 9]} {c002 [9]}]")
	s.Publish(moved, 0)
	expect(1, "[{c000 [2 9]}]")
	s.Withdraw()
	expect(1, "[{c000 []}]")
	s.Publish(subnet(), 3)
	expect(0, "[{c000 []}]")
}

func TestTheBroadcastGroupHasItsSettingsAndTellsThem(t *testing.T) {
	want := Broadcast{MTU: 4096, Gbps: 100, QKey: 0x1234, MLID: 0xc005, SL: 3, TrafficClass: 7, FlowLabel: 0x12345, HopLimit: 9}
	s := New(Config{MaxReply: big})
	s.SetBroadcast(want)
	s.Withdraw()
	s.Publish(subnet(), 3) // which is too little room for that MLID
	SameBytes(t, "the record", send(t, s, 1, joinBroadcast(1), 0)[0][32:48], "00001234 c005 85 07 ffff 90 92 31234509")
	send(t, s, 4, joinBroadcast(4), 0x200)
	Equal(t, "another group's MLID", column(send(t, s, 1, create(1, mgid(1)), 0), 36, 38), "c000")

	r, query := ask(get, 0x38).header(2, 1), new(BroadcastQuery)
	CompleteBroadcastQuery(r)
	reply := s.Answer(r, 2)
	query.Decode(reply[64:])
	Equal(t, "the group that a standby learns", Must(query.Result()), want)
	for at, says := range map[int]string{36: "not a multicast LID", 38: "bytes is not one of", 42: "unknown code 63"} {
		damaged := slices.Clone(reply)
		damaged[56+at] = 0x3f
		query.Decode(damaged[64:])
		_, err := query.Result()
		ErrorSays(t, err, says)
	}
}
