//go:build linux

package main

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strconv"
)

// A card says where a worker listens. It is taken away before the worker ends, so that a peer can tell a failure that
// has a cause from one that has none.
type card struct {
	Incarnation uint64
	Spared      bool
	// By way: shared memory and TCP. Only the anchor has queues.
	Endpoint, Letterbox, Stream, Queues, RPC, GRPC [2]string
	Tickets                                        []byte // the key of its ticket machine
}

const (
	// anchor is the slot of the worker that hosts the queue.
	anchor = 0
	// spared is how many of the first slots are never killed. A kill ends a hang too, so one shows only between these.
	spared = 2
)

func cardPath(dir string, slot int) string { return filepath.Join(dir, strconv.Itoa(slot)) }

func (c card) publish(path string) error {
	text, err := json.Marshal(c)
	if err == nil {
		err = os.WriteFile(path+".new", text, 0o600)
	}
	if err != nil {
		return err
	}
	return os.Rename(path+".new", path)
}

func readCard(path string) (c card, ok bool) {
	text, err := os.ReadFile(path)
	return c, err == nil && json.Unmarshal(text, &c) == nil
}
