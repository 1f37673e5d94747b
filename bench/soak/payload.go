//go:build linux

package main

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
)

var le = binary.LittleEndian

// errCorrupt is wrapped by the errors that no kill or close excuses.
var errCorrupt = errors.New("data is wrong")

func corrupt(format string, args ...any) error {
	return fmt.Errorf("%w: %s", errCorrupt, fmt.Sprintf(format, args...))
}

const (
	envelope = 20 // two numbers and a checksum
	longest  = 2 << 20
)

// seal returns a payload of at most limit bytes.
func (d dice) seal(a, b uint64, limit int) []byte {
	return sealInto(make([]byte, envelope+d.size(limit-envelope)), a, b)
}

// sealInto fills p with two numbers, random bytes that follow from them and the length, and a checksum.
func sealInto(p []byte, a, b uint64) []byte {
	le.PutUint64(p, a)
	le.PutUint64(p[8:], b)
	newDice(a, b, uint64(len(p))).fill(p[16 : len(p)-4])
	le.PutUint32(p[len(p)-4:], crc32.ChecksumIEEE(p[:len(p)-4]))
	return p
}

// restore returns the payload that was truncated to start.
func restore(start []byte, length int) ([]byte, error) {
	p := sealInto(make([]byte, length), le.Uint64(start), le.Uint64(start[8:]))
	if !bytes.HasPrefix(p, start) {
		return nil, corrupt("the first %d of %d bytes are torn", len(start), length)
	}
	return p, nil
}

func unseal(p []byte) (a, b uint64, err error) {
	if len(p) < envelope || le.Uint32(p[len(p)-4:]) != crc32.ChecksumIEEE(p[:len(p)-4]) {
		return 0, 0, corrupt("%d bytes are torn", len(p))
	}
	return le.Uint64(p), le.Uint64(p[8:]), nil
}
