// Peer is one end of the exchanges in package compat. It is also compiled against the first release, so it may use
// only the standard library and that release's public API, except in files that the tag firstrelease leaves out.
//
// It prints its version, then its address unless it dials, and "done" once every check has passed. Then it waits for a
// line of input before it closes its domain, so that the other end can finish. A check that fails panics.
package main

import (
	"bufio"
	"context"
	"flag"
	"fmt"
	"os"
	"runtime/debug"
	"time"

	"github.com/weft/weft"
	"github.com/weft/weft/rdma"
)

// timeLimit turns a hang into a failure. It is shorter than the test's own limit, so that the stacks are printed.
const timeLimit = 45 * time.Second

var scenarios = map[string]func(context.Context, *end){
	"messages":    runMessages,
	"memory":      runMemory,
	"vectors":     runVectors,
	"streams":     runStreams,
	"queues":      runQueues,
	"later calls": runLaterCalls,
}

// An end is this process's side of a scenario.
type end struct {
	listenAddr string
	dialAddr   string // empty at the end that listens
	transport  string
	config     weft.Config
	domain     *weft.Domain
}

func (e *end) dials() bool { return e.dialAddr != "" }

func (e *end) checkTransport(info weft.PeerInfo) { equal("the transport", info.Transport, e.transport) }

func main() {
	var e end
	flag.StringVar(&e.listenAddr, "listen", "shm://", "the address to listen on")
	flag.StringVar(&e.dialAddr, "dial", "", "the other end's address; without it, the other end dials")
	flag.StringVar(&e.transport, "transport", "shm", "the transport that connections must use")
	secret := flag.String("secret", "", "the secret of both ends")
	name := flag.String("scenario", "messages", "messages, memory, vectors, streams, queues or later calls")
	flag.Parse()
	run, known := scenarios[*name]
	equal("the scenario is known", known, true)

	debug.SetTraceback("all")
	time.AfterFunc(timeLimit, func() { fail("not finished after %v", timeLimit) })
	fmt.Println(version())

	// The timeouts are long so that a busy machine does not fail the test.
	e.config = weft.Config{Secret: []byte(*secret), PeerTimeout: timeLimit, Linger: timeLimit}
	if e.transport == "rdma" {
		driver := must(rdma.New(nil))
		defer func() { check(driver.Close()) }()
		e.config.RDMA = driver
	}
	e.domain = must(weft.Open(&e.config))
	run(context.Background(), &e)
	fmt.Println("done")
	bufio.NewScanner(os.Stdin).Scan()
	check(e.domain.Close())
}

// version tells which library is linked in, by a method that was added after the first release.
func version() string {
	if _, ok := any((*weft.Domain)(nil)).(interface{ Context() context.Context }); ok {
		return "later code"
	}
	return "first release"
}
