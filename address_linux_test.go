package weft_test

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	. "github.com/weft/weft/internal/testenv"
)

func TestABadAddressShowsAGoodOne(t *testing.T) {
	e := newEndpoint(t, nil)
	for addr, cause := range map[string]string{
		"":                                   "no transport",
		"name":                               "no transport",
		"/run/x.sock":                        "no transport",
		"shm:name":                           "no transport",
		"shm:/run/x.sock":                    "no transport",
		"unix:///run/x.sock":                 `no transport "unix"`,
		"shm://dir/x.sock":                   "no slash",
		"shm://two words":                    "no spaces",
		"shm://a\x00b":                       "control character",
		"shm:///a\nb":                        "control character",
		"shm://\xff":                         "UTF-8",
		"shm:///run/":                        "no file",
		"shm://" + strings.Repeat("n", 101):  "101 bytes, and the limit is 100",
		"shm:///" + strings.Repeat("p", 107): "108 bytes, and the limit is 107",
		"tcp://127.0.0.1":                    "needs a host and a port",
		"tcp://::1:80":                       "in brackets",
		"tcp://a b:80":                       "needs a host and a port",
		"127.0.0.1:65536":                    "no host:port",
	} {
		_, err := e.Listen(addr)
		ErrorSays(t, err, cause, "shm://name")
		_, err = e.Dial(t.Context(), addr)
		ErrorSays(t, err, cause, "shm://name")
	}
	_, err := e.Dial(t.Context(), "shm://")
	ErrorSays(t, err, "only a listener", "shm://name")
	_, err = e.Dial(t.Context(), "127.0.0.1:0")
	ErrorSays(t, err, "only a listener", "port 0")
	_, err = e.Listen("shm://" + publicDir(t) + "/missing/x.sock")
	ErrorIs(t, err, fs.ErrNotExist)
}

func TestTheLongestAddressesAreNotCutShort(t *testing.T) {
	for _, length := range []struct {
		start string
		limit int
	}{{fmt.Sprint("é", rand.Uint64()), 100}, {publicDir(t) + "/", 107}} {
		stem := "shm://" + length.start + strings.Repeat("x", length.limit-len(length.start)-1)
		Equal(t, "the address", echoServer(t, nil, stem+"a"), stem+"a")
		e := newEndpoint(t, nil)
		NoError(t, exchange(Context(t), e, stem+"a"))
		ErrorSays(t, exchange(Context(t), e, stem+"b"), "nobody listens")
		ErrorSays(t, exchange(Context(t), e, stem), "nobody listens")
	}
}

func staleSocket(t *testing.T, path string) {
	l := Must(net.ListenUnix("unix", &net.UnixAddr{Name: path}))
	l.SetUnlinkOnClose(false)
	NoError(t, l.Close())
}

func TestOnlyAStaleSocketIsReplaced(t *testing.T) {
	dir, e := publicDir(t), newEndpoint(t, nil)
	staleSocket(t, dir+"/stale")
	datagrams := Must(net.ListenUnixgram("unixgram", &net.UnixAddr{Name: dir + "/datagrams"}))
	defer func() { NoError(t, datagrams.Close()) }()
	NoError(t, errors.Join(os.WriteFile(dir+"/file", []byte("precious"), 0o600), os.Mkdir(dir+"/dir", 0o700),
		unix.Mkfifo(dir+"/fifo", 0o600), os.Symlink(dir+"/stale", dir+"/link"), os.Symlink(dir+"/nothing", dir+"/dangling")))
	for _, name := range []string{"file", "dir", "fifo", "link", "dangling", "datagrams"} {
		before := Must(os.Lstat(dir + "/" + name))
		_, err := e.Listen("shm://" + dir + "/" + name)
		ErrorIs(t, err, syscall.EADDRINUSE)
		Equal(t, name+" is still there", os.SameFile(before, Must(os.Lstat(dir+"/"+name))), true)
	}

	l := Must(e.Listen("shm://" + dir + "/stale"))
	Equal(t, "the mode", Must(os.Stat(dir+"/stale")).Mode().Perm(), 0o600)
	NoError(t, l.Close())
	_, err := os.Lstat(dir + "/stale")
	ErrorIs(t, err, fs.ErrNotExist)

	l = Must(e.Listen("shm://" + dir + "/stale"))
	NoError(t, errors.Join(os.Rename(dir+"/file", dir+"/stale"), l.Close()))
	Equal(t, "the file that took the socket's place", string(Must(os.ReadFile(dir+"/stale"))), "precious")
}

func TestOneOfSeveralListenersWinsAStaleSocket(t *testing.T) {
	dir, e := publicDir(t), newEndpoint(t, nil)
	for round := range 50 {
		path := fmt.Sprint(dir, "/", round)
		staleSocket(t, path)
		var winners atomic.Int32
		var racers sync.WaitGroup
		for range 4 {
			racers.Go(func() {
				if _, err := e.Listen("shm://" + path); err == nil {
					winners.Add(1)
				}
			})
		}
		racers.Wait()
		Equal(t, "winners", winners.Load(), 1)
	}
}

func TestCloseThenListenWhileStartingChildren(t *testing.T) {
	var children atomic.Int32
	var starters sync.WaitGroup
	defer starters.Wait()
	ctx, stop := context.WithCancel(Context(t))
	defer stop()
	for range 2 {
		starters.Go(func() {
			for ; ctx.Err() == nil; children.Add(1) {
				_ = exec.CommandContext(ctx, "/bin/sh", "-c", ":").Run() // what matters is the fork
			}
		})
	}
	e := newEndpoint(t, nil)
	addrs := []string{fmt.Sprint("shm://again", rand.Uint64()), "shm://" + publicDir(t) + "/s"}
	for i := 0; i < 1000 || children.Load() < 200; i++ {
		l, err := e.Listen(addrs[i%2])
		NoError(t, errors.Join(err, ctx.Err()))
		NoError(t, l.Close())
	}
}
