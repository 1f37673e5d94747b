package main

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc64"
	"hash/fnv"
	"iter"

	"github.com/weft/weft"
)

// The table is a hash table of fixed slots, with linear probing. A slot is all zeros, or:
//
//	| checksum of the rest u64 | key length u8 | value length u8 | key | value | zeros |
//
// A Get is not atomic, so a client may see a slot half written. The checksum tells, and it reads again.
const (
	slotSize = 256
	header   = 10
	maxEntry = slotSize - header
)

type slot [slotSize]byte

var (
	checksums = crc64.MakeTable(crc64.ECMA)

	errNotFound = errors.New("no such key")
)

func newSlot(key, value string) (s slot) {
	s[8], s[9] = byte(len(key)), byte(len(value))
	copy(s[header:], key+value)
	binary.LittleEndian.PutUint64(s[:], crc64.Checksum(s[8:], checksums))
	return s
}

func (s *slot) empty() bool { return *s == slot{} }

func (s *slot) whole() bool {
	return binary.LittleEndian.Uint64(s[:]) == crc64.Checksum(s[8:], checksums) && int(s[8])+int(s[9]) <= maxEntry
}

func (s *slot) key() []byte   { return s[header:][:s[8]] }
func (s *slot) value() []byte { return s[header+int(s[8]):][:s[9]] }

// probe yields the offsets at which a key may be in a table of size bytes, in order.
func probe(key string, size int64) iter.Seq[int64] {
	hash := fnv.New32a()
	_, _ = hash.Write([]byte(key)) // it never fails
	first, slots := int64(hash.Sum32()), size/slotSize
	return func(yield func(int64) bool) {
		for i := range slots {
			if !yield((first + i) % slots * slotSize) {
				return
			}
		}
	}
}

// set is the owner's side: plain writes to its own memory, by one goroutine.
func set(table []byte, key, value string) error {
	if len(key)+len(value) > maxEntry {
		return fmt.Errorf("a key and its value have at most %d bytes", maxEntry)
	}
	for off := range probe(key, int64(len(table))) {
		if s := (*slot)(table[off:]); s.empty() || string(s.key()) == key {
			*s = newSlot(key, value)
			return nil
		}
	}
	return errors.New("the table is full")
}

// lookup is the client's side: usually one Get, of which the owner's program knows nothing.
func lookup(ctx context.Context, table *weft.Remote, key string) ([]byte, error) {
	var s slot
	for off := range probe(key, table.Size()) {
		if err := s.read(ctx, table, off); err != nil {
			return nil, err
		}
		if s.empty() {
			break
		}
		if string(s.key()) == key {
			return bytes.Clone(s.value()), nil
		}
	}
	return nil, errNotFound
}

func (s *slot) read(ctx context.Context, table *weft.Remote, off int64) error {
	for {
		if err := table.Get(ctx, off, s[:]); err != nil || s.empty() || s.whole() {
			return err
		}
	}
}
