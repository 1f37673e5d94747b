package main

import (
	"encoding/binary"
	"errors"
	"fmt"
	"net/netip"
	"strconv"
	"strings"
	"testing"

	"github.com/weft/weft/ib/mad"
	"github.com/weft/weft/internal/subnet/ibsim"
	. "github.com/weft/weft/internal/testenv"
)

func TestTheUsualToolsWork(t *testing.T) {
	plan := new(ibsim.Plan)
	plan.AddHosts(plan.Add("Switch", "L0", 4), 1, 2)
	plan.AddHosts(plan.Add("Switch", "L1", 4), 1, 2)
	plan.Cable("L0", 4, "L1", 4, "4xQDR")
	f := newFabric(t, plan)
	r := f.start("H1", "--priority 4")
	r.awaitSweep(2, 4)
	lids := f.readBack().LIDs()
	f.tool("sminfo", fmt.Sprintf("sm lid %d ", lids["H1"]), "priority 4 state 3 SMINFO_MASTER")
	f.tool(fmt.Sprint("ibtracert ", lids["H0"], lids["H3"]), `"L1"`, `"H3"`)
	f.tool("ibqueryerrors", "6 nodes checked")
	f.tool("saquery -c", "Capability mask")
	f.tool(fmt.Sprint("saquery NodeRecord ", lids["H3"]), "Channel Adapter", "H3")
	f.tool(fmt.Sprintf("saquery PortInfoRecord %d/4", lids["L1"]), "Active")
	f.tool("saquery -s", "IsSM ports", fmt.Sprint("EndPortLid..............", lids["H1"]))
	f.tool("saquery -g", "ff12:401b:ffff::ffff:ffff", "0xC000")
	const exactly, mtu2048, gbps40, gbps100 = 0x80, 4, 7, 16
	for host, rate := range map[string]int{"H1": gbps100, "H3": gbps40} {
		f.tool(fmt.Sprintf("saquery -p --src-to-dst %d:%d", lids["H0"], lids[host]),
			fmt.Sprintf("mtu.....................0x%X", exactly|mtu2048), fmt.Sprintf("rate....................0x%X", exactly|rate))
	}
	f.tool("saquery LinkRecord", "Method/Attribute combination is not supported")
	Eventually(t, "the refusal is counted", func() bool { return r.metric(`queries_total{result="refused"}`) >= 1 })
}

// member has a host join or leave the broadcast group of IPoIB.
func (f fabric) member(host string, method mad.Method) {
	const administration, memberRecord, groupPortAndState = 3, 0x38, 1 | 2 | 1<<16
	port, pool := Must(mad.OpenSimulator(&mad.SimulatorConfig{Host: host})), mad.NewPool(0)
	defer func() { NoError(f, errors.Join(port.Close(), pool.Close())) }()
	fabric := f.readBack()
	d := Must(pool.Get(port, mad.ByLID(uint16(fabric.LIDs()["H0"])), mad.Size))
	b := d.Bytes()
	mad.Header{Class: administration, Version: 2, Method: method, Transaction: 1, Attribute: memberRecord}.Put(b)
	binary.BigEndian.PutUint64(b[48:], groupPortAndState)
	copy(b[56:], netip.MustParseAddr("ff12:401b:ffff::ffff:ffff").AsSlice())
	b[72], b[73], b[104] = 0xfe, 0x80, 1
	for guid, st := range fabric.Stations {
		if st.Name == host {
			binary.BigEndian.PutUint64(b[80:], Must(strconv.ParseUint(guid, 16, 64)))
		}
	}
	NoError(f, errors.Join(port.Send(d, Patience), pool.Put(d)))
	reply := Must(port.Receive(pool))
	Equal(f, "the status", Must(mad.ReadHeader(reply.Bytes())).Status, 0)
	NoError(f, pool.Put(reply))
}

func TestMulticastTreesFollowMembersAndCables(t *testing.T) {
	const remove = 0x15
	f := newFabric(t, ibsim.TwoLevels(4))
	r := f.start("H0", onlyTraps)
	r.awaitSweep(6, 8)
	lids := f.readBack().LIDs()
	joined := func(from, to string) bool {
		return strings.Contains(f.tool(fmt.Sprint("ibtracert -m 0xc000 ", lids[from], lids[to])), "To ca")
	}
	onTree := func(name string) bool {
		return strings.Contains(f.tool(fmt.Sprint("ibroute -M ", lids[name])), "\n0xc000")
	}
	for _, host := range []string{"H0", "H3", "H7"} {
		f.member(host, mad.Set)
	}
	Eventually(t, "there is a tree", func() bool { return joined("H0", "H3") && joined("H0", "H7") && joined("H7", "H3") })
	Equal(t, "a leaf without members is on it", onTree("L2"), false)
	for _, port := range []string{`"L3"[3]`, `"L3"[4]`} {
		f.tell("Unlink " + port)
		r.await("after=repair")
		Equal(t, "the tree is whole", joined("H0", "H7") && joined("H7", "H3"), true)
		f.tell("ReLink " + port)
		r.awaitSweep(6, 8)
	}
	f.member("H7", remove)
	Eventually(t, "the tree is cut back", func() bool { return !onTree("L3") && joined("H0", "H3") })
}
