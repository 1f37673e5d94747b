package collective_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/weft/weft"
	"github.com/weft/weft/collective"
	"github.com/weft/weft/internal/coll"
	"github.com/weft/weft/internal/colltest"
	. "github.com/weft/weft/internal/testenv"
)

func init() {
	// A rank with the arguments of configOf, or else from the environment, that does what it is told.
	roles["rank"] = func(args []string) {
		cfg := &collective.Config{Config: weft.Config{PeerTimeout: 2 * time.Second}}
		if len(args) > 0 {
			cfg = configOf(args[0], args[1], Must(strconv.Atoi(args[2])), Must(strconv.Atoi(args[3])))
		}
		ctx := context.Background()
		g := Must(collective.Join(ctx, cfg))
		jobRank := int32(g.Rank())
		for Say("joined"); ; {
			switch order := Hear(); order {
			case "work":
				Must(0, works(ctx, g))
				Say("working")
				Say(workUntilFailure(ctx, g).Error())
			case "barrier":
				Say(fmt.Sprint(g.Barrier(ctx)))
			case "exhaust":
				Must(0, syscall.Setrlimit(syscall.RLIMIT_NOFILE, &syscall.Rlimit{Cur: 8, Max: 8}))
			case "alltoall":
				Say(fmt.Sprint(check(ctx, g, colltest.Case{Kind: coll.AllToAll, Count: 1000})))
			case "shrink":
				Say("shrinking")
				g = Must(g.Shrink(ctx))
				ranks := make([]int32, g.Size())
				for collective.AllGather(ctx, g, ranks, []int32{jobRank}) != nil {
					g = Must(g.Shrink(ctx))
					ranks = make([]int32, g.Size())
				}
				Say(fmt.Sprint(ranks))
			}
		}
	}
}

func workUntilFailure(ctx context.Context, g *collective.Group) error {
	for cases := colltest.Cases(g.Size(), []int{1, 20000}, 1<<20); ; {
		for _, c := range cases {
			if err := check(ctx, g, c); err != nil {
				if e, ok := errors.AsType[*collective.RankError](err); ok && errors.Is(e, weft.ErrPeerLost) {
					return fmt.Errorf("lost %d", e.Rank)
				}
				return err
			}
		}
	}
}

func startRanks(t *testing.T, transport string, size int) (ranks []*Process) {
	addr := newAddr()
	for rank := range size {
		ranks = append(ranks, Start(t, "rank", transport, addr, strconv.Itoa(rank), strconv.Itoa(size)))
	}
	expect(ranks, "joined")
	return ranks
}

func tell(ranks []*Process, line string) {
	for _, p := range ranks {
		p.Tell(line)
	}
}

func expect(ranks []*Process, line string) {
	for _, p := range ranks {
		p.Expect(line)
	}
}

func without[T any](all []T, gone ...int) (rest []T) {
	for i, v := range all {
		if !slices.Contains(gone, i) {
			rest = append(rest, v)
		}
	}
	return rest
}

// shrinks checks that the ranks which are not gone form a group.
func shrinks(ranks []*Process, gone ...int) {
	numbers := make([]int, len(ranks))
	for i := range numbers {
		numbers[i] = i
	}
	survivors := without(ranks, gone...)
	tell(survivors, "shrink")
	expect(survivors, "shrinking")
	expect(survivors, fmt.Sprint(without(numbers, gone...)))
}

func killAtWork(ranks []*Process, victim int) {
	tell(ranks, "work")
	expect(ranks, "working")
	ranks[victim].Kill()
	expect(without(ranks, victim), fmt.Sprint("lost ", victim))
	shrinks(ranks, victim)
}

func TestADeadRankIsNamedAtAllOthersWhichGoOnWithoutIt(t *testing.T) {
	onEveryTransport(t, func(t *testing.T, transport string) {
		for _, victim := range []int{0, 3} {
			killAtWork(startRanks(t, transport, 5), victim)
		}
	})
}

// The second is a promise, and no measure of speed: this takes some milliseconds, and a rank that needs a timeout to notice takes 10 s.
func TestOnOneHostAFailureReachesAllRanksWithinASecond(t *testing.T) {
	if Repeated() {
		t.Skip("the ordinary run checks the time")
	}
	within := func(t *testing.T, failure string, f func()) {
		start := time.Now()
		f()
		if took := time.Since(start); took > time.Second {
			t.Errorf("%s has reached the other ranks after %v", failure, took)
		}
	}
	onEveryTransport(t, func(t *testing.T, transport string) {
		ranks := startRanks(t, transport, 4)
		tell(ranks, "work")
		expect(ranks, "working")
		within(t, "a death", func() {
			ranks[2].Kill()
			expect(without(ranks, 2), "lost 2")
		})

		groups := newJob(t, transport, 4)
		_, first := Asleep(t, groups[0].Barrier)
		_, second := Asleep(t, groups[1].Barrier)
		within(t, "the end of a context", func() {
			ErrorIs(t, groups[2].Barrier(Briefly(t)), context.DeadlineExceeded)
			blames(t, Await(t, first), 2)
			blames(t, Await(t, second), 2)
		})
	})
}

func TestARankThatDiesOnAnotherHostIsNamed(t *testing.T) {
	for _, victim := range []int{1, 2, 4} {
		ranks := startOnHosts(t, "aabbb", "rank")
		expect(ranks, "joined")
		killAtWork(ranks, victim)
	}
}

func TestAHostThatFallsSilentIsLeftOut(t *testing.T) {
	Long(t)
	a, b := TwoHosts(t)
	ranks := startOn(t, map[byte]*Host{'a': a, 'b': b}, "aabb", "rank")
	expect(ranks, "joined")
	tell(ranks, "work")
	expect(ranks, "working")
	a.Filter("drop")
	b.Filter("drop")
	for _, p := range ranks[2:] {
		if line := p.Line(); line != "lost 0" && line != "lost 1" {
			t.Fatalf("a rank says %q", line)
		}
	}
	shrinks(ranks, 0, 1)
}

func TestADeathEndsACollectiveWhileOtherRanksAreAwayOrStopped(t *testing.T) {
	onEveryTransport(t, func(t *testing.T, transport string) {
		ranks := startRanks(t, transport, 6)
		ranks[0].Stop()
		ranks[2].Tell("barrier")
		ranks[5].Kill()
		ErrorSays(t, errors.New(ranks[2].Line()), "Barrier: rank 5: ", "died")
		ranks[0].Continue()
		shrinks(ranks, 5)
	})
}

func TestSurvivorsAgreeThoughMoreDieWhileTheyShrink(t *testing.T) {
	onEveryTransport(t, func(t *testing.T, transport string) {
		r := rand.New(rand.NewPCG(1, 2))
		for round := range Rounds(12) {
			t.Run(strconv.Itoa(round), func(t *testing.T) {
				ranks, victims := startRanks(t, transport, 5), []int{0, 1 + r.IntN(2)}
				tell(ranks, "shrink")
				expect(ranks[:r.IntN(3)], "shrinking") // the deaths come at varying points
				for _, victim := range victims {
					ranks[victim].Kill()
				}
				survivors := without(ranks, victims...)
				for _, p := range survivors {
					p.Expect("shrinking")
				}
				shrinkUntil(t, survivors, fmt.Sprint(without([]int{0, 1, 2, 3, 4}, victims...)))
			})
		}
	})
}

// shrinkUntil expects the same group at all ranks, or one that still has victims, from which a further Shrink leads there.
func shrinkUntil(t *testing.T, survivors []*Process, want string) {
	lines := make(chan string, len(survivors))
	for _, p := range survivors {
		go func() {
			line := p.Line()
			if line != want && strings.HasPrefix(line, "[") {
				p.Tell("shrink")
				p.Line()
				line = p.Line()
			}
			lines <- line
		}()
	}
	for range survivors {
		Equal(t, "the survivors", Await(t, lines), want)
	}
}

func TestARankWhoseContextEndsIsNamedAndChoosesWhetherItStays(t *testing.T) {
	onEveryTransport(t, func(t *testing.T, transport string) {
		for _, stays := range []bool{true, false} {
			groups, ctx := newJob(t, transport, 4), Context(t)
			waiting := []<-chan error{Go(func() error { return works(ctx, groups[0]) }), Go(func() error { return works(ctx, groups[1]) })}
			err := works(Briefly(t), groups[2])
			blames(t, err, 2, "while waiting for rank")
			ErrorIs(t, err, context.DeadlineExceeded)
			for _, err := range []error{Await(t, waiting[0]), Await(t, waiting[1]), works(ctx, groups[3]), groups[0].Barrier(ctx)} {
				blames(t, err, 2, "its context has ended")
				Equal(t, "it passes for this rank's own deadline", errors.Is(err, context.DeadlineExceeded), false)
			}
			if !stays {
				NoError(t, groups[2].Close())
				groups = without(groups, 2)
			}
			all(t, groups, func(ctx context.Context, g *collective.Group) error {
				next, err := g.Shrink(ctx)
				if err != nil {
					return err
				}
				if next.Size() != len(groups) || groups[next.Rank()] != g || !errors.Is(g.Barrier(ctx), net.ErrClosed) {
					err = fmt.Errorf("rank %d has become %d of %d", g.Rank(), next.Rank(), next.Size())
				}
				return errors.Join(err, works(ctx, next), next.Close())
			})
		}
	})
}

func TestAContextThatHasEndedFailsEvenACollectiveThatNeedNotWait(t *testing.T) {
	onEveryTransport(t, func(t *testing.T, transport string) {
		groups := newJob(t, transport, 2)
		ended, cancel := context.WithCancel(Context(t))
		cancel()
		other := Go(func() error { return groups[1].Barrier(Context(t)) })
		ErrorIs(t, groups[0].Barrier(ended), context.Canceled)
		blames(t, Await(t, other), 0)
	})
}

func TestShrinkNamesTheRanksThatNeitherCallItNorLeave(t *testing.T) {
	groups := newJob(t, transports[0], 3)
	ctx, cancel := context.WithTimeout(Context(t), 200*time.Millisecond)
	defer cancel()
	_, err := groups[0].Shrink(ctx)
	ErrorSays(t, err, "ranks 1 and 2 have not arrived")
	ErrorIs(t, err, context.DeadlineExceeded)
}

func TestARankThatClosesLetsTheOthersFinishAndFailsTheirNextCall(t *testing.T) {
	onEveryTransport(t, func(t *testing.T, transport string) {
		for round := range Rounds(40) {
			groups := newJob(t, transport, 5)
			c := colltest.Case{Kind: colltest.Kinds[round%len(colltest.Kinds)], Count: 1 + 700*(round%4), Root: round % 5}
			all(t, groups, func(ctx context.Context, g *collective.Group) error {
				if err := check(ctx, g, c); err != nil || g.Rank() == 4 {
					return err
				}
				return errors.Join(g.Close(), g.Close())
			})
			ErrorSays(t, groups[4].Barrier(Context(t)), "it has closed the group")
			ErrorIs(t, groups[0].Barrier(Context(t)), net.ErrClosed)
		}
	})
}

func TestClosingTheGroupOrItsDomainEndsACollective(t *testing.T) {
	onEveryTransport(t, func(t *testing.T, transport string) {
		for _, closer := range []func(*collective.Group) error{(*collective.Group).Close, func(g *collective.Group) error { return g.Domain().Close() }} {
			groups := newJob(t, transport, 3)
			_, first := Asleep(t, groups[0].Barrier)
			_, second := Asleep(t, groups[1].Barrier)
			ErrorSays(t, groups[0].Barrier(Context(t)), "another goroutine is in a collective")
			NoError(t, closer(groups[0]))
			ErrorIs(t, Await(t, first), net.ErrClosed)
			blames(t, Await(t, second), 0, "it has closed the group")
		}
	})
}

// Under the race detector, this also finds a buffer that is still in use when its call has returned.
func TestBuffersAreFreeWhenALongCollectiveHasFailed(t *testing.T) {
	onEveryTransport(t, func(t *testing.T, transport string) {
		for round := range Rounds(20) {
			groups := newJob(t, transport, 3)
			ctx, cancel := context.WithTimeout(Context(t), time.Duration(round)*300*time.Microsecond)
			contexts := []context.Context{Context(t), ctx, Context(t)}
			for _, err := range together(3, func(rank int) (err error) {
				buf := make([]byte, 3<<20)
				defer clear(buf)
				for err == nil {
					err = do(contexts[rank], groups[rank], &coll.Call{Kind: coll.AllReduce, Dst: buf, Src: buf})
				}
				return err
			}) {
				blames(t, err, 1)
			}
			cancel()
		}
	})
}

func TestARankThatGivesUpAtAnyPointOfSplitIsTheOneThatIsNamed(t *testing.T) {
	onEveryTransport(t, func(t *testing.T, transport string) {
		for round := range Rounds(24) {
			groups, impatient := newJob(t, transport, 4), round%4
			ctx, cancel := context.WithTimeout(Context(t), time.Duration(round)*150*time.Microsecond)
			contexts := slices.Repeat([]context.Context{Context(t)}, 4)
			contexts[impatient] = ctx
			for _, err := range together(4, func(rank int) error {
				for {
					part, err := groups[rank].Split(contexts[rank], rank/3, 0)
					if err != nil {
						return err
					}
					_ = part.Close()
				}
			}) {
				blames(t, err, impatient, "context")
			}
			cancel()
			for _, g := range groups {
				NoError(t, g.Close())
			}
		}
	})
}

func TestCallsThatRaceWithCloseGetErrClosed(t *testing.T) {
	for round := range Rounds(40) {
		groups, ctx := newJob(t, transports[0], 2), Context(t)
		loop := func(g *collective.Group) <-chan error {
			return Go(func() (err error) {
				var part *collective.Group
				for ; err == nil; runtime.Gosched() {
					if round%2 == 0 {
						err = g.Barrier(ctx)
					} else if part, err = g.Split(ctx, 0, 0); err == nil {
						_ = part.Close()
					}
				}
				return err
			})
		}
		first, second := loop(groups[0]), loop(groups[1])
		NoError(t, errors.Join(together(2, func(int) error { return groups[0].Close() })...))
		ErrorIs(t, Await(t, first), net.ErrClosed)
		blames(t, Await(t, second), 0, "closed the group")
	}
}

func TestARankWithoutDescriptorsIsNamedInsteadOfThoseItCannotDial(t *testing.T) {
	ranks := startRanks(t, "tcp", 6)
	ranks[3].Tell("exhaust")
	tell(ranks, "alltoall")
	for _, p := range ranks {
		ErrorSays(t, errors.New(p.Line()), "rank 3: ")
	}
}

// The first AllToAll of a job has every rank dial most others, so the failure finds dials at every stage.
func TestRanksThatAreInterruptedWhileTheyDialAreNotBlamed(t *testing.T) {
	for round := range Rounds(24) {
		const size = 10
		groups, impatient := newJob(t, "tcp", size), round%size
		ctx, cancel := context.WithTimeout(Context(t), time.Duration(round+1)*250*time.Microsecond)
		contexts := slices.Repeat([]context.Context{Context(t)}, size)
		contexts[impatient] = ctx
		for _, err := range together(size, func(rank int) (err error) {
			for buf := make([]int32, 100*size); err == nil; {
				err = collective.AllToAll(contexts[rank], groups[rank], buf, buf)
			}
			if round%2 == 0 {
				_ = groups[rank].Close()
			}
			return err
		}) {
			blames(t, err, impatient, "context")
		}
		cancel()
		for _, g := range groups {
			NoError(t, g.Close())
		}
	}
}
