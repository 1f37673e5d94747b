package launch

import (
	"context"
	"errors"
	"fmt"
	"math"
	"net"
	"regexp"
	"strconv"
)

// Rank 0 of a step listens on one of these ports, which lie below those that Linux picks for sockets.
const (
	firstSlurmPort = 20000
	slurmPorts     = 12000
	// portsPerJob keeps the steps of one job apart from those of the next.
	portsPerJob = 61
)

func srun(_ context.Context, env Environment) (Job, error) {
	j, err := env.job("SLURM_PROCID", "SLURM_STEP_NUM_TASKS")
	if err != nil || j.Size == 1 { // the step of salloc's shell has one task, and no ordinary number
		return j, err
	}
	id, idErr := env.number("SLURM_JOB_ID", 0, math.MaxInt32)
	step, stepErr := env.number("SLURM_STEP_ID", 0, math.MaxInt32)
	host, hostErr := firstHost(env("SLURM_STEP_NODELIST"))
	if err := errors.Join(idErr, stepErr, hostErr); err != nil {
		return j, err
	}
	j.Name, j.OneHost = env.join("SLURM_CLUSTER_NAME", "SLURM_JOB_ID", "SLURM_STEP_ID"), env("SLURM_STEP_NUM_NODES") == "1"
	if j.OneHost {
		host = "127.0.0.1"
	}
	port := firstSlurmPort + (id%slurmPorts*portsPerJob+step%slurmPorts)%slurmPorts
	j.Addr = net.JoinHostPort(host, strconv.Itoa(port))
	return j, nil
}

var (
	numberRanges = regexp.MustCompile(`\[(\d+)[\d,-]*\]`)
	leadingName  = regexp.MustCompile(`^([\w.-]+)(,|$)`)
)

// firstHost returns the first name of a list in Slurm's notation, such as "gpu03" of "gpu[03-05,9],cpu1".
func firstHost(list string) (string, error) {
	found := leadingName.FindStringSubmatch(numberRanges.ReplaceAllString(list, "$1"))
	if found == nil {
		return "", fmt.Errorf("SLURM_STEP_NODELIST is %q, which is no list of hosts", list)
	}
	return found[1], nil
}
