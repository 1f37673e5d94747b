package main

import (
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"strings"
	"testing"

	"github.com/weft/weft/internal/subnet/ibsim"
	. "github.com/weft/weft/internal/testenv"
)

func TestEveryTopologyComesUpWithoutCreditLoops(t *testing.T) {
	seeded := func(seed uint64) *rand.Rand { return rand.New(rand.NewPCG(seed, 0)) }
	for name, c := range map[string]struct {
		plan   *ibsim.Plan
		method string
	}{
		"two levels":            {ibsim.TwoLevels(12), "fat-tree"},
		"three levels":          {ibsim.ThreeLevels(8), "fat-tree"},
		"two levels, damaged":   {ibsim.TwoLevels(12).Without(seeded(1), 5), "fat-tree"},
		"three levels, damaged": {ibsim.ThreeLevels(8).Without(seeded(2), 5), "fat-tree"},
		"ring":                  {ibsim.Ring(7), "up/down"},
		"torus":                 {ibsim.Torus(6), "up/down"},
		"random 1":              {ibsim.Random(seeded(1), 12), "up/down"},
		"random 2":              {ibsim.Random(seeded(2), 30), "up/down"},
		"random 3":              {ibsim.Random(seeded(3), 60), "up/down"},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFabric(t, c.plan)
			f.sm("--once", 0, "routing="+c.method, "no administrator service")
			f.works(0)
		})
	}
}

func TestTheJudgeFindsWrongTables(t *testing.T) {
	f := newFabric(t, ibsim.Ring(6))
	f.sm("--once", 0)
	clockwise, gap := f.readBack(), f.readBack()
	for guid, st := range clockwise.Stations {
		for lid, port := range st.Table {
			if port == 2 {
				st.Table[lid] = 1
			}
		}
		if st.Name == "S3" {
			delete(gap.Stations[guid].Table, gap.LIDs()["H0"])
		}
	}
	ErrorSays(t, clockwise.Judge(Context(t)), "credit loop on")
	ErrorSays(t, gap.Judge(Context(t)), "Fail to find a path")
	_, err := gap.Busiest()
	ErrorSays(t, err, "to H0 ends at S3")
}

func TestAFatTreeIsSpreadAsEvenlyAsByOpenSM(t *testing.T) {
	for _, plan := range []*ibsim.Plan{ibsim.TwoLevels(8), ibsim.ThreeLevels(6)} {
		ours := newFabric(t, plan)
		ours.sm("--once", 0)
		theirs := newFabric(t, plan)
		NoError(t, theirs.sim.Manager(Context(t), "-o", "-R", "ftree").Run())
		if got, want := Must(ours.readBack().Busiest()), Must(theirs.readBack().Busiest()); got > want {
			t.Errorf("the busiest link has %d routes, and with OpenSM %d", got, want)
		}
	}
}

func TestADryRunWritesNothing(t *testing.T) {
	f := newFabric(t, ibsim.TwoLevels(4))
	f.unchanged(func() { f.sm("--dry-run", 0, "6 switches and 8 hosts", "14 to give", "links to activate: 16") })
	_, err := os.Stat("lids")
	ErrorIs(t, err, fs.ErrNotExist)
	f.sm("--once", 0)
	f.sm("--dry-run", 0, "0 to give, 0 to change, 14 to keep", "links to activate: 0", "0 of forwarding tables")
	f.unchanged(func() { f.sm("--once", 0, "ports_written=0 blocks_written=0") })
}

func TestLIDsAreKeptSettledAndRemembered(t *testing.T) {
	f := newFabric(t, ibsim.TwoLevels(4))
	f.tell(`Baselid "H3"[1] 500`, `Baselid "H4"[1] 77`, `Baselid "H5"[1] 77`)
	f.sm("--dry-run", 0, "LID 77 would become")
	f.sm("--once", 0)
	f.works(0)
	lids := f.readBack().LIDs()
	Equal(t, "the valid LID", lids["H3"], 500)
	Equal(t, "one of the two has kept its LID", (lids["H4"] == 77) != (lids["H5"] == 77), true)
	file := string(Must(os.ReadFile("lids")))

	f = newFabric(t, f.plan) // as after a power cut
	save(t, "guid2lid", file)
	NoError(t, f.sim.Manager(Context(t), "-o").Run())
	Equal(t, "the LIDs that OpenSM gives from this file", f.lids(), fmt.Sprint(lids))
	file = string(Must(os.ReadFile("guid2lid")))

	f = newFabric(t, f.plan)
	save(t, "lids", file)
	t.Setenv("SIM_HOST", "H7")
	f.sm("--once", 0)
	Equal(t, "the LIDs from OpenSM's file, at another host", f.lids(), fmt.Sprint(lids))
}

func TestAManagerThatIsKilledMidwayConverges(t *testing.T) {
	plan := ibsim.ThreeLevels(8)
	f := newFabric(t, plan)
	f.sm("--once", 0)
	want := f.lids()
	for _, attribute := range []string{"PortInfo", "LinearForwardingTable", "SwitchInfo"} {
		Eventually(t, "it is killed before it is done", func() bool {
			f = newFabric(t, plan)
			r := f.start("H0", "--window 1")
			Eventually(t, "it writes", func() bool { return r.metric(`writes_total{attribute="`+attribute+`"}`) > 0 })
			r.Kill()
			return f.activeLinks() < plan.Links
		})
		t.Setenv("SIM_HOST", "H100") // from where new LIDs would come out otherwise
		f.sm("--once --lid-file lids.H0", 0)
		Equal(t, "the LIDs", f.lids(), want)
		f.works(0)
	}
}

func TestItConvergesWithLoss(t *testing.T) {
	f := newFabric(t, ibsim.ThreeLevels(4))
	names := f.readBack().LIDs()
	lose := func(percent int) {
		for name := range names {
			f.tell(fmt.Sprintf("Error %q %d", name, percent))
		}
	}
	lose(10)
	r := f.start("H0", "")
	r.awaitSweep(20, 16)
	r.terminate()
	lose(0)
	f.works(0)
}

func TestWhatItCannotManageIsRefusedAtStartUp(t *testing.T) {
	const left = "the fabric is left as it was"
	refuses := func(f fabric, says string) {
		f.unchanged(func() {
			for _, mode := range []string{"", "--once", "--dry-run"} {
				f.sm(mode, 1, left, says, "--force")
			}
		})
	}
	for says, option := range map[string]string{"has LMC 1": "--lmc=1", "the partition 0x0012": "-Ppartitions"} {
		t.Run(says, func(t *testing.T) {
			f := newFabric(t, ibsim.TwoLevels(4))
			save(t, "partitions", "Default=0x7fff: ALL=full;\nblue=0x12: ALL=full;\n")
			NoError(t, f.sim.Manager(Context(t), "-o", option).Run())
			refuses(f, says)
			erased := strings.TrimPrefix(says, "has ") + " on "
			f.sm("--dry-run --force", 0, "would erase "+erased, `"H7"`)
			f.sm("--once --force", 0, `msg=erasing what="`+erased, `\"H7\"`)
			Equal(t, "it erases again", strings.Contains(onFabric(t, "sm --lid-file lids --dry-run --force", 0), "erase"), false)
			f.sm("--once", 0)
			f.works(0)
		})
	}
	for name, c := range intruders {
		t.Run(name, func(t *testing.T) {
			f := c.fabric(t)
			f.sm("--once", 0)
			f.tell(`ReLink "L0"[2]`)
			refuses(f, c.says)
			f.sm("--once --force", 0, "left out")
			f.tell(`Unlink "L0"[2]`)
			f.works(1)
		})
	}
	t.Run("LID file", func(t *testing.T) {
		f := newFabric(t, ibsim.TwoLevels(4))
		f.sm("--once", 0)
		damaged := string(Must(os.ReadFile("lids")))[:20]
		save(t, "lids", damaged)
		f.unchanged(func() { f.sm("", 1, left, "lids:1") })
		Equal(t, "the file", string(Must(os.ReadFile("lids"))), damaged)
		f.unchanged(func() { f.sm("--lid-file /proc/none/lids", 1, left, "/proc/none") })
	})
}

// intruders are fabrics with a host that cannot be managed, and is not plugged into port 2 of L0 yet. The GUIDs are those
// of H7, which is farther away.
var intruders = map[string]struct {
	fabric func(t *testing.T) fabric
	says   string
}{
	"node GUID": {func(t *testing.T) fabric {
		f := newFabric(t, ibsim.TwoLevels(4))
		f.tell(`Unlink "L0"[2]`, `Guid "H1" 0x10000e`)
		return f
	}, "duplicate GUID"},
	"port GUID": {func(t *testing.T) fabric {
		plan := ibsim.TwoLevels(4)
		plan.SetGUID(plan.Add("Hca", "twin", 2), 0x10000d)
		f := newFabric(t, plan)
		f.tell(`Unlink "L0"[2]`, `Link "L0"[2] "twin"[2]`, `Unlink "L0"[2]`)
		return f
	}, "duplicate GUID"},
	"capacity": {func(t *testing.T) fabric {
		plan := new(ibsim.Plan)
		plan.AddHosts(plan.Add("Switch", "L0", 36), 1, 31)
		plan.AddHosts(plan.Add("Switch", "L1", 36), 1, 31)
		plan.Cable("L0", 36, "L1", 36, "4xEDR")
		f := newFabric(t, plan, "-L", "64")
		f.tell(`Unlink "L0"[2]`)
		return f
	}, "64 are needed"},
}

func TestTheManagersFlags(t *testing.T) {
	f := newFabric(t, ibsim.TwoLevels(4))
	save(t, "key", "secret\n")
	f.unchanged(func() {
		f.sm("--priority 16", 2, "from 0 to 15")
		f.sm("--interval 0s", 2, "above 0")
		f.sm("--write --dry-run", 2, "dry-run")
		f.sm("--once --metrics 127.0.0.1:0", 2, "metrics")
		f.sm("--sm-key-file key", 1, "has no number")
		f.sm("--metrics nowhere", 1, "nowhere")
	})
	f.tell(`Unlink "H0"[1]`)
	f.sm("--once", 1, "no link")
}
