package collective_test

import (
	"context"
	"crypto/rand"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/weft/weft/collective"
	. "github.com/weft/weft/internal/testenv"
)

func init() {
	// This one says its rank, its job's size, and how it reaches the next rank. The argument is a rank that stays away.
	roles["launched"] = func(args []string) {
		ctx := context.Background()
		if len(args) > 0 {
			if os.Getenv("PMI_RANK") == args[0] {
				time.Sleep(2 * patienceOfRanks) // a launcher ends the job when a rank exits early
				return
			}
			var cancel context.CancelFunc
			ctx, cancel = context.WithTimeout(ctx, patienceOfRanks)
			defer cancel()
		}
		g, err := collective.Join(ctx, nil)
		if err != nil {
			Say(err.Error())
			return
		}
		next := Must(g.Peer(ctx, (g.Rank()+1)%g.Size())).Info().Transport
		Must(0, works(ctx, g))
		Must(0, g.Close())
		Say(fmt.Sprint(g.Rank(), " of ", g.Size(), " ", next))
	}
}

const patienceOfRanks = time.Second

// A cluster runs launchers on a host that has only loopback.
type cluster struct {
	*Host
	t   *testing.T
	env []string
}

func newCluster(t *testing.T, tools ...string) *cluster {
	if Repeated() {
		t.Skip("the ordinary run starts the launchers")
	}
	for _, tool := range tools {
		_, err := exec.LookPath(tool)
		Need(t, err == nil, tool+", from one of the packages openmpi-bin, mpich, slurmctld, slurmd, slurm-client and munge")
	}
	return &cluster{Host: LoneHost(t), t: t}
}

// command runs with the host name localhost, which is the only one that leads anywhere.
func (c *cluster) command(args ...string) *exec.Cmd {
	cmd := exec.CommandContext(Context(c.t), "sh", append([]string{"-c", `hostname localhost && exec "$@"`, "sh"}, args...)...)
	cmd.Env, cmd.WaitDelay = slices.Concat(Command(c.t, "launched").Env, c.env), time.Second
	cmd.SysProcAttr = &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWUTS}
	return cmd
}

// launch returns the sorted lines of a job's ranks.
func (c *cluster) launch(launcher string, args ...string) ([]string, error) {
	cmd := c.command(slices.Concat(strings.Fields(launcher), []string{Must(os.Executable())}, args)...)
	var out, complaints strings.Builder
	cmd.Stdout, cmd.Stderr = &out, &complaints
	_, err := On(c.Host, func() (struct{}, error) { return struct{}{}, cmd.Start() })
	if err == nil {
		err = cmd.Wait()
	}
	if err != nil {
		err = fmt.Errorf("%s: %w: %s%s", launcher, err, &out, &complaints)
	}
	return slices.Sorted(strings.Lines(out.String())), err
}

// runs checks two jobs of three ranks that run at once.
func (c *cluster) runs(launcher, transport string) {
	c.t.Helper()
	want := fmt.Sprintf("0 of 3 %[1]s\n1 of 3 %[1]s\n2 of 3 %[1]s\n", transport)
	for _, err := range together(2, func(int) error {
		lines, err := c.launch(launcher)
		if got := strings.Join(lines, ""); err == nil && got != want {
			err = fmt.Errorf("%s: the ranks say %q", launcher, got)
		}
		return err
	}) {
		NoError(c.t, err)
	}
}

// names checks that both ranks which arrive name the one that does not.
func (c *cluster) names(launcher string) {
	c.t.Helper()
	lines, err := c.launch(launcher, "1")
	if strings.Count(strings.Join(lines, ""), "rank 1 has not arrived") != 2 {
		c.t.Fatalf("%s: the ranks say %q, and the launcher: %v", launcher, lines, err)
	}
}

func TestOpenMPIStartsJobs(t *testing.T) {
	c := newCluster(t, "mpirun.openmpi")
	c.env = []string{"TMPDIR=" + t.TempDir()}
	c.runs("mpirun.openmpi --allow-run-as-root --oversubscribe -n 3", "shm")
}

func TestMPICHStartsJobs(t *testing.T) {
	const oneHost, twoHosts = "mpiexec.mpich -n 3", "mpiexec.mpich -launcher fork -hosts 127.0.0.1,127.0.0.2 -n 3"
	c := newCluster(t, "mpiexec.mpich")
	c.runs(oneHost, "shm")
	c.names(oneHost)
	// No secret is set, so these ranks can listen beyond loopback only with one that comes through PMI.
	c.runs(twoHosts+" -genv WEFT_TRANSPORTS tcp", "tcp")
	c.runs(twoHosts, "shm")
	c.names(twoHosts)
}

func TestSlurmStartsJobs(t *testing.T) {
	Long(t)
	c := newCluster(t, "munged", "slurmctld", "slurmd", "srun")
	c.startSlurm()
	for _, launcher := range []string{"srun -n 3 --mpi=none", "srun -n 3 --mpi=pmi2"} {
		c.runs(launcher, "shm")
		c.runs(launcher+" env WEFT_TRANSPORTS=tcp", "tcp")
	}
	// These ranks take their job for one of several nodes.
	c.runs("srun -n 3 --mpi=pmi2 env SLURM_STEP_NUM_NODES=2", "shm")
	c.runs("srun -n 3 --mpi=none env SLURM_STEP_NUM_NODES=2 WEFT_SECRET=shared", "shm")
	c.names("srun -n 3 --mpi=pmi2 env SLURM_STEP_NUM_NODES=2")
}

const slurmConf = `ClusterName=one
SlurmctldHost=localhost(127.0.0.1)
SlurmUser=root
AuthInfo=socket=DIR/munge.socket
StateSaveLocation=DIR
SlurmdSpoolDir=DIR/spool
SlurmctldPidFile=DIR/slurmctld.pid
SlurmdPidFile=DIR/slurmd.pid
ProctrackType=proctrack/pgid
TaskPlugin=task/none
SelectType=select/cons_tres
SlurmdParameters=config_overrides
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
NodeName=localhost NodeAddr=127.0.0.1 CPUs=16
PartitionName=all Nodes=ALL Default=YES State=UP
`

func (c *cluster) startSlurm() {
	dir := Must(os.MkdirTemp("", "slurm")) // the paths of its sockets must be short
	c.t.Cleanup(func() { _ = os.RemoveAll(dir) })
	in := func(name string) string { return filepath.Join(dir, name) }
	NoError(c.t, os.WriteFile(in("slurm.conf"), []byte(strings.ReplaceAll(slurmConf, "DIR", dir)), 0o600))
	NoError(c.t, os.WriteFile(in("munge.key"), []byte(rand.Text()+rand.Text()), 0o600))
	c.env = []string{"SLURM_CONF=" + in("slurm.conf")}
	// Slurm resolves no address on a host that has none but 127.0.0.1.
	Must(On(c.Host, c.command("ip", "address", "add", "127.0.0.2/8", "dev", "lo").Output))
	c.daemon("munged", "--foreground", "--force", "--key-file", in("munge.key"), "--socket", in("munge.socket"),
		"--pid-file", in("munge.pid"), "--seed-file", in("munge.seed"))
	Eventually(c.t, "munged listens", func() bool {
		_, err := os.Stat(in("munge.socket"))
		return err == nil
	})
	c.daemon("slurmctld", "-D")
	c.daemon("slurmd", "-D")
	Eventually(c.t, "the node is idle", func() bool {
		state, _ := On(c.Host, c.command("sinfo", "--noheader", "--format=%t").Output)
		return string(state) == "idle\n"
	})
}

func (c *cluster) daemon(args ...string) {
	cmd := c.command(args...)
	var log strings.Builder
	cmd.Stdout, cmd.Stderr, cmd.Cancel = &log, &log, func() error { return cmd.Process.Signal(syscall.SIGTERM) }
	Must(On(c.Host, func() (struct{}, error) { return struct{}{}, cmd.Start() }))
	c.t.Cleanup(func() {
		if _ = cmd.Wait(); c.t.Failed() {
			c.t.Logf("%s says:\n%s", args[0], &log)
		}
	})
}
