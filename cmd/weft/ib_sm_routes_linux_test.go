package main

import (
	"fmt"
	"syscall"
	"testing"

	"github.com/weft/weft/internal/subnet/ibsim"
	. "github.com/weft/weft/internal/testenv"
)

func TestAdaptersOnSpinesLeaveTheRoutesEven(t *testing.T) {
	const plainTwo, plainThree = 4 * 7, 3 * 17
	for name, c := range map[string]struct {
		plan  *ibsim.Plan
		plain int
	}{
		"aggregation nodes":  {ibsim.ThreeLevels(6).WithAggregationNodes(), plainThree},
		"storage on a spine": {ibsim.TwoLevels(8).WithHostsOn(5, "C1"), plainTwo},
		"both, and more":     {ibsim.ThreeLevels(6).WithHostsOn(3, "C4", "A2_0").WithAggregationNodes(), plainThree},
	} {
		t.Run(name, func(t *testing.T) {
			theirs := newFabric(t, c.plan)
			NoError(t, theirs.sim.Manager(Context(t), "-o", "-R", "minhop").Run())
			minhop := Must(theirs.readBack().Busiest())

			ours := newFabric(t, c.plan)
			m := ours.start("H0", "")
			logged := m.await(fmt.Sprintf(` hosts=%d routing=fat-tree .* busiest_link=(\d+) `, c.plan.Hosts))[1]
			ours.works(0)
			got := Must(ours.readBack().Busiest())
			if got > min(2*c.plain, minhop) {
				t.Errorf("the busiest link has %d routes; in the plain tree %d, and under OpenSM %d", got, c.plain, minhop)
			}
			Equal(t, "the load in the log", logged, fmt.Sprint(got))
			Equal(t, "the load in the metrics", m.metric("busiest_link_routes"), float64(got))
			Equal(t, "the hosts in the metrics", m.metric("hosts"), float64(c.plan.Hosts))
			if ratio := m.metric("busiest_link_ratio"); ratio < 1 || ratio > 1.25 {
				t.Errorf("the busiest link has %v times its share", ratio)
			}
		})
	}
}

// In a ring, no route passes the switch that is opposite the root.
func TestTheOperatorNamesTheRoots(t *testing.T) {
	for root, last := range map[string]string{"S0": " 6  S4[3]", "S3": " 4  S4[3]"} {
		f := newFabric(t, ibsim.Ring(6))
		save(t, "roots", "# the top tier\r\n\""+root+"\" # in rack 2\r\n0xabc spine-9\r\n")
		f.sm("--once --roots roots", 0, "missing=[0xabc] found=1")
		onFabric(t, "trace H4 H8", 0, last)
	}
	save(t, "none", "# nothing yet\n")
	onFabric(t, "sm --roots none", 1, "none:1: the file names no switch")
}

func TestSIGHUPSpreadsTheRoutesAfterARepair(t *testing.T) {
	f := newFabric(t, ibsim.TwoLevels(12))
	m := f.start("H0", onlyTraps)
	m.await("after=sweep .* busiest_link=66 ")
	f.tell(`Unlink "L5"[7]`)
	m.await("after=repair .* busiest_link=132 ")
	NoError(t, syscall.Kill(m.PID(), syscall.SIGHUP))
	m.await("after=sweep .* busiest_link=84 if_even=80")
	f.works(1)
}

func TestUnevenRoutesAreReported(t *testing.T) {
	f := newFabric(t, ibsim.TwoLevels(8).WithHostsOn(1, "C0", "C1", "C2", "C3"))
	f.sm("--dry-run", 0, "the busiest link: 35 routes between hosts, and 33 if they were even\nLIDs")

	f = newFabric(t, ibsim.Torus(8))
	f.sm("--dry-run", 0, "far from even")
	f.sm("--once", 0, `level=WARN msg="the routes are far from even`)
}
