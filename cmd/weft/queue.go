package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/weft/weft"
	"github.com/weft/weft/internal/perf"
	"github.com/weft/weft/queue"
)

const (
	queueAddrVariable  = "WEFT_QUEUE_ADDR"
	queueTokenVariable = "WEFT_QUEUE_TOKEN"
	defaultQueueAddr   = "shm://weft-queue"
)

func newQueue() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "queue",
		Short: "Host queues, and use them in a shell pipeline",
		Long:  "Named, bounded queues. They live in the memory of their host, which can keep them across an orderly restart.",
		Example: `  weft queue serve &
  weft queue create jobs
  seq 10 | weft queue put jobs --close
  weft queue work jobs -j 4 --arg -- echo`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	cmd.AddCommand(newQueueServe(), newQueueCreate(), newQueuePut(), newQueueGet(), newQueueWork(), newQueueList(), newQueueEvict(), newQueueRemove())
	return cmd
}

// queueOptions are the flags that all queue commands have.
type queueOptions struct {
	addr, tokenFile string
	json            bool
	reconnect       time.Duration
	security        securityOptions
}

func (o *queueOptions) register(cmd *cobra.Command) {
	cmd.Flags().StringVar(&o.addr, "addr", "", "the host's `address` (default: $"+queueAddrVariable+", or "+defaultQueueAddr+")")
	cmd.Flags().BoolVar(&o.json, "json", false, "print JSON")
	o.security.register(cmd)
}

func (o *queueOptions) registerTokens(cmd *cobra.Command) {
	cmd.Flags().StringVar(&o.tokenFile, "token-file", "", "`file` with a token at the end of each line (default: $"+queueTokenVariable+")")
}

func (o *queueOptions) registerReconnect(cmd *cobra.Command, byDefault time.Duration) {
	cmd.Flags().DurationVar(&o.reconnect, "reconnect", byDefault, "how long to wait for a host that has gone to come back with the same queue")
}

func (o *queueOptions) address() string {
	return cmp.Or(o.addr, os.Getenv(queueAddrVariable), defaultQueueAddr)
}

func (o *queueOptions) dial(cmd *cobra.Command, cfg *weft.Config) (client *queue.Client, disconnect func() error, err error) {
	domain, err := weft.Open(cfg)
	if err != nil {
		return nil, nil, err
	}
	client, err = queue.Dial(cmd.Context(), domain, o.address(), &queue.ClientConfig{
		Name: clientName(cmd), Reconnect: o.reconnect, Logger: infoLog(cmd),
	})
	if err != nil {
		return nil, nil, errors.Join(err, domain.Close())
	}
	return client, func() error { return errors.Join(client.Close(), domain.Close()) }, nil
}

// clientName lets an operator find this process, also from another machine or container. It leaves out the arguments, which
// every client could read.
func clientName(cmd *cobra.Command) string {
	host, _ := os.Hostname() // the rest still helps
	return fmt.Sprintf("%s, process %d on %.64s", cmd.CommandPath(), os.Getpid(), host)
}

// withClient makes body a command's work. An interrupt does not wait for body, which may be blocked on its input or output.
// The client then ends with the process, and what it holds goes back.
func (o *queueOptions) withClient(body func(*cobra.Command, *queue.Client) error) func(*cobra.Command, []string) error {
	return work(func(cmd *cobra.Command) error {
		cfg, err := o.security.config()
		if err != nil {
			return err
		}
		client, disconnect, err := o.dial(cmd, &cfg)
		if err != nil {
			return err
		}
		select {
		case err := <-start(func() error { return body(cmd, client) }):
			return errors.Join(err, disconnect())
		case <-cmd.Context().Done():
			return cmd.Context().Err()
		}
	})
}

// attach uses those of the tokens that are this queue's, since a file may have those of several. It returns the error of a
// wrong one only if the handle then lacks a right that is needed.
func (o *queueOptions) attach(ctx context.Context, c *queue.Client, name string, needs queue.Rights) (*queue.Queue, error) {
	tokens, err := o.tokens()
	if err != nil {
		return nil, err
	}
	var right []string
	var rights queue.Rights
	var wrong error
	for _, token := range tokens {
		if q, err := c.Attach(ctx, name, token); errors.Is(err, weft.ErrDenied) {
			wrong = err
		} else if err != nil {
			return nil, err
		} else if _ = q.Close(); q.Rights()&^rights != 0 {
			right, rights = append(right, token), rights|q.Rights()
		}
	}
	q, err := c.Attach(ctx, name, right...)
	if err == nil && q.Rights()&needs != needs {
		err = fmt.Errorf("%w: the right to %v needs a token of %q", weft.ErrDenied, needs&^q.Rights(), name)
	}
	if errors.Is(err, weft.ErrDenied) {
		err = cmp.Or(wrong, err)
	}
	return q, err
}

// tokens reads what `create --tokens` prints, or bare tokens.
func (o *queueOptions) tokens() (tokens []string, err error) {
	text := []byte(os.Getenv(queueTokenVariable))
	if o.tokenFile != "" {
		if text, err = readCredential("--token-file", o.tokenFile); err != nil {
			return nil, err
		}
	}
	for line := range strings.FieldsFuncSeq(string(text), func(r rune) bool { return r == '\n' || r == '\r' }) {
		if words := strings.Fields(line); len(words) > 0 && !strings.HasPrefix(words[0], "#") {
			tokens = append(tokens, words[len(words)-1])
		}
	}
	return tokens, nil
}

// A sizeFlag is a number of bytes, with a unit if the user likes.
type sizeFlag struct{ bytes *int }

func (f sizeFlag) Type() string   { return "size" }
func (f sizeFlag) String() string { return strconv.Itoa(*f.bytes) }

func (f sizeFlag) Set(text string) error {
	size, err := perf.ParseSizeUpTo(text, math.MaxInt)
	*f.bytes = int(size)
	return err
}
