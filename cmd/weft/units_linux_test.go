package main

import (
	"bytes"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/weft/weft"
	"github.com/weft/weft/internal/subnet/ibsim"
	. "github.com/weft/weft/internal/testenv"
	"github.com/weft/weft/queue"
)

func TestSystemdAcceptsTheUnits(t *testing.T) {
	t.Chdir(t.TempDir())
	var units, services []string
	for _, entry := range Must(os.ReadDir(unitDir)) {
		text := Must(os.ReadFile(filepath.Join(unitDir, entry.Name())))
		text = bytes.ReplaceAll(text, []byte("/usr/local/bin/weft"), []byte(Must(os.Executable()))) // verify looks for the program
		NoError(t, os.WriteFile(entry.Name(), text, 0o644))
		units = append(units, "./"+entry.Name())
		if strings.HasSuffix(entry.Name(), ".service") {
			services = append(services, "./"+entry.Name())
		}
	}
	Equal(t, "the services", len(services), 3)
	out, err := systemdAnalyze(t, append([]string{"verify"}, units...)...).CombinedOutput()
	if err != nil || len(out) > 0 {
		t.Errorf("verify: %v\n%s", err, out)
	}
	out, err = systemdAnalyze(t, append([]string{"security", "--offline=true", "--threshold=25"}, services...)...).CombinedOutput()
	if err != nil {
		t.Errorf("a unit's exposure is above 2.5: %v\n%s", err, out)
	}
}

func TestTheSocketUnitHasTheDefaultAddress(t *testing.T) {
	Equal(t, "the socket", strings.Join(readUnit("weft-queue.socket")["ListenStream"], " "), strings.Replace(defaultQueueAddr, "shm://", "@weft/", 1))
}

// queueUnitCommand is the command of weft-queue.service, with its metrics on a free port.
func queueUnitCommand(t *testing.T, without string) *exec.Cmd {
	service := readUnit("weft-queue.service")
	calls := slices.DeleteFunc(service.allowedCalls(t), func(call string) bool { return call == without })
	cmd := service.command(t, calls, "--metrics", "127.0.0.1:0")
	cmd.Env = append(cmd.Env, "LISTEN_FDS=1", "LISTEN_FDNAMES="+readUnit("weft-queue.socket")["FileDescriptorName"][0])
	return cmd
}

// useQueue passes a short item and one from the pool through a new queue, and leaves a third in it.
func useQueue(t *testing.T, addr, name string) error {
	ctx, domain := Context(t), Must(weft.Open(nil))
	defer func() { _ = domain.Close() }()
	client, err := queue.Dial(ctx, domain, addr, nil)
	if err != nil {
		return err
	}
	defer func() { _ = client.Close() }()
	q, err := client.Create(ctx, name, nil)
	if err != nil {
		return err
	}
	for _, data := range [][]byte{Pattern(1, 100), Pattern(2, 1<<20)} {
		if err := q.PutBytes(ctx, data); err != nil {
			return err
		}
		item, err := q.Get(ctx)
		if err != nil {
			return err
		}
		Equal(t, "the item is what was put", bytes.Equal(item.Data, data), true)
		if err := item.Ack(ctx); err != nil {
			return err
		}
	}
	return q.PutBytes(ctx, Pattern(3, 1<<20))
}

func TestTheQueueHostWorksUnderItsUnitsFilter(t *testing.T) {
	local, addr := HoldAbstractSocket(t)
	network := HoldSocket(t, "tcp", "127.0.0.1:0")
	for _, c := range []struct {
		socket HeldSocket
		queues map[string]string // and the address through which each is used
	}{
		{local, map[string]string{"local": addr}},
		{network, map[string]string{"moved-to-shm": network.Addr, "tcp": "tcp://" + network.Addr}},
	} {
		t.Chdir(t.TempDir())
		host := startService(t, queueUnitCommand(t, ""), c.socket)
		host.signal(syscall.SIGHUP)
		for name, addr := range c.queues {
			NoError(t, useQueue(t, addr, name))
		}
		host.stop()

		host = startService(t, queueUnitCommand(t, ""), c.socket)
		host.Line()
		metrics := strings.TrimPrefix(host.Line(), "metrics at ")
		for name := range c.queues {
			Equal(t, "the next host has the item left in "+name, strings.Contains(metricsAt(t, metrics), `weft_queue_depth{queue="`+name+`"} 1`), true)
		}
		host.stop()
	}
}

func TestTheQueueHostDiesUnderAFilterThatLacksACall(t *testing.T) {
	for _, call := range []string{"memfd_create", "sendmsg"} {
		t.Chdir(t.TempDir())
		socket := HoldSocket(t, "tcp", "127.0.0.1:0")
		cmd := queueUnitCommand(t, call)
		startService(t, cmd, socket)
		if err := useQueue(t, socket.Addr, "q"); !errors.Is(err, weft.ErrPeerLost) {
			t.Fatalf("without %s, the client gets %v", call, err)
		}
		ErrorSays(t, Await(t, Go(cmd.Wait)), "bad system call")
	}
}

func TestTheManagerAndTheExporterWorkUnderTheirUnitsFilters(t *testing.T) {
	simulate(t, ibsim.TwoLevels(4).String())
	start := func(name string) (s *supervised, metrics string) {
		service, socket := readUnit(name), HoldSocket(t, "tcp", "127.0.0.1:0")
		s = startService(t, service.command(t, service.allowedCalls(t), "--sim", "--metrics", "fd://3"), socket)
		return s, "http://" + socket.Addr + "/metrics"
	}
	manager, metrics := start("weft-ib-sm.service")
	manager.awaitLog("is up")
	manager.signal(syscall.SIGHUP)
	manager.awaitLog("a sweep is requested")
	Equal(t, "it is the master", strings.Contains(metricsAt(t, metrics), `weft_ib_sm_state{state="master"} 1`), true)
	ErrorSays(t, errors.New(topOf(t, metrics)), "0 peers")

	exporter, metrics := start("weft-ib-exporter.service")
	exporter.signal(syscall.SIGHUP)
	Eventually(t, "a sweep has succeeded", func() bool { return strings.Contains(metricsAt(t, metrics), "weft_ib_sweep_success 1") })
	ErrorSays(t, errors.New(topOf(t, metrics)), "0 peers")
	Equal(t, "the exporter's log", exporter.logged(), "")
	exporter.stop()
	manager.stop()
}
