package main

import (
	"bytes"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/coreos/go-systemd/v22/unit"
	seccomp "github.com/elastic/go-seccomp-bpf"
	"github.com/elastic/go-seccomp-bpf/arch"
	"golang.org/x/sys/unix"

	. "github.com/weft/weft/internal/testenv"
)

// unitDir is absolute, since tests change their directory.
var unitDir = Must(filepath.Abs("../../deploy/systemd"))

// A unitFile has the values of each setting, in their order.
type unitFile map[string][]string

func readUnit(name string) unitFile {
	settings := unitFile{}
	for _, option := range Must(unit.DeserializeOptions(bytes.NewReader(Must(os.ReadFile(filepath.Join(unitDir, name)))))) {
		settings[option.Name] = append(settings[option.Name], option.Value)
	}
	return settings
}

func systemdAnalyze(t *testing.T, args ...string) *exec.Cmd {
	tool, err := exec.LookPath("systemd-analyze")
	Need(t, err == nil, "systemd-analyze")
	return exec.CommandContext(t.Context(), tool, args...)
}

// systemCallGroups returns the members of each group, which are calls and other groups.
func systemCallGroups(t *testing.T) map[string][]string {
	groups, group := map[string][]string{}, ""
	for line := range strings.Lines(string(Must(systemdAnalyze(t, "syscall-filter").Output()))) {
		switch word := strings.TrimSpace(line); {
		case strings.HasPrefix(line, "@"):
			group = word
		case word != "" && !strings.HasPrefix(word, "#"):
			groups[group] = append(groups[group], word)
		}
	}
	return groups
}

// allowedCalls applies the unit's SystemCallFilter lines, of which the first is a list of what is allowed.
func (u unitFile) allowedCalls(t *testing.T) []string {
	groups, allowed := systemCallGroups(t), map[string]bool{}
	var apply func(names []string, allow bool)
	apply = func(names []string, allow bool) {
		for _, name := range names {
			switch {
			case strings.HasPrefix(name, "@"):
				Equal(t, "systemd knows "+name, len(groups[name]) > 0, true)
				apply(groups[name], allow)
			case allow:
				allowed[name] = true
			default:
				delete(allowed, name)
			}
		}
	}
	for _, line := range u["SystemCallFilter"] {
		names, denied := strings.CutPrefix(line, "~")
		apply(strings.Fields(names), !denied)
	}
	return slices.Sorted(maps.Keys(allowed))
}

// command returns the unit's ExecStart with more arguments, which override its own, confined by the unit's settings and
// this list of calls. The working directory stands in for the StateDirectory.
func (u unitFile) command(t *testing.T, calls []string, more ...string) *exec.Cmd {
	Need(t, seccomp.Supported(), "seccomp")
	line := strings.ReplaceAll(u["ExecStart"][0], "${STATE_DIRECTORY}", ".")
	cmd := Command(t, "weft confined", append(strings.Fields(line)[1:], more...)...)
	cmd.Env = append(cmd.Env, "TEST_CALLS="+strings.Join(calls, " "))
	for _, setting := range []string{"RestrictAddressFamilies", "MemoryDenyWriteExecute"} {
		cmd.Env = append(cmd.Env, "TEST_"+setting+"="+strings.Join(u[setting], " "))
	}
	return cmd
}

var addressFamilies = map[string]uint64{
	"AF_UNIX": unix.AF_UNIX, "AF_INET": unix.AF_INET, "AF_INET6": unix.AF_INET6, "AF_NETLINK": unix.AF_NETLINK,
}

// weftConfined installs seccomp filters as systemd does, and then executes the command. The filters kill, where systemd's
// return an error, so that no refused call goes unnoticed.
func weftConfined([]string) {
	runtime.LockOSThread() // the filters are this thread's, and exec passes them on
	self := Must(os.Executable())
	Must(0, os.Setenv("WEFT_TEST_ROLE", "weft"))
	Must(0, os.Setenv("LISTEN_PID", strconv.Itoa(os.Getpid())))
	Must(0, unix.Setrlimit(unix.RLIMIT_CORE, &unix.Rlimit{}))

	var otherFamily []seccomp.Condition
	for name := range strings.FieldsSeq(os.Getenv("TEST_RestrictAddressFamilies")) {
		otherFamily = append(otherFamily, seccomp.Condition{Argument: 0, Operation: seccomp.NotEqual, Value: addressFamilies[name]})
	}
	forbid("socket", otherFamily...)
	if os.Getenv("TEST_MemoryDenyWriteExecute") == "yes" {
		executable := seccomp.Condition{Argument: 2, Operation: seccomp.BitsSet, Value: unix.PROT_EXEC}
		forbid("mmap", executable, seccomp.Condition{Argument: 2, Operation: seccomp.BitsSet, Value: unix.PROT_WRITE})
		forbid("mprotect", executable)
	}

	known := Must(arch.GetInfo("")).SyscallNames
	calls := slices.DeleteFunc(strings.Fields(os.Getenv("TEST_CALLS")), func(name string) bool {
		_, ok := known[name] // the groups have the calls of every architecture
		return !ok
	})
	loadFilter(seccomp.ActionKillProcess, seccomp.SyscallGroup{Action: seccomp.ActionAllow, Names: calls})
	Must(0, syscall.Exec(self, os.Args, os.Environ()))
}

// forbid kills the process if it makes a call with arguments that meet all the conditions.
func forbid(call string, conditions ...seccomp.Condition) {
	loadFilter(seccomp.ActionAllow, seccomp.SyscallGroup{
		Action: seccomp.ActionKillProcess, NamesWithCondtions: []seccomp.NameWithConditions{{Name: call, Conditions: conditions}},
	})
}

func loadFilter(otherwise seccomp.Action, group seccomp.SyscallGroup) {
	policy := seccomp.Policy{DefaultAction: otherwise, Syscalls: []seccomp.SyscallGroup{group}}
	Must(0, seccomp.LoadFilter(seccomp.Filter{NoNewPrivs: true, Policy: policy}))
}
