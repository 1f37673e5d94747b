package admin

import (
	"bytes"
	"slices"
	"strings"
	"sync"
	"testing"

	. "github.com/weft/weft/internal/testenv"
)

func TestSilence(t *testing.T) {
	s, r := New(Config{Key: key}), ask(get, 1)
	Equal(t, "reply before anything is published", len(s.Answer(r, 1)), 0)
	s.Publish(subnet(), 4)
	send(t, s, 1, r, 0)
	for name, r := range map[string]request{
		"a response": ask(0x81, 1), "a short request": r[:55], "nothing": nil, "another class": r.header(1, 4), "a wrong key": r.header(43, 1),
	} {
		Equal(t, "silence for "+name, s.Answer(r, 1) == nil, true)
	}
	s.Withdraw()
	Equal(t, "reply when withdrawn", len(s.Answer(joinBroadcast(1), 1)), 0)
}

func TestUnsupported(t *testing.T) {
	s := serve(big, subnet())
	send(t, s, 1, joinBroadcast(1).header(2, 1), 0x4)
	send(t, s, 1, ask(0x14, 0x3a), 0x8)
	for _, r := range []request{ask(table, 0x20), ask(set, 0x03), ask(set, 0x11), ask(del, 0x35), ask(table, 1)} {
		send(t, s, 1, r, 0xc)
	}
}

func TestClassPortInfo(t *testing.T) {
	SameBytes(t, "versions and capabilities", send(t, serve(big, subnet()), 1, ask(get, 1), 0)[0][:8], "0102 2200 03569812")
}

func TestLayoutSizes(t *testing.T) {
	for bytes, l := range map[int]layout{108: nodeLayout, 68: portLayout, 64: pathLayout, 52: memberLayout} {
		Equal(t, "bits", l[len(l)-1], 8*bytes)
	}
}

func TestNodes(t *testing.T) {
	stations := subnet()
	stations[5].Description = strings.Repeat("x", 70)
	s, all := serve(big, stations), ask(table, 0x11)
	for want, r := range map[string]request{
		"0001 0002 0003 0004 0005 0006": all,
		"0005 0006":                     all.with(1<<4, 6, 2),
		"0002":                          all.with(1<<8, 24, gidOf(2)[8:]...),
		"0003":                          all.with(1<<14, 44, []byte("three")...),
		"0001":                          ask(get, 0x11).with(1|2, 0, 0, 1, 0xff),
		"":                              all.with(1<<14, 44, []byte("thr")...),
	} {
		Equal(t, "LIDs", column(send(t, s, 1, r, 0), 0, 2), want)
	}
	record := send(t, s, 1, all.with(1, 1, 4), 0)[0]
	Equal(t, "NodeInfo", [40]byte(record[4:]), stations[5].NodeInfo)
	Equal(t, "description", string(record[44:]), strings.Repeat("x", 64)+"\x00\x00\x00\x00")
	send(t, s, 1, ask(get, 0x11), 0x400)
	send(t, s, 1, ask(get, 0x11).with(1, 1, 9), 0x300)
}

func TestPorts(t *testing.T) {
	stations := subnet()
	stations[2].Ports[0].Info[23], stations[3].Ports[0].Info[23], stations[3].Ports[0].Info[61] = 0x0a, 0x02, 0x30
	s, all := serve(big, stations), ask(table, 0x12)
	managers := all.with(1<<7, 27, 0x02)
	for _, tc := range []struct {
		r    request
		want string
	}{
		{all.with(1, 1, 5), "000500 000501 000502 000503 000504"},
		{ask(get, 0x12).with(1|2, 1, 6, 3), "000603"},
		{managers, "000202"},
		{managers.header(20, 0x80), "000101 000202"},
		{all.with(1<<53, 65, 0x10), ""},
		{all.with(1<<53, 65, 0x10).header(20, 0x80), "000202"},
		{all.with(1<<23, 40, 0x3f), "000401 000602"},
		{all.with(1<<3, 4, []byte("m_key!!!")...), ""},
	} {
		Equal(t, "ports", column(send(t, s, 1, tc.r, 0), 0, 3), tc.want)
	}
	record := send(t, s, 1, managers.trusted(), 0)[0]
	Equal(t, "record", string(record[4:]), string(slices.Concat(make([]byte, 8), stations[3].Ports[0].Info[8:], make([]byte, 4))))
}

func TestTableSizes(t *testing.T) {
	const whole = 56 + 6*112
	nodes := ask(table, 0x11)
	reply := serve(whole, subnet()).Answer(nodes, 1)
	Equal(t, "length", len(reply), whole)
	SameBytes(t, "RMPP header for the kernel", reply[24:36], "01010100 00000000 00000000")
	send(t, serve(whole-1, subnet()), 1, nodes, 0x100)

	reply = serve(256, subnet()).Answer(ask(table, 0x35), 1)
	Equal(t, "length", len(reply), 56+3*64)
	SameBytes(t, "RMPP header of one packet", reply[24:36], "01017700 00000001 000000d4")
}

func TestConcurrentUse(t *testing.T) {
	var s *Service
	s = New(Config{MaxReply: big, Changed: func() { s.Groups() }})
	var wg sync.WaitGroup
	for _, f := range []func(){
		func() { s.Publish(subnet(), 4) }, func() { s.Publish(subnet()[:3], 1) }, s.Withdraw,
		func() { s.Answer(create(2, mgid(1)), 2) }, func() { s.Answer(ask(table, 0x35), 1) },
	} {
		wg.Go(func() {
			for range 200 {
				f()
			}
		})
	}
	wg.Wait()
	Equal(t, "first group", s.Groups()[0].MLID, 0xc000)
}

func FuzzAnswer(f *testing.F) {
	for _, r := range []request{
		ask(get, 1), ask(table, 0x11), ask(table, 0x12).with(1<<7, 27, 2), ask(table, 0x35), pathByGID(1, 3), ask(table, 0x38).trusted(),
		ask(get, 0x35).with(1<<2, 8, mgid(1)...), joinBroadcast(1), create(1, make([]byte, 16)), leave(1, mgid(1), 1),
	} {
		f.Add([]byte(create(1, mgid(1))), []byte(r), r[3] == table)
	}
	f.Fuzz(func(t *testing.T, first, second []byte, onePacket bool) {
		changed, cfg := false, Config{Key: key, MaxReply: 1000}
		if cfg.Changed = func() { changed = true }; onePacket {
			cfg.MaxReply = 256
		}
		s := New(cfg)
		s.Publish(subnet(), 3)
		for _, r := range [][]byte{first, second} {
			before, original := groupsOf(s), bytes.Clone(r)
			changed = false
			reply := s.Answer(r, 1)
			if reply != nil && (len(reply) < 56 || len(reply) > cfg.MaxReply || reply[3]&0x80 == 0 || !bytes.Equal(reply[8:18], r[8:18])) {
				t.Fatalf("the reply is %x", reply)
			}
			clear(reply)
			Equal(t, "request intact", bytes.Equal(r, original), true)
			Equal(t, "told of a change", changed, groupsOf(s) != before)
		}
	})
}
