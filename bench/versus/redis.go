//go:build linux

package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
)

// startRedis starts a server that keeps nothing on disk, on a Unix socket.
func startRedis(ctx context.Context) (socket string, stop func() error, err error) {
	dir, err := os.MkdirTemp("", "versus")
	if err != nil {
		return "", nil, err
	}
	socket = filepath.Join(dir, "redis.sock")
	cmd := exec.CommandContext(ctx, "redis-server", "--port", "0", "--unixsocket", socket, "--save", "", "--dir", dir)
	log, err := cmd.StdoutPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		return "", nil, errors.Join(err, os.RemoveAll(dir))
	}
	stop = func() error {
		_, _ = cmd.Process.Kill(), cmd.Wait()
		return os.RemoveAll(dir)
	}
	for lines := bufio.NewScanner(log); lines.Scan(); {
		if strings.Contains(strings.ToLower(lines.Text()), "ready to accept connections") {
			return socket, stop, nil
		}
	}
	return "", nil, errors.Join(errors.New("redis-server did not start"), stop())
}

// A redisList is a pipe with the least that Redis needs: one command for a put, one for a get, and no acknowledgement.
type redisList struct {
	conn       net.Conn
	replies    *bufio.Reader
	push, pop  [][]byte
	out, value []byte
}

func dialRedis(ctx context.Context, socket string, batch int) (items, receipts pipe, err error) {
	conn, err := net.Dial("unix", socket)
	if err != nil {
		return nil, nil, err
	}
	context.AfterFunc(ctx, func() { _ = conn.Close() })
	replies := bufio.NewReaderSize(conn, 64<<10)
	list := func(name string, batch int) pipe {
		pop := "BLPOP " + name + " 0"
		if batch > 1 {
			pop = fmt.Sprintf("BLMPOP 0 1 %s LEFT COUNT %d", name, batch)
		}
		return &redisList{conn: conn, replies: replies, push: words("RPUSH " + name), pop: words(pop)}
	}
	return list("items", batch), list("receipts", 1), nil
}

func words(command string) (all [][]byte) {
	for word := range strings.FieldsSeq(command) {
		all = append(all, []byte(word))
	}
	return all
}

func (l *redisList) put(_ context.Context, items [][]byte) error {
	l.push = append(l.push[:2], items...)
	return l.call(l.push, nil)
}

func (l *redisList) get(_ context.Context, see func([]byte)) error {
	name := true // the list's comes first
	return l.call(l.pop, func(value []byte) {
		if !name {
			see(value)
		}
		name = false
	})
}

func (l *redisList) call(command [][]byte, see func([]byte)) error {
	out := append(strconv.AppendInt(append(l.out[:0], '*'), int64(len(command)), 10), "\r\n"...)
	for _, word := range command {
		out = append(strconv.AppendInt(append(out, '$'), int64(len(word)), 10), "\r\n"...)
		out = append(append(out, word...), "\r\n"...)
	}
	l.out = out
	if _, err := l.conn.Write(out); err != nil {
		return err
	}
	return l.read(see)
}

// read reads one reply, and shows see the strings in it.
func (l *redisList) read(see func([]byte)) error {
	for left := 1; left > 0; left-- {
		line, err := l.replies.ReadSlice('\n')
		if err != nil {
			return err
		}
		n, err := strconv.Atoi(string(line[1 : len(line)-2]))
		switch {
		case err != nil || n < 0:
			return fmt.Errorf("redis-server says %q", line)
		case line[0] == '*':
			left += n
		case line[0] == '$':
			l.value = append(l.value[:0], make([]byte, n+2)...)
			if _, err := io.ReadFull(l.replies, l.value); err != nil {
				return err
			}
			see(l.value[:n])
		}
	}
	return nil
}
