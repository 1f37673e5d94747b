package stream_test

import (
	"bytes"
	"errors"
	"io"
	"net"
	"os"
	"strconv"
	"strings"
	"testing"
	"testing/iotest"
	"time"

	"github.com/weft/weft"
	. "github.com/weft/weft/internal/testenv"
	"github.com/weft/weft/stream"
)

func TestTheRulesOfLoans(t *testing.T) {
	onEveryTransport(t, func(w *world) {
		c, s := w.pair()
		ErrorSays(w, c.Commit(0), "nothing is borrowed or reserved")
		ErrorSays(w, s.Release(0), "nothing is borrowed or reserved")
		ErrorIs(w, errorOf(c.Reserve(stream.MaxReserve+1)), weft.ErrOutOfRange)
		ErrorIs(w, errorOf(c.Reserve(-1)), weft.ErrOutOfRange)

		place := Must(c.Reserve(5000))
		copy(place, Pattern(2, 5000))
		ErrorSays(w, errorOf(c.Reserve(1)), "not yet committed")
		w.write(c, Pattern(1, 3000)) // it goes first, and leaves the reservation alone
		ErrorIs(w, c.Commit(5001), weft.ErrOutOfRange)
		NoError(w, c.Commit(4000))
		w.expect(s, Pattern(1, 3000))

		first := Must(s.Borrow())[0]
		ErrorSays(w, readError(s), "not yet released")
		ErrorSays(w, errorOf(s.Borrow()), "not yet released")
		ErrorIs(w, s.Release(4001), weft.ErrOutOfRange)
		NoError(w, s.Release(0))
		Equal(w, "the byte borrowed again", Must(s.Borrow())[0], first)
		NoError(w, s.Release(1))
		w.expect(s, Pattern(2, 4000)[1:])
	})
}

func TestALoanOutlivesTheOtherEndAndAClose(t *testing.T) {
	onEveryTransport(t, func(w *world) {
		p, s := w.spawn("write and wait")
		borrowed, reserved := Must(s.Borrow()), Must(s.Reserve(1000))
		p.Kill()
		NoError(w, s.Close())
		clear(reserved)
		Equal(w, "the borrowed bytes", bytes.HasPrefix(Pattern(1, parting), borrowed), true)
		ErrorIs(w, s.Release(1), net.ErrClosed)
		ErrorIs(w, s.Commit(1), net.ErrClosed)
		Eventually(w, "the link is unmapped", func() bool { return mappedLinks() == 0 })
	})
}

// A spy is a reader and a writer that counts the buffers which lie in shared memory.
type spy struct {
	io.ReadWriter
	calls, shared int
}

func (s *spy) note(p []byte) {
	if s.calls++; len(p) > 0 && InMapping(p, "/memfd:weft ") {
		s.shared++
	}
}

func (s *spy) Read(p []byte) (int, error)  { s.note(p); return s.ReadWriter.Read(p) }
func (s *spy) Write(p []byte) (int, error) { s.note(p); return s.ReadWriter.Write(p) }

func TestCopyNeedsNoBuffer(t *testing.T) {
	onEveryTransport(t, func(w *world) {
		c, s := w.pair()
		data, got := Pattern(1, 3<<20+1), new(bytes.Buffer)
		from, to := &spy{ReadWriter: bytes.NewBuffer(data)}, &spy{ReadWriter: got}
		sending := Go(func() error { return errors.Join(errorOf(io.Copy(c, from)), c.CloseWrite()) })
		Equal(w, "the bytes copied", Must(io.Copy(to, s)), int64(len(data)))
		NoError(w, Await(w, sending))
		Equal(w, "they are those sent", bytes.Equal(got.Bytes(), data), true)
		for _, end := range []*spy{from, to} {
			Equal(w, "every buffer is the link's own", end.shared == end.calls, w.transport == "shm")
		}
	})
}

func TestCopyReportsTheErrorsOfBothSides(t *testing.T) {
	onEveryTransport(t, func(w *world) {
		c, s := w.pair()
		broken := errors.New("broken")
		n, err := c.ReadFrom(io.MultiReader(strings.NewReader("some"), iotest.ErrReader(broken)))
		Equal(w, "the bytes and the error", n == 4 && errors.Is(err, broken), true)
		Equal(w, "the bytes that come with the end", Must(c.ReadFrom(iotest.DataErrReader(strings.NewReader("more")))), 4)

		r, failing := io.Pipe()
		NoError(w, r.CloseWithError(broken))
		ErrorIs(w, errorOf(s.WriteTo(failing)), broken)
		w.expect(s, []byte("somemore"))

		// A reader that blocks keeps neither a Write nor Close waiting.
		r, feed := io.Pipe()
		copying := Go(func() error { return errorOf(c.ReadFrom(r)) })
		Must(feed.Write(nil))
		w.write(c, Pattern(1, 5000))
		w.expect(s, Pattern(1, 5000))
		NoError(w, c.Close())
		Equal(w, "the error at the end", readError(s), io.EOF)
		go func() { _, _ = feed.Write([]byte("late")) }()
		ErrorIs(w, Await(w, copying), net.ErrClosed)
		NoError(w, feed.Close())
	})
}

func TestACopyThatIsOutOfTimeTakesNothingFromItsReader(t *testing.T) {
	onEveryTransport(t, func(w *world) {
		c, s := w.pair()
		r := strings.NewReader("all")
		NoError(w, c.SetWriteDeadline(time.Unix(1, 0)))
		ErrorIs(w, errorOf(c.ReadFrom(r)), os.ErrDeadlineExceeded)
		NoError(w, c.SetWriteDeadline(time.Time{}))
		Equal(w, "the bytes copied afterwards", Must(c.ReadFrom(r)), 3)
		w.expect(s, []byte("all"))
	})
}

// sharedKiB returns how much shared memory this process has touched.
func sharedKiB() int {
	_, rest, _ := strings.Cut(string(Must(os.ReadFile("/proc/self/status"))), "RssShmem:")
	return Must(strconv.Atoi(strings.Fields(rest)[0]))
}

func TestAnIdleStreamGivesBackItsMemoryButNotAReservation(t *testing.T) {
	onEveryTransport(t, func(w *world) {
		if w.name != "shm name" {
			w.Skip("this is about shared memory")
		}
		c, s := w.pair()
		Eventually(w, "the link has filled", func() bool {
			w.write(c, make([]byte, parting))
			w.expect(s, make([]byte, parting))
			return sharedKiB() > 1<<10
		})
		copy(Must(c.Reserve(stream.MaxReserve)), Pattern(1, stream.MaxReserve))
		Eventually(w, "its pages are freed", func() bool { return sharedKiB() < 1<<9 })
		NoError(w, c.Commit(stream.MaxReserve))
		w.expect(s, Pattern(1, stream.MaxReserve))
	})
}
