package libfabric_test

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	. "github.com/weft/weft/internal/testenv"
)

// An mpi is an implementation, set up to send everything through the provider.
type mpi struct {
	launcher, env   []string
	python, netpipe string
	usesRMA         bool // for windows
}

// Open MPI's windows would otherwise bypass the provider on one host.
func openMPI(t *testing.T) mpi {
	needTool(t, "mpirun.openmpi", "the package openmpi-bin")
	return mpi{
		launcher: strings.Fields("mpirun.openmpi --allow-run-as-root --oversubscribe --mca pml cm --mca mtl ofi --mca mtl_ofi_provider_include weft " +
			"--mca btl self --mca osc pt2pt"),
		env:    []string{"MPI4PY_RC_THREAD_LEVEL=single"},
		python: "/usr/bin/python3", netpipe: "NPopenmpi",
	}
}

// Debian's programs find this MPICH under the names of Debian's, and of Open MPI.
func mpich(t *testing.T) mpi {
	dir := mpichDir(t)
	lib := filepath.Join(dir, "lib")
	adapter := compile(t, "libmpi.so.40", fmt.Sprintf("-shared -fPIC testdata/openmpi_abi.c -I%s/include -L%s -Wl,-rpath,%[2]s -lmpi", dir, lib))
	names := t.TempDir()
	NoError(t, os.Symlink(adapter, filepath.Join(names, "libmpi.so.40")))
	NoError(t, os.Symlink(filepath.Join(lib, "libmpi.so.12"), filepath.Join(names, "libmpich.so.12")))
	return mpi{
		launcher: []string{filepath.Join(dir, "bin", "mpiexec")},
		env:      []string{"MPIR_CVAR_CH4_NETMOD=ofi", "MPIR_CVAR_NOLOCAL=1", "FI_PROVIDER=weft", "LD_LIBRARY_PATH=" + names + ":" + lib},
		python:   filepath.Join(dir, "bin", "python"), netpipe: "NPmpich2", usesRMA: true,
	}
}

func onBothMPIs(t *testing.T, f func(*testing.T, mpi)) {
	t.Run("OpenMPI", func(t *testing.T) { f(t, openMPI(t)) })
	t.Run("MPICH", func(t *testing.T) { f(t, mpich(t)) })
}

func (m mpi) run(t *testing.T, ranks int, args ...string) output {
	t.Helper()
	return start(t, LoneHost(t), m.env, slices.Concat(m.launcher, []string{"-n", fmt.Sprint(ranks)}, args)...).wait()
}

func (m mpi) script(t *testing.T, name string) []string {
	needTool(t, m.python, "the package python3-mpi4py")
	_, err := os.Stat("/usr/lib/python3/dist-packages/mpi4py")
	Need(t, err == nil, "the package python3-mpi4py")
	return []string{m.python, Must(filepath.Abs(filepath.Join("testdata", name)))}
}

// hpccInput is the lines of hpccinf.txt that hpcc reads: matrices of order 1,000 on a grid of 2 by 2, and otherwise one choice of each.
const hpccInput = `HPLinpack
-
HPL.out
8
1
1000
1
80
0
1
2
2
16.0
1
2
1
4
1
2
1
1
1
1
1
1
2
64
0
0
1
8
-
0
1200
0
40
`

func TestHPCCSucceeds(t *testing.T) {
	needTool(t, "hpcc", "the package hpcc")
	onBothMPIs(t, func(t *testing.T, m mpi) {
		dir := t.TempDir()
		NoError(t, os.WriteFile(filepath.Join(dir, "hpccinf.txt"), []byte(hpccInput), 0o600))
		m.run(t, 4, "-wdir", dir, "hpcc").carried("shm", 10000)
		report := output{t, string(Must(os.ReadFile(filepath.Join(dir, "hpccoutf.txt"))))}
		report.has("\nSuccess=1\n", "\nCommWorldProcs=4\n", "\nHPL_N=1000\n", "\nMPIRandomAccess_Errors=0\n", "\nMPIRandomAccess_LCG_Errors=0\n")
		Equal(t, "a check has failed", strings.Contains(report.text, "FAILED"), false)
	})
}

func TestNetPIPEFindsEveryMessageIntact(t *testing.T) {
	onBothMPIs(t, func(t *testing.T, m mpi) {
		needTool(t, m.netpipe, "the packages netpipe-openmpi and netpipe-mpich2")
		for _, sends := range [][]string{nil, {"-S"}, {"-a"}} { // -S is synchronous, and -a posts its receives ahead
			out := m.run(t, 2, slices.Concat([]string{m.netpipe, "-i", "-n", "20", "-u", "4194304"}, sends)...).carried("shm", 1000)
			Equal(t, fmt.Sprint("the sizes that have passed with ", sends), strings.Count(out.text, "Integrity check passed"), 40)
		}
	})
}

func TestAPythonJobIsRight(t *testing.T) {
	onBothMPIs(t, func(t *testing.T, m mpi) {
		out := m.run(t, 4, m.script(t, "job.py")...).has("ok\n").carried("shm", 500)
		Equal(t, "windows have used RMA", out.sum("bytes_written") > 0 && out.sum("bytes_read") > 0, m.usesRMA)
	})
}

func TestAMessageArrivesBehindAHundredThousandUnreceivedOnes(t *testing.T) {
	onBothMPIs(t, func(t *testing.T, m mpi) {
		for _, size := range []string{"8", "16384", "32768"} {
			m.run(t, 2, append(m.script(t, "flood.py"), size)...).has("ok\n").carried("shm", 100001)
		}
	})
}

// The launcher runs on one host, and enters the other for two of the ranks.
func TestAPythonJobIsRightAcrossTwoHosts(t *testing.T) {
	needTool(t, "nsenter", "the package util-linux")
	m := mpich(t)
	a, b := TwoHosts(t)
	other := start(t, b, nil, "sleep", "infinity")
	job := m.script(t, "job.py")
	args := slices.Concat(m.launcher, []string{"-n", "2"}, job, []string{":", "-n", "2", "nsenter", "-n", "-t", fmt.Sprint(other.cmd.Process.Pid)}, job)
	out := start(t, a, append(m.env, "FI_WEFT_SECRET=the secret of a job"), args...).wait()
	out.has("ok\n", "addr="+a.IP, "addr="+b.IP).carried("tcp", 500).carried("shm", 500)
	Equal(t, "the log has the secret", strings.Contains(out.text, "secret of a job"), false)
}
