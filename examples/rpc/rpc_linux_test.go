package main

import (
	"bytes"
	"testing"

	"github.com/weft/weft"
	. "github.com/weft/weft/internal/testenv"
	"github.com/weft/weft/rpc"
)

func TestBlocksComeBackAsTheyWerePut(t *testing.T) {
	d := Must(weft.Open(nil))
	t.Cleanup(func() { NoError(t, d.Close()) })
	_, l, err := listen(d, "shm://")
	NoError(t, err)
	run := func(verb, name string, in []byte) (string, error) {
		var out bytes.Buffer
		err := call(d, verb, l.Addr().String(), name, bytes.NewReader(in), &out)
		return out.String(), err
	}
	for name, size := range map[string]int{"empty": 0, "short": 100, "shorter": 1, "long": 3 << 20} {
		block := Pattern(1, size)
		Must(run("put", name, block))
		Equal(t, "the block "+name+" is right", Must(run("get", name, nil)) == string(block), true)
	}
	Equal(t, "the list", Must(run("list", "sh", nil)), `["short" "shorter"]`+"\n")
	_, err = run("get", "missing", nil)
	ErrorIs(t, err, rpc.NotFound)
}
