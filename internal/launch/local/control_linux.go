package local

import (
	"bufio"
	"encoding/gob"
	"fmt"
	"os"

	"golang.org/x/sys/unix"
)

// A control is one end of the socket between the front and the supervisor. The front sends the Job and then one byte for each
// signal. The supervisor answers with one byte, the exit status, once the job's processes are gone.
//
// Sending reports no errors: a send fails only if the other process has died, and each end detects that separately.
type control struct{ *os.File }

// newControl returns both ends. The supervisor inherits its end under the same number, since a fixed number could replace
// a descriptor that the user has opened for the ranks.
func newControl() (front, supervisor control, err error) {
	fds, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return control{}, control{}, os.NewSyscallError("socketpair", err)
	}
	_, _ = unix.FcntlInt(uintptr(fds[1]), unix.F_SETFD, 0) // it cannot fail on an open descriptor
	return controlAt(fds[0]), controlAt(fds[1]), nil
}

func controlAt(fd int) control { return control{os.NewFile(uintptr(fd), "control socket")} }

func (c control) sendJob(job Job)            { _ = gob.NewEncoder(c).Encode(job) }
func (c control) sendSignal(sig unix.Signal) { _, _ = c.Write([]byte{byte(sig)}) }
func (c control) sendStatus(status int)      { _, _ = c.Write([]byte{byte(status)}) }

// receiveStatus is called after the supervisor has exited. It returns false if the supervisor did not finish its work.
func (c control) receiveStatus() (status int, ok bool) {
	var b [1]byte
	n, _, _ := unix.Recvfrom(int(c.Fd()), b[:], unix.MSG_DONTWAIT)
	return int(b[0]), n == 1
}

// A frontEvents is what the supervisor learns from the front after the Job.
type frontEvents struct {
	signals chan unix.Signal
	gone    chan struct{} // closed when the front has died
}

func (c control) receiveJob() (Job, frontEvents, error) {
	var job Job
	r := bufio.NewReader(c) // with its own buffer, gob would consume the first signals
	if err := gob.NewDecoder(r).Decode(&job); err != nil {
		return job, frontEvents{}, fmt.Errorf("receiving the job: %w", err)
	}
	front := frontEvents{make(chan unix.Signal, signalBacklog), make(chan struct{})}
	go func() {
		defer close(front.gone)
		for b, err := r.ReadByte(); err == nil; b, err = r.ReadByte() {
			front.signals <- unix.Signal(b)
		}
	}()
	return job, front, nil
}
