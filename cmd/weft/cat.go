package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"sync/atomic"
	"time"

	"github.com/spf13/cobra"

	"github.com/weft/weft"
	"github.com/weft/weft/internal/perf"
	"github.com/weft/weft/stream"
)

type catOptions struct {
	listen   bool
	security securityOptions
}

func newCat() *cobra.Command {
	var o catOptions
	cmd := &cobra.Command{
		Use:   "cat [--listen] ADDRESS",
		Short: "Carry standard input and output across a stream",
		Long: `Send standard input across a Weft stream, and write what comes to standard output.

The end of the input closes only the sending side. The command ends when both directions have and the
other end has read everything; a terminal is not waited for if the output goes elsewhere. It fails
if the other end died. With --listen it serves one connection.`,
		Example: `  weft cat --listen shm://backup > backup.tar
  tar c data | weft cat shm://backup

  weft cat --listen :7000 --secret-file secret > disk.img     # on one host
  weft cat host:7000 --secret-file secret < disk.img          # on another`,
		Args:              cobra.ExactArgs(1),
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE:              work(o.run),
	}
	cmd.Flags().BoolVarP(&o.listen, "listen", "l", false, "wait for the other end at the address")
	o.security.register(cmd)
	return cmd
}

func (o *catOptions) run(cmd *cobra.Command) (err error) {
	var conn *stream.Conn
	if o.listen {
		service := newService(cmd)
		defer service.close()
		conn, err = o.accept(cmd, service)
	} else {
		conn, err = o.dial(cmd)
	}
	if err != nil {
		return err
	}
	defer func() { _ = conn.Abort() }() // unless it has ended well
	var sent, received atomic.Int64
	if !isTerminal(cmd.OutOrStdout()) || !isTerminal(cmd.InOrStdin()) { // it would overwrite a conversation
		defer showProgress(cmd.ErrOrStderr(), &sent, &received)()
	}
	ctx, cancel := context.WithCancel(cmd.Context())
	defer cancel()
	sending := start(func() error { return send(conn, countingReader{cmd.InOrStdin(), &sent}) })
	receiving := start(func() error {
		_, err := conn.WriteTo(countingWriter{cmd.OutOrStdout(), &received})
		return err
	})
	sending, err = awaitInput(ctx, sending, receiving)
	if err == nil && sending != nil && (!isTerminal(cmd.InOrStdin()) || isTerminal(cmd.OutOrStdout())) {
		err = awaitOutput(ctx, conn, sending, isTerminal(cmd.InOrStdin()))
	}
	if err != nil {
		return err
	}
	return conn.Shutdown(ctx)
}

func start(f func() error) <-chan error {
	result := make(chan error, 1)
	go func() { result <- f() }()
	return result
}

// awaitInput waits for the end of what the other end sends, even if that takes no more. It returns sending, or nil if
// that has ended.
func awaitInput(ctx context.Context, sending, receiving <-chan error) (<-chan error, error) {
	var sendErr error
	for {
		select {
		case sendErr = <-sending:
			if sending = nil; sendErr != nil && !errors.Is(sendErr, weft.ErrPeerLost) {
				return nil, sendErr
			}
		case err := <-receiving:
			return sending, cmp.Or(err, sendErr)
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

// awaitOutput then waits for the end of sending, or the other end's death. A person need not go on typing to an end that
// has closed; a program's next bytes get the error.
func awaitOutput(ctx context.Context, conn *stream.Conn, sending <-chan error, typed bool) error {
	for closed := start(func() error { return conn.WaitClosed(ctx) }); ; closed = nil {
		select {
		case err := <-sending:
			return err
		case err := <-closed:
			if err != nil || typed {
				return err
			}
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

func send(conn *stream.Conn, from io.Reader) error {
	if _, err := conn.ReadFrom(from); err != nil {
		return err
	}
	return conn.CloseWrite()
}

func (o *catOptions) dial(cmd *cobra.Command) (*stream.Conn, error) {
	cfg, err := o.security.config()
	if err != nil {
		return nil, err
	}
	return stream.Dial(cmd.Context(), cmd.Flags().Arg(0), &stream.Config{Config: cfg})
}

func (o *catOptions) accept(cmd *cobra.Command, service *service) (*stream.Conn, error) {
	cfg, err := service.config(&o.security)
	if err != nil {
		return nil, err
	}
	cfg.Logger = warningLog(cmd)
	l, err := stream.Listen(cmd.Flags().Arg(0), &stream.Config{Config: cfg, Backlog: 1})
	if err != nil {
		return nil, err
	}
	defer func() { _ = l.Close() }()
	defer context.AfterFunc(cmd.Context(), func() { _ = l.Close() })()
	perf.Announce(cmd.ErrOrStderr())(l.Addr().String())
	service.ready()
	return l.AcceptConn()
}

type countingReader struct {
	io.Reader
	count *atomic.Int64
}

func (r countingReader) Read(p []byte) (int, error) {
	n, err := r.Reader.Read(p)
	r.count.Add(int64(n))
	return n, err
}

type countingWriter struct {
	io.Writer
	count *atomic.Int64
}

func (w countingWriter) Write(p []byte) (int, error) {
	n, err := w.Writer.Write(p)
	w.count.Add(int64(n))
	return n, err
}

// showProgress keeps a line up to date on a terminal. Stop leaves its last state there.
func showProgress(w io.Writer, sent, received *atomic.Int64) (stop func()) {
	if !isTerminal(w) {
		return func() {}
	}
	show, began := progressLine(w), time.Now()
	update := func(ending string) {
		s, r := float64(sent.Load()), float64(received.Load())
		show(fmt.Sprintf("sent %s, received %s, %s/s%s",
			perf.FormatBytes(s), perf.FormatBytes(r), perf.FormatBytes((s+r)/time.Since(began).Seconds()), ending))
	}
	done := make(chan struct{})
	go func() {
		for tick := time.Tick(200 * time.Millisecond); ; {
			select {
			case <-tick:
				update("")
			case done <- struct{}{}:
				return
			}
		}
	}()
	return func() {
		<-done
		update("\n")
	}
}
