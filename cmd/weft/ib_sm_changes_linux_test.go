package main

import (
	"strconv"
	"strings"
	"testing"

	"github.com/weft/weft/internal/subnet/ibsim"
	. "github.com/weft/weft/internal/testenv"
)

// onlyTraps keeps the manager from looking by itself.
const onlyTraps = "--interval 1h"

func TestItRoutesAroundWhatIsLost(t *testing.T) {
	f := newFabric(t, ibsim.ThreeLevels(8))
	r := f.start("H0", onlyTraps)
	blocks := func(after string) int {
		return Must(strconv.Atoi(r.await(`is up" after=` + after + ` .*blocks_written=(\d+)`)[1]))
	}
	all, lids := blocks("sweep"), f.lids()
	f.tell(`Unlink "L3_1"[6]`)
	if repaired := blocks("repair"); repaired == 0 || repaired > all/3 {
		t.Errorf("%d of %d blocks were written", repaired, all)
	}
	f.works(1)
	f.tell(`Unlink "A0_0"`) // through which the manager has reached most of the fabric
	r.await(`is up" after=\w+ switches=79 `)
	f.works(1 + 8)
	f.tell(`Unlink "L5_0"`)
	r.await(`is up" after=\w+ switches=78 hosts=124 `)
	f.works(1 + 8 + 8)
	f.tell(`ReLink "L3_1"[6]`, `ReLink "A0_0"`, `ReLink "L5_0"`)
	Eventually(t, "all is back", func() bool { return f.activeLinks() == f.plan.Links })
	f.works(0)
	Equal(t, "the LIDs", f.lids(), lids)
	Equal(t, "traps were counted", r.metric(`traps_total{kind="link"}`) > 0, true)
	f.unchanged(r.terminate)
}

func TestItTakesInNewNodesAndOnesThatWereReset(t *testing.T) {
	f := newFabric(t, ibsim.TwoLevels(4))
	f.tell(`Unlink "L3"`)
	r := f.start("H0", onlyTraps)
	r.awaitSweep(5, 6)
	f.tell(`ReLink "L3"`)
	r.awaitSweep(6, 8)
	f.works(0)
	lids := f.lids()
	f.tell(`Clear "H5"`)
	r.await("hosts=7 ")
	f.tell(`Link "H5"[1] "L2"[2]`)
	r.awaitSweep(6, 8)
	f.works(0)
	Equal(t, "the LIDs", f.lids(), lids)
	Equal(t, "hosts", r.metric("hosts"), 8)
	Equal(t, "the sweep has a time", r.metric("sweep_timestamp_seconds") > 0, true)
}

func TestItFindsAChangeWhoseTrapWasLost(t *testing.T) {
	f := newFabric(t, ibsim.TwoLevels(4))
	r := f.start("H0", "--interval 50ms")
	r.awaitSweep(6, 8)
	const traps = `traps_total{kind="link"}`
	f.tool("sminfo", "MASTER") // which is answered behind the traps of the bring-up
	before := r.metric(traps)
	r.Stop()
	f.tell(`Error "H0" 100`, `Unlink "L2"[3]`, `Error "H0" 0`)
	r.Continue()
	r.await(`is up" .*blocks_written=[1-9]`) // by a sweep, if it was stopped in one
	Equal(t, "traps", r.metric(traps), before)
	f.works(1)
}

func TestItOutlastsItsOwnLink(t *testing.T) {
	f := newFabric(t, ibsim.TwoLevels(4))
	r := f.start("H7", "--interval 50ms")
	r.awaitSweep(6, 8)
	r.loseItsLinkForAWhile("H7")
	r.awaitSweep(6, 8)
	f.works(0)
}

func TestItOutlastsItsOwnLinkBesideAPortThatItHasLeftOut(t *testing.T) {
	f := newFabric(t, ibsim.TwoLevels(4))
	f.tell(`Unlink "H1"[1]`)
	r := f.start("H7", "--interval 50ms")
	r.awaitSweep(6, 7)
	f.tell(`Baselid "H4"[1] 500 1`, `ReLink "H1"[1]`)
	r.await("left out: .*has LMC 1")
	r.loseItsLinkForAWhile("H7")
	r.awaitSweep(6, 7)
}

func (r *resident) loseItsLinkForAWhile(host string) {
	r.tell(`Unlink "` + host + `"[1]`)
	r.await("stepping down")
	r.tell(`ReLink "` + host + `"[1]`)
}

func TestALinkThatFlapsIsHeldDown(t *testing.T) {
	flap := func(f fabric, r *resident) {
		r.awaitSweep(6, 8)
		Eventually(f, "the link is held down", func() bool {
			f.tell(`Unlink "L2"[3]`)
			r.await("a link is down")
			r.await("after=repair")
			if f.tell(`ReLink "L2"[3]`); strings.Contains(r.said(), "holding down") {
				return true
			}
			r.awaitSweep(6, 8)
			return false
		})
	}
	t.Run("for long", func(t *testing.T) {
		f := newFabric(t, ibsim.TwoLevels(4))
		r := f.start("H0", onlyTraps+" --hold-down 1h")
		flap(f, r)
		Equal(t, "falls", strings.Count(r.said(), "a link is down"), 5)
		f.tell(`Unlink "H7"[1]`)
		r.await("after=repair")
		f.tell(`ReLink "H7"[1]`)
		r.awaitSweep(6, 8)
		f.works(1)
		Equal(t, "ports are counted", r.metric("held_down_ports") > 0, true)
		f.start("H6", onlyTraps+" --take-over").awaitSweep(6, 8)
		r.await("standing by")
		Equal(t, "ports that a standby holds down", r.metric("held_down_ports"), 0)
	})
	t.Run("until it is quiet", func(t *testing.T) {
		f := newFabric(t, ibsim.TwoLevels(4))
		r := f.start("H0", onlyTraps+" --hold-down 1s")
		flap(f, r)
		Eventually(t, "it is used again", func() bool { return f.activeLinks() == f.plan.Links && r.metric("held_down_ports") == 0 })
		f.works(0)
	})
}

func TestWhatItCannotManageLaterIsLeftOut(t *testing.T) {
	for name, c := range intruders {
		t.Run(name, func(t *testing.T) {
			f := c.fabric(t)
			r := f.start("H0", onlyTraps)
			size := r.await(`is up" after=sweep switches=\d+ hosts=\d+ `)[0]
			lids := f.lids()
			f.tell(`ReLink "L0"[2]`)
			r.await("left out: .*" + c.says)
			r.await(size)
			f.tool("smpquery -D portinfo 0,1 2", "Initialize")
			Equal(t, "problems", r.metric("problems"), 1)
			f.tell(`Unlink "L1"[1]`)
			r.await("after=repair")
			f.tell(`ReLink "L1"[1]`)
			r.await(size)
			f.tell(`Unlink "L0"[2]`)
			f.works(1)
			Equal(t, "the LIDs", f.lids(), lids)
		})
	}
	t.Run("LID file", func(t *testing.T) {
		f := newFabric(t, ibsim.TwoLevels(4))
		f.tell(`Unlink "H1"[1]`)
		r := f.start("H0", onlyTraps)
		r.awaitSweep(6, 7)
		save(t, "lids.H0", "\x00garbage")
		f.tell(`ReLink "H1"[1]`)
		r.awaitSweep(6, 8)
		r.terminate()
		f.sm("--dry-run --lid-file lids.H0", 0, "14 to keep")
	})
}
