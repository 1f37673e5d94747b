package launch

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"net"
	"os"
	"strconv"
	"strings"
	"sync/atomic"
	"time"
)

// pmiUsed is set once the launcher's descriptor has been taken. Its number may mean something else from then on.
var pmiUsed atomic.Bool

// pmi is for MPICH's mpiexec and for srun --mpi=pmi2, which both speak version 1 of the Process Management Interface.
func pmi(ctx context.Context, env Environment) (Job, error) {
	j, err := env.job("PMI_RANK", "PMI_SIZE")
	fd, fdErr := env.number("PMI_FD", 3, math.MaxInt32)
	if err := errors.Join(err, fdErr); err != nil {
		return j, err
	}
	if pmiUsed.Swap(true) {
		return j, errors.New("a process can join through PMI only once: make further groups with Split")
	}
	file := os.NewFile(uintptr(fd), "PMI_FD")
	conn, err := net.FileConn(file)
	_ = file.Close()
	if err != nil {
		return j, fmt.Errorf("PMI_FD is %d, which does not lead to a launcher: %w", fd, err)
	}
	if local := env("MPI_LOCALNRANKS"); local != "" {
		j.OneHost = local == strconv.Itoa(j.Size)
	} else {
		j.OneHost = env("SLURM_STEP_NUM_NODES") == "1"
	}
	client, err := openPMI(ctx, conn, j.Rank, j.Size)
	if err != nil {
		return j, err
	}
	j.Name, j.Store = client.space, client
	return j, nil
}

// A pmiClient sends requests and reads replies, each of which is a line of key=value words.
type pmiClient struct {
	conn       net.Conn
	replies    *bufio.Reader
	rank, size int
	space      string // the name of the job's key-value space
}

const (
	pmiKey = "weft"
	// pmiGrace is how long the launcher has for a request that no context bounds.
	pmiGrace = time.Second
)

func openPMI(ctx context.Context, conn net.Conn, rank, size int) (*pmiClient, error) {
	c := &pmiClient{conn: conn, replies: bufio.NewReader(conn), rank: rank, size: size}
	reply, err := c.call(ctx, "init pmi_version=1 pmi_subversion=1", "response_to_init")
	if err == nil {
		reply, err = c.call(ctx, "get_my_kvsname", "my_kvsname")
	}
	if err != nil {
		return nil, errors.Join(err, conn.Close())
	}
	c.space = reply["kvsname"]
	return c, nil
}

func (c *pmiClient) Private() bool { return true }

func (c *pmiClient) Share(ctx context.Context, value string) (string, error) {
	if c.rank == 0 {
		if _, err := c.call(ctx, fmt.Sprintf("put kvsname=%s key=%s value=%s", c.space, pmiKey, value), "put_result"); err != nil {
			return "", err
		}
	}
	if err := c.barrier(ctx); err != nil {
		return "", err
	}
	reply, err := c.call(ctx, fmt.Sprintf("get kvsname=%s key=%s", c.space, pmiKey), "get_result")
	return reply["value"], err
}

// barrier waits for all ranks. It does not tell who is missing, and what ranks put is invisible until it has ended. So each
// rank first signs in with the name service, if the launcher has one.
func (c *pmiClient) barrier(ctx context.Context) error {
	_, noNames := c.call(ctx, "publish_name port=here service="+c.nameOf(c.rank), "publish_result")
	_, err := c.call(ctx, "barrier_in", "barrier_out")
	if err == nil || ctx.Err() == nil {
		return err
	}
	if noNames == nil {
		if missing := c.missing(); len(missing) > 0 {
			return fmt.Errorf("%s: %w", Missing(missing), ctx.Err())
		}
	}
	return fmt.Errorf("not all ranks have arrived: %w", ctx.Err())
}

func (c *pmiClient) nameOf(rank int) string { return fmt.Sprintf("weft.%s.%d", c.space, rank) }

// missing returns the ranks that have not signed in, as far as it finds out in a short time.
func (c *pmiClient) missing() (ranks []int) {
	ctx, cancel := context.WithTimeout(context.Background(), pmiGrace)
	defer cancel()
	for rank := range c.size {
		if _, err := c.call(ctx, "lookup_name service="+c.nameOf(rank), "lookup_result"); errors.Is(err, errRefused) {
			ranks = append(ranks, rank)
		} else if err != nil {
			break
		}
	}
	return ranks
}

// Close comes as early as it can: mpiexec ends the whole job when a rank exits that has not said this.
func (c *pmiClient) Close() error {
	ctx, cancel := context.WithTimeout(context.Background(), pmiGrace)
	defer cancel()
	_, _ = c.call(ctx, "finalize", "finalize_ack") // a busy launcher still reads it later
	return c.conn.Close()
}

var errRefused = errors.New("the launcher refuses")

// call sends a request, and returns the words of the next reply of a kind. Others answer requests that were given up.
func (c *pmiClient) call(ctx context.Context, request, kind string) (map[string]string, error) {
	command, _, _ := strings.Cut(request, " ") // the rest can be a secret
	defer c.interruptWith(ctx)()
	_, err := fmt.Fprintf(c.conn, "cmd=%s\n", request)
	var reply map[string]string
	for err == nil && reply["cmd"] != kind {
		reply, err = c.read()
	}
	if err != nil {
		return nil, fmt.Errorf("PMI %s: %w", command, cmp.Or(ctx.Err(), err))
	}
	if cmp.Or(reply["rc"], "0") != "0" || cmp.Or(reply["info"], "ok") != "ok" {
		return nil, fmt.Errorf("PMI %s: %w: %q", command, errRefused, cmp.Or(reply["msg"], reply["info"], reply["rc"]))
	}
	return reply, nil
}

// interruptWith has the end of ctx interrupt the connection, until the result is called.
func (c *pmiClient) interruptWith(ctx context.Context) (undo func()) {
	interrupted := make(chan struct{})
	stop := context.AfterFunc(ctx, func() {
		_ = c.conn.SetDeadline(time.Now())
		close(interrupted)
	})
	return func() {
		if !stop() {
			<-interrupted
			_ = c.conn.SetDeadline(time.Time{})
		}
	}
}

func (c *pmiClient) read() (map[string]string, error) {
	line, err := c.replies.ReadSlice('\n')
	words := map[string]string{}
	for word := range strings.FieldsSeq(string(line)) {
		key, value, _ := strings.Cut(word, "=")
		words[key] = value
	}
	return words, err
}
