// Package launch finds a process's rank and job in what its launcher has left in the environment.
package launch

import (
	"context"
	"fmt"
	"strconv"
	"strings"
)

// MaxSize is the most ranks that a job can have.
const MaxSize = 1 << 16

// A Job is what one rank knows of its job before it has met the others.
type Job struct {
	Rank, Size int
	// Name is the same at all ranks, and differs from that of any other job that is running.
	Name string
	// OneHost is true if all ranks are known to be on this host.
	OneHost bool

	// Either of these, if there is one, leads to rank 0: the address at which it listens, or a way to pass one on.
	Addr  string
	Store Store
}

// A Store is a launcher's way to pass a value from rank 0 to the others.
type Store interface {
	// Share returns the value that rank 0 gives, which has neither white space nor "=". It can be called once.
	Share(ctx context.Context, value string) (string, error)
	// Private reports whether only the job's own processes can read the value.
	Private() bool
	// Close tells the launcher that this rank needs it no more.
	Close() error
}

// An Environment returns the value of a variable, as os.Getenv does.
type Environment func(name string) string

// launchers has the variable by which each is known. One launcher can start another, whose ranks then inherit the variables
// of both, so those that are usually inside come first.
var launchers = []struct {
	variable string
	find     func(context.Context, Environment) (Job, error)
}{
	{"WEFT_RANK", weftRun},
	{"TORCHELASTIC_RUN_ID", torchrun},
	{"PMI_FD", pmi},
	{"OMPI_COMM_WORLD_RANK", openMPI},
	{"SLURM_STEP_NUM_TASKS", srun},
	{"JOB_COMPLETION_INDEX", kubernetes},
}

// Find returns this process's job, which is one of a single rank if it has no launcher.
func Find(ctx context.Context, env Environment) (Job, error) {
	for _, l := range launchers {
		if env(l.variable) != "" {
			return l.find(ctx, env)
		}
	}
	return Job{Size: 1, OneHost: true}, nil
}

// job reads a rank and a size from two variables.
func (env Environment) job(rank, size string) (j Job, err error) {
	if j.Size, err = env.number(size, 1, MaxSize); err != nil {
		return j, err
	}
	j.Rank, err = env.number(rank, 0, j.Size-1)
	return j, err
}

func (env Environment) number(name string, least, most int) (int, error) {
	n, err := strconv.Atoi(strings.TrimSpace(env(name)))
	if err != nil || n < least || n > most {
		return 0, fmt.Errorf("%s is %q: set it to a number from %d to %d", name, env(name), least, most)
	}
	return n, nil
}

// join returns a job's name from the values of some variables.
func (env Environment) join(names ...string) string {
	values := make([]string, len(names))
	for i, name := range names {
		values[i] = env(name)
	}
	return strings.Join(values, " ")
}

func weftRun(_ context.Context, env Environment) (Job, error) {
	j, err := env.job("WEFT_RANK", "WEFT_SIZE")
	j.Name = env("WEFT_JOB")
	j.OneHost = j.Name != "" // an address overrules that
	return j, err
}

// openMPI gives no way to rank 0 but PMIx, which takes a library in C.
func openMPI(_ context.Context, env Environment) (Job, error) {
	j, err := env.job("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE")
	j.Name, j.OneHost = env("PMIX_NAMESPACE"), env("OMPI_COMM_WORLD_LOCAL_SIZE") == strconv.Itoa(j.Size)
	if j.OneHost { // the namespaces of Open MPI 4 differ in only 16 bits, and the address of its server is unique on the host
		j.Name = env.join("PMIX_NAMESPACE", "PMIX_SERVER_URI2")
	}
	return j, err
}

// kubernetes tells a pod of an Indexed Job only its index.
func kubernetes(_ context.Context, env Environment) (Job, error) {
	j, err := env.job("JOB_COMPLETION_INDEX", "WEFT_SIZE")
	j.Name = env("WEFT_JOB")
	return j, err
}
