package collective_test

import (
	"context"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/weft/weft/collective"
	. "github.com/weft/weft/internal/testenv"
)

func init() {
	// This one says its rank, its job's size, and how it reaches the next rank.
	roles["launched"] = func(args []string) {
		if len(args) > 0 {
			joinWithoutRankOne(args[0], Must(time.ParseDuration(args[1])))
			return
		}
		ctx := context.Background()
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

// joinWithoutRankOne has ranks 0 and 2 leave the error of Join in a directory. Rank 1 stays until they have, since a launcher ends
// the job when a rank exits early.
func joinWithoutRankOne(dir string, timeout time.Duration) {
	rank := os.Getenv("PMI_RANK")
	meet(dir, rank, "started") // so that the timeout need not cover the start of a process
	if rank != "1" {
		ctx, cancel := context.WithTimeout(context.Background(), timeout)
		defer cancel()
		_, err := collective.Join(ctx, nil)
		Must(0, os.WriteFile(filepath.Join(dir, "error"+rank), fmt.Append(nil, err), 0o600))
	}
	meet(dir, rank, "finished")
}

// meet waits until all three ranks have come to a stage.
func meet(dir, rank, stage string) {
	Must(0, os.WriteFile(filepath.Join(dir, stage+rank), nil, 0o600))
	for deadline := time.Now().Add(Patience); len(Must(fs.Glob(os.DirFS(dir), stage+"?"))) < 3; time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			panic("not all ranks have " + stage)
		}
	}
}

// A cluster runs launchers on a host that has only loopback.
type cluster struct {
	*Cluster
	t *testing.T
}

func newCluster(t *testing.T, tools ...string) *cluster {
	c := &cluster{NewCluster(t, tools...), t}
	c.Env = Command(t, "launched").Env
	return c
}

// launch returns the sorted lines of a job's ranks.
func (c *cluster) launch(launcher string, args ...string) ([]string, error) {
	cmd := c.Command(slices.Concat(strings.Fields(launcher), []string{Must(os.Executable())}, args)...)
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

// names checks that both ranks which arrive name the one that does not, and no other. Nothing outside Join shows when a rank has
// arrived, and one that is slower than the timeout is rightly named too. So the timeout grows until it suits the machine.
func (c *cluster) names(launcher string) {
	c.t.Helper()
	for timeout := 250 * time.Millisecond; ; timeout *= 4 {
		dir := c.t.TempDir()
		_, err := c.launch(launcher, dir, timeout.String())
		first, _ := os.ReadFile(filepath.Join(dir, "error0"))
		second, _ := os.ReadFile(filepath.Join(dir, "error2"))
		const want = "Join: rank 1 has not arrived"
		if strings.Contains(string(first), want) && strings.Contains(string(second), want) {
			return
		}
		c.t.Logf("%s: after %v the ranks say %q and %q, and the launcher: %v", launcher, timeout, first, second, err)
		if timeout > Patience/4 {
			c.t.FailNow()
		}
	}
}

func TestOpenMPIStartsJobs(t *testing.T) {
	c := newCluster(t, "mpirun.openmpi")
	c.Env = append(c.Env, "TMPDIR="+t.TempDir())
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

func (c *cluster) startSlurm() {
	c.StartSlurmController("NodeName=localhost NodeAddr=127.0.0.1 CPUs=16", "")
	c.Daemon("slurmd", "-D")
	Eventually(c.t, "the node is idle", func() bool {
		state, _ := c.Output("sinfo", "--noheader", "--format=%t")
		return state == "idle\n"
	})
}
