//go:build !linux

package queuetool

import (
	"bytes"
	"os/exec"
)

// runProcess gives cmd its input through a pipe. Stopping it kills only its own process.
func runProcess(cmd *exec.Cmd, input []byte) error {
	cmd.Stdin = bytes.NewReader(input)
	return cmd.Run()
}

func outputIsGone() bool { return false }
