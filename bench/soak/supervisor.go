//go:build linux

package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/weft/weft"
	"github.com/weft/weft/queue"
)

// A supervisor starts workers, maltreats them, and judges the whole.
type supervisor struct {
	dice
	ledger
	ctx     context.Context // which ends with the first failure
	fail    context.CancelCauseFunc
	dir     string
	started uint64
	workers []*process
}

type process struct {
	cmd    *exec.Cmd
	input  io.Closer
	marks  chan struct{} // for "ready" and "done"
	ended  chan struct{}
	doomed atomic.Bool
}

func supervise() (err error) {
	if *workers <= spared {
		return fmt.Errorf("-workers must be at least %d", spared+1)
	}
	s := &supervisor{dice: newDice(*seed, 0, 0), ledger: ledger{items: map[itemName]itemFate{}, counts: map[string]int{}}}
	s.ctx, s.fail = context.WithCancelCause(context.Background())
	if s.dir, err = os.MkdirTemp("", "soak"); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(s.dir)) }()
	for slot := range *workers {
		s.workers = append(s.workers, s.start(slot))
	}
	footprints := s.maltreat()
	s.finish()
	s.print()
	if err := context.Cause(s.ctx); err != nil {
		return fmt.Errorf("with the seed %d: %w", *seed, err)
	}
	return errors.Join(s.balance(), footprints.judge())
}

func (s *supervisor) start(slot int) *process {
	s.started++
	cmd := exec.Command(must(os.Executable()), "-worker-of", s.dir, fmt.Sprint("-slot=", slot), fmt.Sprint("-incarnation=", s.started),
		fmt.Sprint("-seed=", *seed), fmt.Sprint("-workers=", *workers))
	cmd.Stderr, cmd.SysProcAttr = os.Stderr, &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	p := &process{cmd: cmd, input: must(cmd.StdinPipe()), marks: make(chan struct{}, 2), ended: make(chan struct{})}
	output := must(cmd.StdoutPipe())
	check(cmd.Start())
	go s.listen(p, output)
	s.awaitMark(p)
	return p
}

func (s *supervisor) listen(p *process, output io.Reader) {
	defer close(p.ended)
	for lines := bufio.NewScanner(output); lines.Scan(); {
		if line := lines.Text(); line == "ready" || line == "done" {
			p.marks <- struct{}{}
		} else if err := s.enter(line); err != nil {
			s.fail(err)
		}
	}
	if err := p.cmd.Wait(); !p.doomed.Load() {
		s.fail(fmt.Errorf("a worker has ended: %w", err))
	}
}

// awaitMark waits longer than a visit may take, so that a worker can say where it hangs.
func (s *supervisor) awaitMark(p *process) {
	select {
	case <-p.marks:
	case <-time.After(2 * patience):
		s.fail(errors.New("a worker hangs outside its visits"))
	case <-s.ctx.Done():
	}
}

func (s *supervisor) kill(slot int) {
	p := s.workers[slot]
	p.doomed.Store(true)
	_, _ = os.Remove(cardPath(s.dir, slot)), p.cmd.Process.Kill() // it may have failed before
	<-p.ended
}

func (s *supervisor) pause(most time.Duration) {
	select {
	case <-time.After(time.Duration(s.Int64N(int64(most)))):
	case <-s.ctx.Done():
	}
}

func (s *supervisor) maltreat() (f footprints) {
	for end := time.Now().Add(*duration); time.Now().Before(end) && s.ctx.Err() == nil; s.pause(600 * time.Millisecond) {
		if slot := s.IntN(*workers); slot >= spared && !s.oneIn(4) {
			s.count("kills")
			s.kill(slot)
			s.workers[slot] = s.start(slot)
		} else {
			s.count("stops")
			_ = s.workers[slot].cmd.Process.Signal(syscall.SIGSTOP) // listen tells if it has ended
			s.pause(time.Second)
			_ = s.workers[slot].cmd.Process.Signal(syscall.SIGCONT)
		}
		if err := f.sample(s.workers[anchor].cmd.Process.Pid); err != nil {
			s.fail(err)
		}
	}
	return f
}

// finish lets the visits end, empties the queue, waits for the last letters to be read, and then kills the workers.
func (s *supervisor) finish() {
	for _, p := range s.workers {
		_ = p.input.Close()
	}
	for _, p := range s.workers {
		s.awaitMark(p)
	}
	if s.ctx.Err() == nil {
		if err := s.emptyQueue(); err != nil {
			s.fail(fmt.Errorf("emptying the queue: %w", err))
		}
	}
	for end := time.Now().Add(patience); s.ctx.Err() == nil && s.missing() != nil && time.Now().Before(end); {
		s.pause(time.Second)
	}
	for slot := range s.workers {
		s.kill(slot)
	}
}

func (s *supervisor) emptyQueue() error {
	ctx, cancel := context.WithTimeout(s.ctx, patience)
	defer cancel()
	domain := must(weft.Open(nil))
	defer func() { _ = domain.Close() }()
	host, _ := readCard(cardPath(s.dir, anchor))
	q := must(must(queue.Dial(ctx, domain, host.Queues[0], nil)).Attach(ctx, queueName))
	for err := q.CloseWrite(ctx); ; {
		var item queue.Item
		if err == nil {
			item, err = q.Get(ctx)
		}
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		producer, number, torn := unseal(item.Data)
		err = errors.Join(torn, s.enter(fmt.Sprintln("items got", producer, number, item.Deliveries)), item.Ack(ctx))
	}
}
