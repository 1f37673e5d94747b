package main

import (
	"bufio"
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/weft/weft/internal/sys"
	. "github.com/weft/weft/internal/testenv"
)

var catAddresses = []string{"shm://", "tcp://127.0.0.1:0"}

// A cat is the command, running.
type cat struct {
	*exec.Cmd
	stderr *bufio.Reader
}

func startCat(t *testing.T, in io.Reader, out io.Writer, args ...string) cat {
	cmd := Command(t, "weft", append([]string{"cat"}, args...)...)
	stderr, childsEnd, err := os.Pipe()
	NoError(t, err)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = in, out, childsEnd
	NoError(t, errors.Join(cmd.Start(), childsEnd.Close()))
	t.Cleanup(func() { _, _, _ = cmd.Process.Kill(), cmd.Wait(), stderr.Close() })
	return cat{cmd, bufio.NewReader(stderr)}
}

func (c cat) addr() string {
	return strings.TrimSpace(strings.TrimPrefix(Must(c.stderr.ReadString('\n')), "listening on "))
}

// ends waits for the command, and checks its status and what it has said.
func (c cat) ends(t *testing.T, status int, says string) {
	t.Helper()
	said := string(Must(io.ReadAll(c.stderr)))
	_ = c.Wait() // the status tells
	if c.ProcessState.ExitCode() != status || !strings.Contains(said, says) || says == "" && said != "" {
		t.Fatalf("%q: status %d and %q, want %d and %q", c.Args[1:], c.ProcessState.ExitCode(), said, status, says)
	}
}

func TestCatGoesBothWays(t *testing.T) {
	for _, addr := range catAddresses {
		var atServer, atClient bytes.Buffer
		up, down := Pattern(1, 20<<20), Pattern(2, 100)
		server := startCat(t, bytes.NewReader(down), &atServer, "--listen", addr)
		startCat(t, bytes.NewReader(up), &atClient, server.addr()).ends(t, 0, "")
		server.ends(t, 0, "")
		Equal(t, "what came is what was sent", bytes.Equal(atServer.Bytes(), up) && bytes.Equal(atClient.Bytes(), down), true)
	}
}

// numbered is an endless reader whose every MiB differs.
type numbered struct {
	block []byte
	at    int
}

func (r *numbered) Read(p []byte) (int, error) {
	if r.at%len(r.block) == 0 {
		binary.LittleEndian.PutUint64(r.block, uint64(r.at))
	}
	n := copy(p, r.block[r.at%len(r.block):])
	r.at += n
	return n, nil
}

func TestFiveGiBBehindASlowReader(t *testing.T) {
	Long(t)
	size := int64(5 << 30)
	if sys.Race {
		size = 300 << 20
	}
	source := func() io.Reader { return io.LimitReader(&numbered{block: Pattern(1, 1<<20)}, size) }
	want := sha256.New()
	Must(io.Copy(want, source()))
	for _, addr := range catAddresses {
		got := sha256.New() // hashing is slower than sending
		receiver := startCat(t, nil, got, "--listen", addr)
		input, feed, err := os.Pipe()
		NoError(t, err)
		sender := startCat(t, input, nil, receiver.addr())
		NoError(t, input.Close())
		Must(io.Copy(feed, source()))
		for _, c := range []cat{sender, receiver} {
			Equal(t, "memory has stayed flat", c.peakKiB() < 128<<10, true)
		}
		NoError(t, feed.Close())
		for _, c := range []cat{sender, receiver} {
			c.ends(t, 0, "")
		}
		Equal(t, "the SHA-256", [32]byte(got.Sum(nil)), [32]byte(want.Sum(nil)))
	}
}

func (c cat) peakKiB() int {
	_, rest, _ := strings.Cut(string(Must(os.ReadFile(fmt.Sprintf("/proc/%d/status", c.Process.Pid)))), "VmHWM:")
	return Must(strconv.Atoi(strings.Fields(rest)[0]))
}

func TestCatFailsIfTheOtherEndDies(t *testing.T) {
	for _, addr := range catAddresses {
		for _, signal := range []syscall.Signal{syscall.SIGKILL, syscall.SIGINT} {
			for _, victim := range []string{"sender", "receiver"} {
				output, childsEnd, err := os.Pipe()
				NoError(t, err)
				receiver := startCat(t, nil, childsEnd, "--listen", addr)
				sender := startCat(t, Must(os.Open("/dev/zero")), nil, receiver.addr())
				NoError(t, childsEnd.Close())
				Must(io.CopyN(io.Discard, output, 10<<20))
				draining := Go(func() error { _, err := io.Copy(io.Discard, output); return err })
				if victim == "receiver" {
					sender, receiver = receiver, sender
				}
				NoError(t, sender.Process.Signal(signal))
				receiver.ends(t, 1, "peer lost")
				NoError(t, errors.Join(Await(t, draining), output.Close()))
			}
		}
	}
}

func TestCatWithNothingToSendNoticesADeathAfterTheData(t *testing.T) {
	for _, addr := range catAddresses {
		idle, feed, err := os.Pipe()
		NoError(t, err)
		output, childsEnd, err := os.Pipe()
		NoError(t, err)
		victim := startCat(t, strings.NewReader("last words"), nil, "--listen", addr)
		survivor := startCat(t, idle, childsEnd, victim.addr())
		Must(io.ReadFull(output, make([]byte, len("last words"))))
		NoError(t, victim.Process.Kill())
		survivor.ends(t, 1, "peer lost")
		NoError(t, errors.Join(idle.Close(), feed.Close(), output.Close(), childsEnd.Close()))
	}
}

func TestCatShowsProgressOnATerminal(t *testing.T) {
	master, terminal := openTerminal(t)
	receiver := startCat(t, nil, nil, "--listen", "shm://")
	cmd := Command(t, "weft", "cat", receiver.addr())
	cmd.Stdin, cmd.Stderr = bytes.NewReader(make([]byte, 3e6)), terminal
	NoError(t, errors.Join(cmd.Run(), terminal.Close()))
	shown, _ := io.ReadAll(master) // it ends in EIO
	ErrorSays(t, errors.New(string(shown)), "\r\x1b[Ksent 3.00 MB, received 0.00 B, ", "/s\r\n")
}
