package connect

import (
	"io"
	"testing"

	. "github.com/weft/weft/internal/testenv"
)

// Every later build must go on speaking this.
func TestTheProofsOfVersion1(t *testing.T) {
	talk := newTranscript(nil, []byte("secret"), true)
	Must(io.WriteString(talk.sum, "the hellos so far"))
	SameBytes(t, "the dialler's", talk.proof(true), "c1d24a748ca853bb144de8c227048ec795c8fa1f6cc050c047ab96ff0752af54")
	SameBytes(t, "the listener's", talk.proof(false), "2b7bb61cc0115b3bbfe6c7da8504b7e1ff82709c7ca2364456d15e321486bcbc")
}
