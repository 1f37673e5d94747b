package main

import (
	"os"
	"strings"
	"testing"

	"github.com/weft/weft/internal/subnet/ibsim"
	. "github.com/weft/weft/internal/testenv"
)

const unknownGroup = "the settings under the last master are not known"

// offers waits until the manager is the master, and checks what saquery says of the broadcast group.
func (r *resident) offers(mtu, rate string, more ...string) {
	r.Helper()
	r.awaitSweep(6, 8)
	var record string
	Eventually(r.T, "the administrator answers", func() bool { // a handover that comes late has the manager stand again
		record = r.tool("saquery -t 100 MCMR")
		return strings.Contains(record, "MGID")
	})
	for _, want := range append(more, "mtu....................."+mtu, "rate...................."+rate) {
		if !strings.Contains(record, want) {
			r.Fatalf("no %q in\n%s", want, record)
		}
	}
}

func (r *resident) hasNotSaid(text string) {
	r.Helper()
	Equal(r.T, "it has said "+text, strings.Contains(r.said(), text), false)
}

func TestATakeoverKeepsOpenSMsBroadcastGroup(t *testing.T) {
	for name, args := range map[string]string{"it dies": briskly, "it hands over": onlyTraps + " --take-over"} {
		t.Run(name, func(t *testing.T) {
			f := newFabric(t, ibsim.TwoLevels(4))
			save(t, "partitions", "Default=0x7fff, ipoib, mtu=5, rate=16, Q_Key=0x1234, TClass=8 : ALL=full;\n")
			theirs := f.openSM("H1", "partition_config_file partitions")
			f.awaitMaster("H1")
			f.sm("--dry-run", 0, "MTU 4096, 100 Gb/s, Q_Key 0x1234, SL 0, MLID 0xc000, based on the master", "cannot join it: 8,")
			r := f.start("H6", args)
			if args == briskly {
				r.await("standing by")
				theirs.Kill()
			}
			r.offers("0x85", "0x90", "qkey....................0x1234", "TClass..................0x8")
			r.hasNotSaid(unknownGroup)
		})
	}
}

func TestTheBroadcastGroupOutlastsHandoversAndRestarts(t *testing.T) {
	f := newFabric(t, ibsim.TwoLevels(4))
	low := f.start("H1", briskly+"--ipoib-mtu 1024 --ipoib-rate 2.5")
	low.offers("0x83", "0x82")
	low.terminate()
	low = f.start("H1", briskly)
	low.offers("0x83", "0x82")

	high := f.start("H6", briskly+"--take-over --ipoib-rate 100")
	high.await("changes from MTU 1024, 2.5 Gb/s.* to MTU 1024, 100 Gb/s")
	high.offers("0x83", "0x90")
	low.await("noting the master's .*100 Gb/s")
	high.terminate()
	low.offers("0x83", "0x90")
	low.hasNotSaid(unknownGroup)
	low.terminate()

	high = f.start("H6", briskly) // its file is of the time before the last master
	high.await(unknownGroup)
	high.offers("0x83", "0x90")
}

func TestABroadcastGroupThatCannotBeKnownOrUsedIsReported(t *testing.T) {
	f := newFabric(t, ibsim.TwoLevels(4))
	out := onFabric(t, "sm --lid-file lids --dry-run", 0, "MTU 2048, 10 Gb/s, Q_Key 0xb1b, SL 0, MLID 0xc000, based on the defaults")
	Equal(t, "a new fabric has a warning", strings.Contains(out, unknownGroup), false)
	f.sm("--once", 0)
	f.sm("--dry-run --ipoib-rate 200", 0, unknownGroup, "MTU 2048, 200 Gb/s", "cannot join it: 8,")
	_, err := os.Stat("lids.ipoib")
	ErrorIs(t, err, os.ErrNotExist)
	f.sm("--ipoib-mtu 2044", 2, "--ipoib-mtu: 2044 bytes is not one of 256, 512, 1024, 2048, 4096")
	f.sm("--ipoib-rate 0", 2, "--ipoib-rate: 0 Gb/s is not one of 2.5, 5, 10, 14")
	save(t, "lids.ipoib", `{"version": 1, "mtu": 2048, "gbps": 10, "mlid": 60000, "master_lid": 1}`)
	f.sm("--dry-run", 0, "MLID 0xea60 to MTU 2048, 10 Gb/s, Q_Key 0x0, SL 0, MLID 0xc000")
	save(t, "lids.ipoib", `{"version": 2}`)
	f.sm("", 1, "lids.ipoib: its version is 2")
	save(t, "lids.ipoib", `{"version": 1, "mtu": 5, "gbps": 10, "mlid": 49152}`)
	f.sm("", 1, "lids.ipoib: 5 bytes is not one of", "the fabric is left as it was")
}
