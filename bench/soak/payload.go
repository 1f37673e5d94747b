//go:build linux

package main

import (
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

// seal returns two numbers, some random bytes, and a checksum.
func (d dice) seal(a, b uint64, limit int) []byte {
	p := make([]byte, envelope+d.size(limit-envelope))
	le.PutUint64(p, a)
	le.PutUint64(p[8:], b)
	d.fill(p[16 : len(p)-4])
	le.PutUint32(p[len(p)-4:], crc32.ChecksumIEEE(p[:len(p)-4]))
	return p
}

func unseal(p []byte) (a, b uint64, err error) {
	if len(p) < envelope || le.Uint32(p[len(p)-4:]) != crc32.ChecksumIEEE(p[:len(p)-4]) {
		return 0, 0, corrupt("%d bytes are torn", len(p))
	}
	return le.Uint64(p), le.Uint64(p[8:]), nil
}
