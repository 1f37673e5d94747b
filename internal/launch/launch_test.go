package launch

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"strings"
	"testing"

	. "github.com/weft/weft/internal/testenv"
)

// environment returns the variables of words such as "RANK=1".
func environment(words string) Environment {
	values := map[string]string{}
	for word := range strings.FieldsSeq(words) {
		name, value, _ := strings.Cut(word, "=")
		values[name] = value
	}
	return func(name string) string { return values[name] }
}

const (
	inSlurm = " SLURM_PROCID=2 SLURM_STEP_NUM_TASKS=8 SLURM_JOB_ID=10 SLURM_STEP_ID=3 SLURM_STEP_NODELIST=gpu[07-09] SLURM_STEP_NUM_NODES=3 "
	inTorch = " TORCHELASTIC_RUN_ID=none TORCHELASTIC_RESTART_COUNT=0 RANK=1 WORLD_SIZE=4 LOCAL_WORLD_SIZE=2 MASTER_ADDR=::1 MASTER_PORT=29500 "
	inMPI   = " OMPI_COMM_WORLD_RANK=5 OMPI_COMM_WORLD_SIZE=6 OMPI_COMM_WORLD_LOCAL_SIZE=6 PMIX_NAMESPACE=77 PMIX_SERVER_URI2=uri "
)

func TestTheInnermostLauncherCounts(t *testing.T) {
	for words, want := range map[string]Job{
		"":                              {Size: 1, OneHost: true},
		"SLURM_PROCID=0 SLURM_NTASKS=8": {Size: 1, OneHost: true}, // the script of sbatch itself
		"SLURM_PROCID=0 SLURM_STEP_NUM_TASKS=1 SLURM_STEP_ID=4294967290": {Size: 1},
		"JOB_COMPLETION_INDEX=1 WEFT_SIZE=2":                             {Rank: 1, Size: 2},
		inSlurm:                                                          {Rank: 2, Size: 8, Name: " 10 3", Addr: "gpu07:20613"},
		inSlurm + inMPI:                                                  {Rank: 5, Size: 6, Name: "77 uri", OneHost: true},
		inSlurm + inTorch:                                                {Rank: 1, Size: 4, Name: "none 0 ::1 29500", Addr: "[::1]:29500"},
		inTorch + "WEFT_RANK=0 WEFT_SIZE=2 WEFT_JOB=j":                   {Size: 2, Name: "j", OneHost: true},
	} {
		Equal(t, words, Must(Find(t.Context(), environment(words))), want)
	}
}

func TestEachJoinUnderTorchrunHasItsOwnKey(t *testing.T) {
	env := environment(inTorch + "TORCHELASTIC_USE_AGENT_STORE=True")
	first, second := Must(Find(t.Context(), env)), Must(Find(t.Context(), env))
	Equal(t, "the keys are the same", first.Store.(torchStore).key == second.Store.(torchStore).key, false)
}

func TestTheFirstHostOfSlurmsLists(t *testing.T) {
	for list, want := range map[string]string{
		"node1": "node1", "a,b": "a", "gpu[03-05,9],cpu1": "gpu03", "r[1-2]-n[08,10].ib": "r1-n08.ib", "x-1,y[2-3]": "x-1",
	} {
		Equal(t, list, Must(firstHost(list)), want)
	}
	for _, list := range []string{"", "gpu[", "gpu[a-b]", ",a", "a\x1b[2J"} {
		_, err := firstHost(list)
		ErrorSays(t, err, "no list of hosts")
		Harmless(t, err.Error())
	}
}

func TestWhatRankZeroSendsToTorchrunsStore(t *testing.T) {
	var sent strings.Builder
	answers := strings.NewReader("\x00" + "\x03\x00\x00\x00\x00\x00\x00\x00h:1")
	value, err := torchStore{key: "/k"}.talk(struct {
		io.Reader
		io.Writer
	}{answers, &sent}, "h:1")
	NoError(t, err)
	Equal(t, "the value", value, "h:1")
	SameBytes(t, "the requests", []byte(sent.String()), `00 cef7853c
		01 0200000000000000 2f6b 0300000000000000 683a31
		06 0100000000000000 0200000000000000 2f6b
		03 0200000000000000 2f6b`)
}

// scriptedPMI answers each command from a table, or not at all.
func scriptedPMI(t *testing.T, answers map[string]string) *pmiClient {
	ours, theirs := net.Pipe()
	answers["init"], answers["get_my_kvsname"] = "response_to_init rc=0", "my_kvsname kvsname=space"
	answers["finalize"] = "finalize_ack"
	served := Go(func() error {
		for lines := bufio.NewScanner(theirs); lines.Scan(); {
			if answer, ok := answers[strings.TrimPrefix(strings.Fields(lines.Text())[0], "cmd=")]; ok {
				_, _ = fmt.Fprintf(theirs, "cmd=%s\n", answer)
			}
		}
		return theirs.Close()
	})
	c := Must(openPMI(Context(t), ours, 0, 2))
	t.Cleanup(func() {
		NoError(t, c.Close())
		NoError(t, <-served)
	})
	return c
}

func TestPMIWorksWithoutANameService(t *testing.T) {
	answers := map[string]string{"put": "put_result rc=0", "publish_name": "publish_result rc=-1"}
	_, err := scriptedPMI(t, answers).Share(Briefly(t), "v")
	ErrorSays(t, err, "deadline exceeded")
	c := scriptedPMI(t, map[string]string{
		"put": "put_result rc=0", "publish_name": "publish_result rc=-1", "barrier_in": "barrier_out", "get": "get_result rc=0 value=v",
	})
	Equal(t, "the value", Must(c.Share(Context(t), "v")), "v")
}

func TestAnErrorOfPMIHasItsReasonAndNotTheSecret(t *testing.T) {
	_, err := scriptedPMI(t, map[string]string{"put": "put_result rc=-1 msg=full\x1b"}).Share(Context(t), "secret")
	Equal(t, "the error", err.Error(), `PMI put: the launcher refuses: "full\x1b"`)
}
