package main

import (
	"context"
	"crypto/rand"
	"fmt"
	"strings"
	"testing"

	. "github.com/weft/weft/internal/testenv"
)

func TestMain(m *testing.M) {
	Main(m, map[string]Role{"rank": func([]string) {
		*steps, *batch = 1500, 256
		Must(0, run(context.Background()))
	}})
}

func start(t *testing.T, size int) (ranks []*Process) {
	job := rand.Text()
	for rank := range size {
		cmd := Command(t, "rank")
		cmd.Env = append(cmd.Env, "WEFT_JOB="+job, fmt.Sprint("WEFT_RANK=", rank), fmt.Sprint("WEFT_SIZE=", size))
		ranks = append(ranks, Run(t, cmd))
	}
	return ranks
}

func result(first *Process) (line string) {
	for line = first.Line(); strings.HasPrefix(line, "step"); {
		line = first.Line()
	}
	first.Wait()
	return line
}

func TestTheModelIsTheSameOnOneRankOnFourAndAfterADeath(t *testing.T) {
	alone := result(start(t, 1)[0])
	var hash string
	var right float64
	if _, err := fmt.Sscanf(alone, "model %s %f%% right", &hash, &right); err != nil || right < 90 {
		t.Fatalf("one rank ends with %q", alone)
	}
	Equal(t, "the result of four ranks", result(start(t, 4)[0]), alone)
	ranks := start(t, 4)
	ranks[0].Line() // training has begun
	ranks[2].Kill()
	Equal(t, "the result of the survivors", result(ranks[0]), alone)
}
