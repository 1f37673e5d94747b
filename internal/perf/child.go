package perf

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
)

const announcement = "listening on "

// Announce prints the line that tells a person, or StartServer, where a server listens.
func Announce(w io.Writer) func(addr string) {
	return func(addr string) { _, _ = fmt.Fprintln(w, announcement+addr) }
}

// WhileParentLives returns a context that ends with standard input, which StartServer keeps open.
func WhileParentLives(ctx context.Context) context.Context {
	ctx, cancel := context.WithCancel(ctx)
	go func() {
		defer cancel()
		_, _ = io.Copy(io.Discard, os.Stdin)
	}()
	return ctx
}

// A Child is a server in a process of its own.
type Child struct {
	Addr  string
	cmd   *exec.Cmd
	leash io.Closer
}

// StartServer starts cmd, which must Announce itself on standard output and run WhileParentLives.
func StartServer(cmd *exec.Cmd) (*Child, error) {
	stdin, err := cmd.StdinPipe()
	if err != nil {
		return nil, err
	}
	stdout, err := cmd.StdoutPipe()
	if err != nil {
		return nil, err
	}
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	c := &Child{cmd: cmd, leash: stdin}
	line, _ := bufio.NewReader(stdout).ReadString('\n')
	addr, ok := strings.CutPrefix(strings.TrimSpace(line), announcement)
	if !ok {
		return nil, errors.Join(errors.New("the second process did not start listening"), c.Stop())
	}
	c.Addr = addr
	return c, nil
}

// Stop ends the process and waits for it.
func (c *Child) Stop() error {
	_ = c.leash.Close()
	return c.cmd.Wait()
}
