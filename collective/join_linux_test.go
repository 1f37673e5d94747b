package collective_test

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"syscall"
	"testing"
	"time"

	"github.com/weft/weft"
	"github.com/weft/weft/collective"
	. "github.com/weft/weft/internal/testenv"
)

// joinAndWork is the whole life of a rank.
func joinAndWork(ctx context.Context, cfg *collective.Config) error {
	g, err := collective.Join(ctx, cfg)
	if err != nil {
		return err
	}
	return errors.Join(works(ctx, g), g.Close())
}

func TestAProcessWithoutALauncherIsAJobOfOne(t *testing.T) {
	g := Must(collective.Join(Context(t), nil))
	Equal(t, "its rank and size", [2]int{g.Rank(), g.Size()}, [2]int{0, 1})
	NoError(t, errors.Join(works(Context(t), g), g.Close()))
}

func TestJobsOnOneHostNeverMix(t *testing.T) {
	if transports[0] != "shm" {
		t.Skip("there is no shared memory")
	}
	names := []string{rand.Text(), rand.Text(), rand.Text()}
	NoError(t, errors.Join(together(9, func(i int) error {
		for range 5 { // a name can be used again at once
			g, err := collective.Join(Context(t), &collective.Config{Job: names[i/3], Rank: i % 3, Size: 3})
			if err != nil {
				return err
			}
			sum := []int32{int32(i)}
			if err := errors.Join(collective.AllReduce(Context(t), g, weft.OpSum, sum, sum), g.Close()); err != nil || int(sum[0]) != i/3*9+3 {
				return errors.Join(err, fmt.Errorf("process %d has the sum %d", i, sum))
			}
		}
		return nil
	})...))
}

func TestARankOfAnotherJobIsTurnedAwayAndDoesNoHarm(t *testing.T) {
	addr, ctx := freePort(), Context(t)
	join := func(job string, rank int) error {
		return joinAndWork(ctx, &collective.Config{Job: job, Addr: addr, Rank: rank, Size: 2})
	}
	first := Go(func() error { return join("ours", 0) })
	ErrorSays(t, join("theirs", 1), "rank 0 of another job")
	ErrorSays(t, join("theirs", 0), "address already in use")
	NoError(t, join("ours", 1))
	NoError(t, Await(t, first))
}

func TestRanksThatNeverArriveAreNamedAtAllOthers(t *testing.T) {
	for impatient := range 2 {
		addr := newAddr()
		for rank, err := range together(2, func(rank int) error {
			ctx := Context(t)
			if rank == impatient {
				var cancel context.CancelFunc
				ctx, cancel = context.WithTimeout(ctx, time.Second)
				defer cancel()
			}
			return joinAndWork(ctx, &collective.Config{Addr: addr, Rank: rank, Size: 4})
		}) {
			ErrorSays(t, err, "ranks 2 and 3 have not arrived")
			Equal(t, "it is the rank's own deadline", errors.Is(err, context.DeadlineExceeded), rank == impatient)
		}
	}
	ErrorSays(t, joinAndWork(Briefly(t), &collective.Config{Addr: newAddr(), Rank: 1, Size: 2}), "rank 0 has not arrived")
	ErrorSays(t, joinAndWork(Briefly(t), &collective.Config{Addr: newAddr(), Size: 100}), "ranks 1, 2, ", ", 16 and 83 more have")
}

func TestRanksThatDisagreeOnTheJobAreTold(t *testing.T) {
	for says, ranks := range map[string][][2]int{
		"rank 0 counts 2 ranks, and rank 1 counts 3": {{0, 2}, {1, 3}},
		"two processes have rank 1":                  {{0, 3}, {1, 3}, {1, 3}},
	} {
		addr := newAddr()
		for _, err := range together(len(ranks), func(i int) error {
			return joinAndWork(Context(t), &collective.Config{Addr: addr, Rank: ranks[i][0], Size: ranks[i][1]})
		}) {
			ErrorSays(t, err, says)
		}
	}
}

func TestARankWithAnotherSecretIsRefused(t *testing.T) {
	addr := freePort()
	join := func(secret string, rank int) error {
		return joinAndWork(Context(t), &collective.Config{Config: weft.Config{Secret: []byte(secret)}, Addr: addr, Rank: rank, Size: 2})
	}
	first := Go(func() error { return join("right", 0) })
	ErrorIs(t, join("wrong", 1), weft.ErrDenied)
	NoError(t, errors.Join(join("right", 1), Await(t, first)))
}

func TestAJobThatCannotFormSaysWhatToSetAtOnce(t *testing.T) {
	for says, cfg := range map[string]*collective.Config{
		"Config has rank 2 of 2":      {Rank: 2, Size: 2},
		"Config has rank 1 of 0":      {Rank: 1},
		"a job has 1 to 65536 ranks":  {Size: 1 << 20},
		"set WEFT_ADDR":               {Rank: 1, Size: 2},
		"set WEFT_SECRET":             {Rank: 1, Size: 2, Addr: "192.0.2.1:7000"},
		"neither host:port nor shm":   {Rank: 1, Size: 2, Addr: "localhost"},
		`"localhost:0", which is nei`: {Size: 2, Addr: "localhost:0"},
	} {
		ErrorSays(t, joinAndWork(Context(t), cfg), says)
	}
	for says, env := range map[string]map[string]string{
		`WEFT_SIZE is "": set it to a number from 1 to 65536`: {"JOB_COMPLETION_INDEX": "3"},
		`WEFT_RANK is "4": set it to a number from 0 to 3`:    {"WEFT_RANK": "4", "WEFT_SIZE": "4"},
		"set WEFT_ADDR, or": {"OMPI_COMM_WORLD_RANK": "1", "OMPI_COMM_WORLD_SIZE": "2", "OMPI_COMM_WORLD_LOCAL_SIZE": "1"},
		"set WEFT_SECRET to": {
			"SLURM_PROCID": "0", "SLURM_STEP_NUM_TASKS": "2", "SLURM_JOB_ID": "1", "SLURM_STEP_ID": "0", "SLURM_STEP_NODELIST": "192.0.2.[1-2]",
		},
	} {
		t.Run(says, func(t *testing.T) {
			for name, value := range env {
				t.Setenv(name, value)
			}
			ErrorSays(t, joinAndWork(Context(t), nil), says)
		})
	}
}

func init() {
	roles["first of two"] = func(args []string) {
		cfg := &collective.Config{Config: weft.Config{Insecure: true}, Size: 2, Host: args[0]}
		Must(0, joinAndWork(context.Background(), cfg))
	}
}

func TestRankZeroListensOnlyAtAnAddressThatItIsGiven(t *testing.T) {
	a, _ := TwoHosts(t)
	t.Setenv("WEFT_ADDR", a.IP+":7000")
	a.Start("first of two", "0.0.0.0")
	dial := func(host string) error {
		conn, err := On(a, func() (net.Conn, error) { return net.Dial("tcp", host+":7000") })
		if err == nil {
			err = conn.Close()
		}
		return err
	}
	Eventually(t, "it listens", func() bool { return dial(a.IP) == nil })
	ErrorIs(t, dial("127.0.0.1"), syscall.ECONNREFUSED)
}
