package queuetool

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"syscall"
	"time"

	"github.com/weft/weft/queue"
)

// killDelay is how long a command has to end after SIGTERM.
const killDelay = 5 * time.Second

// A Command is what a Worker runs for an item. No shell reads any part of it.
type Command struct {
	Args           []string      // the program and its arguments
	ItemAsArgument bool          // the item is the last argument, and standard input is empty
	Timeout        time.Duration // 0 for none
}

// A workerError means that the command would fail for any item. Going on would only use up their deliveries.
type workerError struct{ error }

// Check finds out, before any item is taken, whether the program exists.
func (c *Command) Check() error {
	_, err := exec.LookPath(c.Args[0])
	return err
}

// run returns nil only if the command has exited with 0 by itself. One that was told to stop may do that with its work undone.
func (c *Command) run(ctx context.Context, item queue.Item) error {
	if c.Timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeoutCause(ctx, c.Timeout, fmt.Errorf("it has run for longer than %v", c.Timeout))
		defer cancel()
	}
	args, input := c.Args[1:], item.Data
	if c.ItemAsArgument {
		if bytes.IndexByte(item.Data, 0) >= 0 {
			return errors.New("an argument cannot have a zero byte")
		}
		args, input = append(slices.Clip(args), string(item.Data)), nil
	}
	cmd := exec.CommandContext(ctx, c.Args[0], args...)
	cmd.Stdout, cmd.Stderr, cmd.WaitDelay = os.Stdout, os.Stderr, killDelay
	header, _, _ := bytes.Cut(item.Header, []byte{0})
	cmd.Env = append(os.Environ(), "WEFT_ITEM_HEADER="+string(header), "WEFT_ITEM_DELIVERIES="+strconv.Itoa(item.Deliveries))
	switch err := runProcess(cmd, input); {
	case err == nil:
		return nil
	case ctx.Err() != nil:
		return context.Cause(ctx)
	case c.ItemAsArgument && errors.Is(err, syscall.E2BIG):
		return err
	case errors.Is(err, fs.ErrNotExist):
		return workerError{fmt.Errorf("%w; the program or its interpreter is missing", err)}
	case cmd.Process == nil:
		return workerError{err}
	case outputIsGone():
		return workerError{errors.New("standard output or standard error is closed")}
	default:
		return err
	}
}
