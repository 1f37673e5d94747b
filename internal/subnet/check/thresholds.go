package check

import (
	"fmt"
	"io"
	"strconv"
	"strings"

	"github.com/weft/weft/ib"
	"github.com/weft/weft/internal/subnet/topology"
)

// Thresholds has the greatest value of each counter that is no finding. An error counter that is absent has 0, and any other
// that is absent is not checked.
type Thresholds map[ib.Counter]uint64

func (t Thresholds) of(c ib.Counter) (limit uint64, checked bool) {
	limit, named := t[c]
	return limit, named || c.IsError()
}

// ReadThresholds reads the error_thresholds format of infiniband-diags: lines such as "SymbolErrorCounter=10", and comments
// from "#" on. As there, numbers are written as in C and the last line for a counter holds. Unlike there, an unknown name is an
// error, since a misspelt one would go unnoticed. name is for errors.
func ReadThresholds(name string, r io.Reader) (Thresholds, error) {
	t := Thresholds{}
	if err := topology.Lines(name, r, t.readLine); err != nil {
		return nil, err
	}
	return t, nil
}

func (t Thresholds) readLine(line string) error {
	line, _, _ = strings.Cut(line, "#")
	if line = strings.TrimSpace(line); line == "" {
		return nil
	}
	key, value, ok := strings.Cut(line, "=")
	if !ok {
		return fmt.Errorf("%.40q is not COUNTER=NUMBER, as in SymbolErrorCounter=10", line)
	}
	var c ib.Counter
	if err := c.UnmarshalText([]byte(strings.TrimSpace(key))); err != nil {
		return err
	}
	value = strings.TrimSpace(value)
	limit, err := strconv.ParseUint(value, 0, 64)
	if err != nil {
		return fmt.Errorf("the threshold of %v is %.40q, not a whole number such as 10 or 0xff that fits 64 bits", c, value)
	}
	t[c] = limit
	return nil
}
