package perf

import (
	"fmt"
	"math"
	"strconv"
	"strings"
)

// A Size is a number of bytes.
type Size int64

// MaxSize is the longest message that a trial may use.
const MaxSize Size = min(8<<30, (math.MaxInt+1)/8)

var units = []struct {
	prefix string
	size   Size
}{{"G", 1 << 30}, {"M", 1 << 20}, {"K", 1 << 10}}

// ParseSize reads a size such as 64, 4K, 4KB or 1MiB. Every unit is a power of 1024.
func ParseSize(text string) (Size, error) { return ParseSizeUpTo(text, MaxSize) }

// ParseSizeUpTo is ParseSize for what is not a trial's.
func ParseSizeUpTo(text string, limit Size) (Size, error) {
	digits, unit := strings.TrimSuffix(strings.ToUpper(strings.TrimSpace(text)), "B"), Size(1)
	for _, u := range units {
		if rest, ok := strings.CutSuffix(strings.TrimSuffix(digits, "I"), u.prefix); ok {
			digits, unit = rest, u.size
			break
		}
	}
	n, err := strconv.ParseUint(strings.TrimSpace(digits), 10, 63)
	switch {
	case err != nil:
		return 0, fmt.Errorf("%q is not a size; write a whole number, as in 64, 4K or 1MiB", text)
	case Size(n) > limit/unit:
		return 0, fmt.Errorf("%q is over the limit of %v", text, limit)
	}
	return Size(n) * unit, nil
}

// String returns s in the largest unit that divides it.
func (s Size) String() string {
	for _, u := range units {
		if s != 0 && s%u.size == 0 {
			return fmt.Sprintf("%d %siB", s/u.size, u.prefix)
		}
	}
	return fmt.Sprintf("%d B", int64(s))
}
