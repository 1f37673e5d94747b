package main

import (
	"slices"
	"strings"
	"testing"

	"github.com/weft/weft/internal/subnet/ibsim"
	. "github.com/weft/weft/internal/testenv"
)

const briskly = "--interval 100ms "

func (r *resident) hasWrittenNothing() {
	r.Helper()
	Equal(r.T, "it has been the master", strings.Contains(r.said(), "this is the master"), false)
	Equal(r.T, "ports written", r.metric(`writes_total{attribute="PortInfo"}`), 0)
}

func TestItStandsByForOpenSMAndTakesOverWhenThatDies(t *testing.T) {
	for name, c := range map[string]struct{ args, state string }{
		"lower":        {"", "STANDBY"},
		"higher":       {"--priority 9", "NOTACT"},
		"another key":  {"--sm-key-file key", "STANDBY"},
		"key and rank": {"--sm-key-file key --take-over", "STANDBY"},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFabric(t, ibsim.TwoLevels(4))
			save(t, "key", "0x77\n")
			theirs := f.openSM("H1", "sm_priority 3", "sweep_interval 1")
			f.awaitMaster("H1")
			lids := f.lids()
			f.sm("--once", 1, "has a subnet manager already")
			f.sm("--dry-run", 0, "The master is", "priority 3")
			r := f.start("H6", briskly+c.args)
			r.await("standing by")
			f.tell(`Unlink "L2"[3]`, `ReLink "L2"[3]`) // so that OpenSM looks at everything
			f.awaitMaster("H1")
			f.awaitState("H6", c.state)
			r.hasWrittenNothing()
			theirs.Kill()
			r.awaitSweep(6, 8)
			f.awaitState("H6", "MASTER")
			f.works(0)
			Equal(t, "the LIDs", f.lids(), lids)
		})
	}
}

func TestItTakesOverFromALiveOpenSM(t *testing.T) {
	f := newFabric(t, ibsim.TwoLevels(4))
	theirs := f.openSM("H1")
	f.awaitMaster("H1")
	lids := f.lids()
	r := f.start("H6", briskly+"--take-over")
	r.await("the master has handed over")
	f.awaitMaster("H6")
	f.awaitState("H1", "STANDBY")
	r.awaitSweep(6, 8)
	f.works(0)
	Equal(t, "the LIDs", f.lids(), lids)
	Equal(t, "it has stepped down on the way", strings.Contains(r.said(), "stepping down"), false)
	r.dieBehindTheBackOf(theirs)
	f.awaitMaster("H1")
	Equal(t, "the LIDs", f.lids(), lids)
}

func TestOpenSMStandsByAndTakesOver(t *testing.T) {
	f := newFabric(t, ibsim.TwoLevels(4))
	r := f.start("H1", briskly+"--priority 3")
	r.awaitSweep(6, 8)
	lids := f.lids()
	theirs := f.openSM("H6")
	f.awaitState("H6", "STANDBY")
	f.awaitMaster("H1")
	r.dieBehindTheBackOf(theirs)
	f.awaitMaster("H6")
	Equal(t, "the LIDs", f.lids(), lids)
}

// OpenSM gets no further than that here: it waits for its trap to be repressed, and the simulator drops every TrapRepress.
func TestItHandsOverToAHigherOpenSM(t *testing.T) {
	f := newFabric(t, ibsim.TwoLevels(4))
	r := f.start("H1", briskly+"--priority 3")
	r.awaitSweep(6, 8)
	f.openSM("H6", "sm_priority 9")
	r.await("handing over")
	f.awaitState("H1", "STANDBY")
	f.awaitState("H6", "MASTER")
	f.works(0)
}

// settledMaster returns the index of the one master among managers in rising rank, or -1 unless it has brought the subnet up and
// the others stand by. One that outranks it, and is not hiding, is still to be handed the subnet.
func settledMaster(all []*resident) (at int) {
	in := func(r *resident, state string) bool { return r.metric(`state{state="`+state+`"}`) == 1 }
	at = slices.IndexFunc(all, func(r *resident) bool { return in(r, "master") })
	for i, r := range all {
		said := r.said()
		up := strings.LastIndex(said, "the subnet is up") > strings.LastIndex(said, "this is the master")
		following := strings.Contains(said, "standing by") && (in(r, "not_active") || i < at && in(r, "standby"))
		if i == at && !up || i != at && !following {
			return -1
		}
	}
	return at
}

func TestOfSeveralThatStartAtOnceOneIsTheMaster(t *testing.T) {
	f := newFabric(t, ibsim.TwoLevels(4))
	var left []*resident
	for _, host := range []string{"H7", "H4", "H1"} {
		left = append(left, f.start(host, briskly))
	}
	lids := ""
	for len(left) > 0 {
		at := -1
		Eventually(t, "all have settled", func() bool {
			at = settledMaster(left)
			return at >= 0
		})
		master := left[at]
		for _, r := range left {
			Equal(t, "it has met a second master", strings.Contains(r.said(), "there is another master"), false)
			if r != master && !strings.Contains(r.said(), "handing over") {
				r.hasWrittenNothing()
			}
		}
		if f.works(0); lids == "" {
			lids = f.lids()
		}
		Equal(t, "the LIDs", f.lids(), lids)
		master.Kill()
		left = slices.Delete(left, at, at+1)
	}
}

func TestAMasterThatDiscoveryMissesIsNotDisplaced(t *testing.T) {
	const nodeInfo = " 17"
	f := newFabric(t, ibsim.TwoLevels(4))
	f.start("H6", onlyTraps+" --priority 2").awaitSweep(6, 8)
	f.tell(`Error "H6" 100` + nodeInfo)
	f.sm("--once", 1, "discovery does not reach it")
	r := f.start("H1", briskly)
	r.await("discovery does not reach it")
	f.tell(`Error "H6" 0` + nodeInfo)
	r.await("standing by")
	r.hasWrittenNothing()
	Equal(t, "problems", r.metric("problems"), 0)
}

func TestItHandsOverByPriority(t *testing.T) {
	f := newFabric(t, ibsim.TwoLevels(4))
	low := f.start("H1", onlyTraps)
	low.awaitSweep(6, 8)
	high := f.start("H6", onlyTraps+" --take-over")
	low.await("handing over")
	high.await("the master has handed over")
	f.awaitMaster("H6")
	Equal(t, "the first stands by", low.metric(`state{state="standby"}`), 1)
	Equal(t, "the hosts that it manages", low.metric("hosts"), 0)
}

// joinTheRing cables its halves together, and loses the traps of that for one host. The managers rest meanwhile, or they would
// miss that host.
func (f fabric) joinTheRing(deaf string, managers ...*resident) {
	for _, r := range managers {
		r.Stop()
	}
	f.tell(`Error "`+deaf+`" 100`, `ReLink "S0"[2]`, `ReLink "S1"[1]`, `Error "`+deaf+`" 0`)
	for _, r := range managers {
		r.Continue()
	}
}

func TestTwoFabricsThatAreJoinedHaveOneMaster(t *testing.T) {
	for name, deaf := range map[string]string{"the higher hears first": "H6", "the lower does": "H1", "both do": "H3"} {
		t.Run(name, func(t *testing.T) {
			f := newFabric(t, ibsim.Ring(4))
			f.tell(`Unlink "S0"[2]`, `Unlink "S1"[1]`)
			high, low := f.start("H1", briskly+"--priority 2"), f.start("H6", briskly)
			high.awaitSweep(2, 4)
			low.awaitSweep(2, 4)
			f.joinTheRing(deaf, low, high)
			Eventually(t, "the higher manages all", func() bool {
				return high.metric("hosts") == 8 && low.metric(`state{state="standby"}`) == 1
			})
			f.awaitMaster("H1")
			f.awaitState("H6", "STANDBY")
			f.works(0)
		})
	}
}
