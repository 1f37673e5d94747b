package main

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/weft/weft"
	"github.com/weft/weft/rpc"
)

// list takes a prefix, and returns the names that have it.
var list = rpc.Method[string, []string]{Name: "list"}

// A store keeps blocks in memory. A block never changes once it is there.
type store struct {
	mu     sync.RWMutex
	blocks map[string][]byte
}

func listen(d *weft.Domain, addr string) (*rpc.Server, *weft.Listener, error) {
	server, err := rpc.NewServer(d, nil)
	if err != nil {
		return nil, nil, err
	}
	s := &store{blocks: map[string][]byte{}}
	server.Handle("put", s.put)
	server.Handle("get", s.get)
	list.Handle(server, s.list)
	l, err := server.Listen(addr)
	return server, l, err
}

func (s *store) put(ctx context.Context, r *rpc.Request) error {
	block := make([]byte, r.Len)
	if err := r.ReadBody(ctx, block); err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.blocks[string(r.Header)] = block
	return nil
}

func (s *store) get(ctx context.Context, r *rpc.Request) error {
	s.mu.RLock()
	block, ok := s.blocks[string(r.Header)]
	s.mu.RUnlock()
	if !ok {
		return fmt.Errorf("block %q: %w", r.Header, rpc.NotFound)
	}
	return r.Reply(ctx, rpc.Message{Body: block})
}

func (s *store) list(_ context.Context, prefix string) (names []string, _ error) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	for name := range s.blocks {
		if strings.HasPrefix(name, prefix) {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names, nil
}
