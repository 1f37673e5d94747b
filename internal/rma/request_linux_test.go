package rma

import (
	"io"
	"os"
	"testing"

	"github.com/weft/weft/internal/conn"
	"github.com/weft/weft/internal/errs"
	"github.com/weft/weft/internal/sys"
	. "github.com/weft/weft/internal/testenv"
	"github.com/weft/weft/internal/transport"
	"github.com/weft/weft/internal/wire"
)

type ringWithFile struct {
	transport.Ring
	file int
}

func (c ringWithFile) TakeFile() int { return c.file }

func TestTheFileOfAMalformedAnswerIsClosed(t *testing.T) {
	r, w, err := os.Pipe()
	NoError(t, err)
	defer func() { NoError(t, r.Close()) }()
	l := &Link[int]{conn: new(conn.Conn), ring: ringWithFile{file: Must(sys.Dup(w))}}
	NoError(t, w.Close())
	*l.requests.Push() = request[int]{op: &op[int]{remote: new(Remote[int])}, expect: wire.Attached}
	ErrorIs(t, l.Receive(wire.Header{Kind: wire.Attached, A: wire.WithFile}, []byte("no key")), errs.ErrProtocol)
	ErrorIs(t, Await(t, Go(func() error {
		_, err := r.Read(make([]byte, 1))
		return err
	})), io.EOF)
}
