package testenv

import (
	"crypto/rand"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"
)

// A Cluster runs job launchers and their daemons on a host that has only loopback.
type Cluster struct {
	*Host
	Env []string // of its commands
}

// NewCluster returns a cluster that has these tools. It skips the test in a repeated run.
func NewCluster(tb testing.TB, tools ...string) *Cluster {
	tb.Helper()
	if Repeated() {
		tb.Skip("the ordinary run starts the launchers")
	}
	for _, tool := range tools {
		_, err := exec.LookPath(tool)
		Need(tb, err == nil, tool+", from one of the packages openmpi-bin, mpich, slurmctld, slurmd, slurm-client and munge")
	}
	return &Cluster{Host: LoneHost(tb), Env: os.Environ()}
}

// Command returns a command to be started with [On]. It has the host name localhost, which is the only one that leads anywhere.
func (c *Cluster) Command(args ...string) *exec.Cmd {
	cmd := exec.CommandContext(Context(c.tb), "sh", append([]string{"-c", `hostname localhost && exec "$@"`, "sh"}, args...)...)
	cmd.Env, cmd.WaitDelay = c.Env, time.Second
	cmd.SysProcAttr = &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWUTS}
	return cmd
}

// Output runs a command, and returns its standard output.
func (c *Cluster) Output(args ...string) (string, error) {
	out, err := On(c.Host, c.Command(args...).Output)
	return string(out), err
}

// Daemon runs a command until the test ends, and logs its output if the test has failed.
func (c *Cluster) Daemon(args ...string) {
	cmd := c.Command(args...)
	var log strings.Builder
	cmd.Stdout, cmd.Stderr, cmd.Cancel = &log, &log, func() error { return cmd.Process.Signal(syscall.SIGTERM) }
	Must(On(c.Host, func() (struct{}, error) { return struct{}{}, cmd.Start() }))
	c.tb.Cleanup(func() {
		_ = cmd.Wait()
		if c.tb.Failed() {
			c.tb.Logf("%s says:\n%s", args[0], &log)
		}
	})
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
PartitionName=all Nodes=ALL Default=YES State=UP
`

// StartSlurmController starts munged and slurmctld, with further lines for slurm.conf and the text of topology.conf.
func (c *Cluster) StartSlurmController(settings, topology string) {
	dir := Must(os.MkdirTemp("", "slurm")) // the paths of its sockets must be short
	c.tb.Cleanup(func() { _ = os.RemoveAll(dir) })
	in := func(name string) string { return filepath.Join(dir, name) }
	for name, text := range map[string]string{
		"slurm.conf":    strings.ReplaceAll(slurmConf, "DIR", dir) + settings + "\n",
		"topology.conf": topology,
		"munge.key":     rand.Text() + rand.Text(),
	} {
		NoError(c.tb, os.WriteFile(in(name), []byte(text), 0o600))
	}
	c.Env = append(c.Env, "SLURM_CONF="+in("slurm.conf"))
	// Slurm resolves no address on a host that has none but 127.0.0.1.
	Must(c.Output("ip", "address", "add", "127.0.0.2/8", "dev", "lo"))
	c.Daemon("munged", "--foreground", "--force", "--key-file", in("munge.key"), "--socket", in("munge.socket"),
		"--pid-file", in("munge.pid"), "--seed-file", in("munge.seed"))
	Eventually(c.tb, "munged listens", func() bool {
		_, err := os.Stat(in("munge.socket"))
		return err == nil
	})
	c.Daemon("slurmctld", "-D")
}
