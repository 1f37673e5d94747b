//go:build linux

// Command soak has many processes use messages, pools, remote memory, files, atomics, streams, queues, rpc and gRPC
// on each other, over shared memory and TCP, while they are killed and stopped and their calls are cancelled and closed.
// It fails if anything is lost, torn or repeated, if a call hangs or fails without a cause, or if memory grows.
//
// The seed fixes what each process chooses to do, but not how those choices interleave.
package main

import (
	"flag"
	"fmt"
	"os"
	"time"
)

var (
	duration = flag.Duration("duration", time.Minute, "how long to go on")
	seed     = flag.Uint64("seed", 1, "the seed of all choices")
	workers  = flag.Int("workers", 6, "how many processes run at a time, at least 3")

	directory   = flag.String("worker-of", "", "be a worker, with the cards of the others in this `directory`")
	slot        = flag.Int("slot", 0, "the place of that worker")
	incarnation = flag.Uint64("incarnation", 0, "the number of that worker")
)

func main() {
	flag.Parse()
	run := supervise
	if *directory != "" {
		run = work
	}
	if err := run(); err != nil {
		fmt.Fprintln(os.Stderr, "soak:", err)
		os.Exit(1)
	}
}
