package main

import (
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/weft/weft/ib/mad"
	"github.com/weft/weft/internal/subnet/ibsim"
	. "github.com/weft/weft/internal/testenv"
)

// trap sends the manager on H0 a trap about a port so many times, which the simulator's devices never do. LID 77 has sent
// any wrong key.
func (f fabric) trap(times int, number uint16, node string, port byte) {
	f.trapFrom(node, times, number, node, port)
}

func (f fabric) trapFrom(sender string, times int, number uint16, node string, port byte) {
	const trap, noticeID = 5, 2
	from, pool, lids := Must(mad.OpenSimulator(&mad.SimulatorConfig{Host: sender})), mad.NewPool(0), f.readBack().LIDs()
	d := Must(pool.Get(from, mad.ByLID(uint16(lids["H0"])), mad.Size))
	mad.Header{Class: mad.SubnetManagement, Version: 1, Method: trap, Attribute: noticeID}.Put(d.Bytes())
	notice := d.Bytes()[64:]
	put := func(at, value int) { binary.BigEndian.PutUint16(notice[at:], uint16(value)) }
	notice[0] = 0x81
	put(4, int(number))
	put(6, lids[node])
	if number < 256 {
		put(12, lids[node])
		notice[14] = port
	} else {
		put(12, 77)
		put(58, lids[node])
		notice[60] = port
	}
	for range times {
		NoError(f, from.Send(d, 0))
		NoError(f, pool.Put(f.roundTrip(from, pool, lids["H0"])))
	}
	NoError(f, errors.Join(pool.Put(d), from.Close(), pool.Close()))
}

// roundTrip returns when the manager at a LID has read all that was sent to it before.
func (f fabric) roundTrip(from mad.Port, pool *mad.Pool, lid int) mad.Datagram {
	d := Must(pool.Get(from, mad.ByLID(uint16(lid)), mad.Size))
	mad.Header{Class: mad.SubnetManagement, Version: 1, Method: mad.Get, Attribute: managerInfoID}.Put(d.Bytes())
	NoError(f, errors.Join(from.Send(d, Patience), pool.Put(d)))
	return Must(from.Receive(pool))
}

// portsOfL2 returns the ports that this leaf's table uses.
func (f fabric) portsOfL2() string {
	var ports []int
	for _, st := range f.readBack().Stations {
		for _, port := range st.Table {
			if st.Name == "L2" {
				ports = append(ports, port)
			}
		}
	}
	slices.Sort(ports)
	return fmt.Sprint(slices.Compact(ports))
}

func TestTrapsAboutErrorsAndKeysAreCountedAndLogged(t *testing.T) {
	f := newFabric(t, ibsim.TwoLevels(4))
	r := f.start("H0", onlyTraps)
	r.awaitSweep(6, 8)
	for _, c := range []struct {
		number     uint16
		node, says string
		count      float64
	}{
		{129, "L2", `link_integrity trap=129 port=.*/3 \\"L2`, 3},
		{130, "L2", `buffer_overrun trap=130 port=.*/3 \\"L2`, 3},
		{131, "H5", `flow_control trap=131 port=.*/1 \\"H5`, 3},
		{256, "L1", `m_key trap=256 port=.*/0 \\"L1.* from_lid=77`, 3},
		{257, "H5", `p_key trap=257 port=.*/1 \\"H5.* from_lid=77`, 3},
		{258, "H5", `q_key trap=258 port=.*/1 \\"H5.* from_lid=77`, 3},
		{259, "L1", `p_key trap=259 port=.*/3 \\"L1.* from_lid=77`, 6},
	} {
		f.trap(3, c.number, c.node, 3)
		r.await(c.says)
		Equal(t, c.says, r.metric(`traps_total{kind="`+strings.Fields(c.says)[0]+`"}`), c.count)
	}
	f.trap(faultsToAvoid, 129, "L2", 200)
	r.await(`port="LID \d+, port 200"`)
	Equal(t, "lines", strings.Count(r.said(), " trap="), 8)
	Equal(t, "other traps", r.metric(`traps_total{kind="other"}`), 0)
	Equal(t, "unhealthy ports", r.metric("unhealthy_ports"), 0)
}

const faultsToAvoid = 10

func TestRoutesAvoidAnUnhealthyLinkUnlessTheyNeedIt(t *testing.T) {
	f := newFabric(t, ibsim.TwoLevels(4))
	r := f.start("H0", onlyTraps+" --hold-down 1h")
	r.awaitSweep(6, 8)
	f.trapFrom("H4", faultsToAvoid, 129, "L2", 4)
	r.await(`is unhealthy.*/1 \\"H4`)
	f.trap(faultsToAvoid, 129, "L2", 1) // to a host
	r.await("a port is unhealthy")
	f.trap(faultsToAvoid, 129, "L2", 3)
	r.awaitSweep(6, 8)
	Equal(t, "the leaf's ports", f.portsOfL2(), "[0 1 2 4]")
	f.works(0)
	f.tell(`Unlink "L2"[4]`)
	r.await("after=repair switches=6 hosts=8")
	Equal(t, "the leaf's ports when it has no other", f.portsOfL2(), "[0 1 2 3]")
	f.tell(`ReLink "L2"[4]`)
	r.awaitSweep(6, 8)
	f.trap(faultsToAvoid, 131, "C1", 3) // the other end of that link
	r.await("a port is unhealthy")
	r.awaitSweep(6, 8)
	f.works(0)
	Equal(t, "unhealthy ports", r.metric("unhealthy_ports"), 4)
}

func TestAnUnhealthyLinkIsUsedAgainWhenItIsQuiet(t *testing.T) {
	f := newFabric(t, ibsim.TwoLevels(4))
	r := f.start("H0", onlyTraps+" --hold-down 300ms")
	r.awaitSweep(6, 8)
	Eventually(t, "the traps have come within that time", func() bool {
		f.trap(faultsToAvoid, 130, "L2", 3)
		return strings.Contains(r.said(), "a port is unhealthy")
	})
	r.awaitSweep(6, 8)
	Eventually(t, "it is used again", func() bool { return r.metric("unhealthy_ports") == 0 && f.portsOfL2() == "[0 1 2 3 4]" })
}

func TestSIGHUPStartsASweep(t *testing.T) {
	f := newFabric(t, ibsim.TwoLevels(4))
	master := f.start("H0", onlyTraps+" --priority 1")
	master.awaitSweep(6, 8)
	standby := f.start("H6", onlyTraps)
	standby.await("standing by")
	NoError(t, syscall.Kill(standby.PID(), syscall.SIGHUP))
	standby.await("a sweep is requested.* state=standby")
	standby.hasWrittenNothing()
	standby.terminate()

	client := Must(mad.NewClient(Must(mad.OpenSimulator(nil)), nil))
	calls := []mad.Call{{To: mad.ByLID(uint16(f.readBack().LIDs()["L2"])), Method: mad.Set, Attribute: emptyTable{}}}
	NoError(t, errors.Join(client.Do(Context(t), calls), client.Close()))
	Equal(t, "the damaged table", f.portsOfL2(), "[0]")
	NoError(t, syscall.Kill(master.PID(), syscall.SIGHUP))
	master.await("a sweep is requested.* state=master")
	master.await("after=sweep .* blocks_written=1 ")
	f.works(0)
}

// An emptyTable is a block of a forwarding table that sends everything to the switch itself.
type emptyTable struct{}

func (emptyTable) Kind() (mad.Class, uint16) { return mad.SubnetManagement, 0x19 }
func (emptyTable) Encode([]byte)             {}
func (emptyTable) Decode([]byte)             {}
