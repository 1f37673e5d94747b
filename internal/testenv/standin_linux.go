package testenv

import (
	_ "embed" // for the stand-in's source
	"fmt"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"strings"
	"sync/atomic"
	"testing"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

//go:embed testdata/standin.c
var standInSource string

const (
	standInLibrary   = "/run/standin.so"
	standInPrefix    = "/run/standin-" // with a process's ID, the file of its counts and switches
	hardwareVariable = "WEFT_TEST_HARDWARE"

	standInPage = 4096
	futexWake   = 1
)

// VerbsCounts says what one process has asked of libibverbs since it started.
type VerbsCounts struct {
	Registrations       int // that succeeded
	Relaxed             int // of those, with IBV_ACCESS_RELAXED_ORDERING
	RelaxedRemoteWrite  int // of those, with remote write too
	RegisteredBytes     int // now, rounded out to pages
	RemoteRegistrations int // alive now, with a remote right
	HeldRegistrations   int // blocked now by HoldRegistrationsFrom

	Opens             int    // calls of ibv_open_device
	Polls             int    // calls of poll_cq
	CQs, SRQs         int    // alive now
	Vectors           uint64 // a bit for the completion vector of each CQ ever made
	WindowAllocations int    // calls of ibv_alloc_mw
	TimedOutConnects  int    // by TimeOutConnects

	// These count the work requests given to post_send, held and dropped ones included. Sends leaves out EmptySends.
	Sends, EmptySends, Reads, Writes, Binds, Invalidates int
	BoundBytes                                           int
	ChainedEmptySends                                    int // sends without a buffer, behind data in their chain
	HeldRequests                                         int // kept back now by HoldReads

	// These are what the caller passed to the latest ibv_modify_qp that set them. PathMTU is in bytes.
	TrafficClass, PKeyIndex, PathMTU int
	Global                           bool
}

// VerbsSwitches says how the stand-in departs from Soft-RoCE. The zero value of each field is off.
type VerbsSwitches struct {
	// Registrations of at least so many bytes block until the switch is off, or fail with ENOMEM, in that order.
	HoldRegistrationsFrom, FailRegistrationsFrom int
	// RelaxedKeysOnly fails a registration without IBV_ACCESS_RELAXED_ORDERING with EOPNOTSUPP.
	RelaxedKeysOnly bool

	// HoldReads keeps back an RDMA read and all later requests of its queue pair, and posts them once it is off.
	// The error state does not flush them, and ibv_destroy_qp drops them.
	HoldReads bool
	// DropSendsAbove is the MTU of a path that drops silently. On a queue pair with a greater path MTU, a longer send and
	// all later requests are never posted, even after the switch is off.
	DropSendsAbove int
	// FailChainedEmptySends fails a whole post_send with EINVAL if it adds to ChainedEmptySends. Some versions of
	// bnxt_re's provider give such a send the length of the previous request.
	FailChainedEmptySends bool

	// InfiniBand makes ibv_query_port report that link layer, a LID and the table PKeys, which is {0xffff} if all zero.
	// A queue pair then connects to its own device, or gets EINVAL for an empty entry of PKeys. Sysfs does not change.
	InfiniBand bool
	PKeys      [4]uint16
	// GRHRequired gives the port IBV_QPF_GRH_REQUIRED, and fails a path without is_global with EINVAL.
	GRHRequired bool
	// TimeOutConnects is how many of the next transitions to RTR fail with ETIMEDOUT.
	TimeOutConnects int

	// NoWindows and NoSRQs take memory windows and shared receive queues out of ibv_query_device, and make creating
	// them fail with EOPNOTSUPP.
	NoWindows, NoSRQs bool
	// Hardware gives devices that are opened from now on another vendor than Soft-RoCE's, and has ibv_alloc_pd return one protection
	// domain for each context. Soft-RoCE checks the buffers of a shared receive queue against the queue pair's domain, where hardware
	// checks them against the queue's own. With SeparateDomains, only the vendor changes.
	Hardware, SeparateDomains bool
}

// StandInOptions apply to every process of a guest, from its start.
type StandInOptions struct {
	Hardware bool // see VerbsSwitches, which cannot turn it off
}

// HasStandIn reports whether this process has the stand-in in front of libibverbs.
func HasStandIn() bool { return strings.Contains(os.Getenv("LD_PRELOAD"), standInLibrary) }

// RunWithStandIn is RunInGuest with the stand-in in front of libibverbs, in the tests and in the processes that they start.
func RunWithStandIn(t *testing.T, timeout time.Duration, options StandInOptions, args ...string) {
	t.Helper()
	NeedGuest(t)
	extras := guestExtras{files: []string{buildStandIn(t)}, env: []string{"LD_PRELOAD=" + standInLibrary}}
	if options.Hardware {
		extras.env = append(extras.env, hardwareVariable+"=1")
	}
	runGuest(t, timeout, extras, args)
}

// buildStandIn compiles the library. It takes the names of its fields from the Go structs, so the layouts always agree.
func buildStandIn(t *testing.T) string {
	t.Helper()
	gcc := needTool(t, "gcc", "gcc")
	hasHeader := exec.CommandContext(t.Context(), gcc, "-E", "-include", "infiniband/verbs.h", "-xc", os.DevNull).Run() == nil
	Need(t, hasHeader, "infiniband/verbs.h, from the package libibverbs-dev")
	path := filepath.Join(t.TempDir(), filepath.Base(standInLibrary))
	execute(t, standInSource, gcc, "-std=gnu11", "-O2", "-Wall", "-Wextra", "-Werror", "-shared", "-fPIC", "-pthread",
		"-DCOUNTS="+fieldNames[VerbsCounts](), "-DSWITCHES="+fieldNames[VerbsSwitches](),
		fmt.Sprintf("-DSTATE_PREFIX=%q", standInPrefix), fmt.Sprintf("-DHARDWARE_VARIABLE=%q", hardwareVariable),
		"-o", path, "-xc", "-", "-ldl")
	return path
}

func fieldNames[T any]() string {
	var names []string
	for field := range reflect.TypeFor[T]().Fields() {
		names = append(names, field.Name)
	}
	return strings.Join(names, ",")
}

// Verbs reads the counts and sets the switches of one process's stand-in.
type Verbs struct {
	generation       *atomic.Int64
	counts, switches []atomic.Int64 // a word for each field
}

// StandIn returns this process's stand-in, whose switches go off at the test's cleanup. Cleanups run in reverse, so a
// test that holds anything should call StandIn after it has opened what it will close.
func StandIn(tb testing.TB) *Verbs {
	tb.Helper()
	if !HasStandIn() {
		tb.Fatal("the stand-in for libibverbs is loaded only by RunWithStandIn")
	}
	file := Must(os.OpenFile(fmt.Sprint(standInPrefix, os.Getpid()), os.O_RDWR|os.O_CREATE, 0o600))
	defer func() { _ = file.Close() }()
	NoError(tb, file.Truncate(standInPage))
	// The page stays mapped, so that cleanups which run later can still read the counts.
	page := Must(unix.Mmap(int(file.Fd()), 0, standInPage, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED))
	words := unsafe.Slice((*atomic.Int64)(unsafe.Pointer(&page[0])), standInPage/8)
	v := &Verbs{generation: &words[0], counts: words[1:], switches: words[1+reflect.TypeFor[VerbsCounts]().NumField():]}
	tb.Cleanup(func() { v.Set(VerbsSwitches{}) })
	return v
}

// Counts reads the counts, one after another.
func (v *Verbs) Counts() (c VerbsCounts) {
	fields := reflect.ValueOf(&c).Elem()
	for i := range fields.NumField() {
		switch field, word := fields.Field(i), v.counts[i].Load(); field.Kind() {
		case reflect.Bool:
			field.SetBool(word != 0)
		case reflect.Uint64:
			field.SetUint(uint64(word))
		default:
			field.SetInt(word)
		}
	}
	return c
}

// Set replaces all the switches, and releases whatever they no longer hold.
func (v *Verbs) Set(s VerbsSwitches) {
	// From last to first, so that a registration which is no longer held meets the other switches' new values.
	fields := reflect.ValueOf(s)
	for i := fields.NumField() - 1; i >= 0; i-- {
		v.switches[i].Store(switchWord(fields.Field(i)))
	}
	v.generation.Add(1)
	_, _, _ = unix.Syscall(unix.SYS_FUTEX, uintptr(unsafe.Pointer(v.generation)), futexWake, math.MaxInt32)
}

func switchWord(field reflect.Value) (word int64) {
	switch value := field.Interface().(type) {
	case bool:
		if value {
			word = 1
		}
	case [4]uint16:
		for i, key := range value {
			word |= int64(key) << (16 * i)
		}
	default:
		word = field.Int()
	}
	return word
}
