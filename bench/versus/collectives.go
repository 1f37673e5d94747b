//go:build linux

package main

import (
	"cmp"
	"context"
	_ "embed"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/weft/weft/collective"
	"github.com/weft/weft/internal/perf"
)

//go:embed testdata/collectives.c
var mpiSource string

// An mpi is an implementation with its launcher.
type mpi struct {
	name, debian string
	prefix       *string
	arguments    func(job) []string
}

// A job is how the ranks of a trial are run.
type job struct {
	ranks    int
	tcp      bool
	provider string // the directory of the libfabric provider, if MPI is to run on that
}

var (
	openMPI = &mpi{"Open MPI", "openmpi", flag.String("openmpi", "", "the `directory` with Open MPI's bin (default: Debian's)"), func(j job) []string {
		arguments := []string{"--mca", "pml", "ob1", "--mca", "btl", "^tcp,ofi,uct,openib"} // that leaves shared memory, whose name varies
		if j.tcp {
			arguments = []string{"--mca", "pml", "ob1", "--mca", "btl", "tcp,self", "--mca", "btl_tcp_if_include", "lo"}
		}
		if j.provider != "" {
			arguments = []string{"-x", "FI_PROVIDER_PATH=" + j.provider, "--mca", "pml", "cm", "--mca", "mtl", "ofi", "--mca", "mtl_ofi_provider_include", "weft"}
		}
		if j.ranks > len(cpus) {
			return append(arguments, "--allow-run-as-root", "--oversubscribe", "--bind-to", "none", "--mca", "mpi_yield_when_idle", "1")
		}
		return append(arguments, "--allow-run-as-root", "--bind-to", "core")
	}}
	mpich = &mpi{"MPICH", "mpich", flag.String("mpich", "", "the `directory` with MPICH's bin (default: Debian's)"), func(j job) []string {
		arguments := []string{"-bind-to", fmt.Sprintf("user:%d,%d", cpus[0], cpus[1])}
		if j.provider != "" {
			return append(arguments, "env", "FI_PROVIDER_PATH="+j.provider, "FI_PROVIDER=weft", "MPIR_CVAR_CH4_NETMOD=ofi", "MPIR_CVAR_NOLOCAL=1")
		}
		return arguments
	}}
)

func collectiveRows() []row {
	two := job{ranks: 2}
	all := []row{two.row(perf.Barrier, 0, 1, openMPI, mpich)}
	for _, test := range []perf.Test{perf.AllReduce, perf.Broadcast, perf.AllGather, perf.AllToAll} {
		for _, size := range []perf.Size{8, 64, 512, 4 << 10, 16 << 10, 64 << 10, 256 << 10, 1 << 20, 4 << 20, 16 << 20} {
			goal := 1.0
			if test == perf.AllReduce && (size == 64<<10 || size == 16<<20) {
				goal = 1.5
			}
			all = append(all, two.row(test, size, goal, openMPI, mpich))
		}
	}
	// MPICH never yields, so each of its steps takes a time slice once ranks share a core.
	for _, crowd := range []job{{ranks: 3}, {ranks: 4}} {
		all = append(all, crowd.row(perf.Barrier, 0, 1, openMPI))
		for _, test := range []perf.Test{perf.AllReduce, perf.Broadcast, perf.AllGather, perf.AllToAll} {
			for _, size := range []perf.Size{8, 4 << 10, 64 << 10, 1 << 20, 16 << 20} {
				goal := 1.0
				if test == perf.AllReduce && size == 16<<20 && crowd.ranks == 4 {
					goal = 1.5
				}
				all = append(all, crowd.row(test, size, goal, openMPI))
			}
		}
	}
	return append(all, job{ranks: 2, tcp: true}.row(perf.AllReduce, 16<<20, 1, openMPI))
}

// row compares Weft with the fastest of some implementations, under the launcher of that one.
func (j job) row(test perf.Test, size perf.Size, goal float64, peers ...*mpi) row {
	name := fmt.Sprintf("collectives: %d ranks, %s %v", j.ranks, test, size)
	if j.tcp {
		name += ", TCP"
	}
	var fastest *mpi
	peer := contender{"MPI", func(ctx context.Context, t perf.Trial) (best perf.Result, _ error) {
		for i, m := range peers {
			if r, err := m.measure(ctx, j, t); err != nil {
				return r, err
			} else if i == 0 || r.MeanNanos < best.MeanNanos {
				best, fastest = r, m
			}
		}
		return best, nil
	}}
	if len(peers) == 1 {
		peer.name = peers[0].name
	}
	own := contender{"Weft", func(ctx context.Context, t perf.Trial) (perf.Result, error) { return fastest.measureWeft(ctx, j, t) }}
	return timesAsFast(name, perf.Trial{Test: test, Size: size}, own, peer, target{goal, goal})
}

func (m *mpi) tool(name string) (string, error) {
	if *m.prefix == "" {
		return exec.LookPath(name + "." + m.debian)
	}
	return exec.LookPath(filepath.Join(*m.prefix, "bin", name))
}

func (m *mpi) measure(ctx context.Context, j job, t perf.Trial) (perf.Result, error) {
	compiler, err := m.tool("mpicc")
	if err != nil {
		return perf.Result{}, err
	}
	dir, err := os.MkdirTemp("", "versus")
	if err != nil {
		return perf.Result{}, err
	}
	defer func() { _ = os.RemoveAll(dir) }()
	program := filepath.Join(dir, "collectives")
	compile := exec.CommandContext(ctx, compiler, "-O2", "-o", program, "-x", "c", "-")
	if *m.prefix != "" {
		compile.Args = append(compile.Args, "-Wl,-rpath,"+filepath.Join(*m.prefix, "lib"))
	}
	compile.Stdin, compile.Env = strings.NewReader(mpiSource), append(os.Environ(), "OMPI_CC=cc", "MPICH_CC=cc")
	if out, err := compile.CombinedOutput(); err != nil {
		return perf.Result{}, fmt.Errorf("%s: %w: %s", compiler, err, out)
	}
	return m.launch(ctx, j, program, string(t.Test), strconv.Itoa(int(t.Size)), fmt.Sprint(trialTime.Seconds()))
}

func (m *mpi) measureWeft(ctx context.Context, j job, t perf.Trial) (perf.Result, error) {
	r := role{Name: "rank", Trial: t, Time: *trialTime}
	if j.tcp {
		r.Config.Transports = []string{"tcp"}
	}
	text, err := json.Marshal(r) //nolint:staticcheck // Config.TLS, which JSON cannot hold, is nil
	self, selfErr := os.Executable()
	if err := cmp.Or(err, selfErr); err != nil {
		return perf.Result{}, err
	}
	return m.launch(ctx, j, "env", roleVariable+"="+string(text), self)
}

// launch runs a job on the two cores, in a network namespace that has only loopback, since launchers listen on every interface.
func (m *mpi) launch(ctx context.Context, j job, program ...string) (r perf.Result, err error) {
	launcher, err := m.tool("mpiexec")
	if err != nil {
		return r, err
	}
	isolated := []string{"-rn", "sh", "-c", `ip link set lo up && exec "$@"`, "sh", "taskset", "-c", fmt.Sprintf("%d,%d", cpus[0], cpus[1])}
	cmd := exec.CommandContext(ctx, "unshare", slices.Concat(isolated, []string{launcher, "-n", strconv.Itoa(j.ranks)}, m.arguments(j), program)...)
	var complaints strings.Builder
	cmd.Stderr = &complaints
	out, err := cmd.Output()
	if err == nil {
		err = json.Unmarshal(out, &r)
	}
	if err != nil {
		return r, fmt.Errorf("%s: %w: %s%s", launcher, err, out, &complaints)
	}
	return r, nil
}

// beRank is Weft's side of a trial.
func (r role) beRank(ctx context.Context) (err error) {
	g, err := collective.Join(ctx, &collective.Config{Config: r.Config})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, g.Close()) }()
	result, err := perf.MeasureCollective(ctx, g, r.Trial, r.Time)
	if g.Rank() != 0 {
		return err
	}
	return report(result, err)
}
