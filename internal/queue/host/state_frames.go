package host

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
)

// A state file carries its contents in frames, so that a reader checks each piece before it acts on it, and needs memory for
// only one. Integers here are little-endian.
//
//	file    "weft queue state" version:32 frame...; the last frame is empty, and nothing follows it
//	frame   length:32 bytes checksum:32
//
// A checksum is the CRC-32C of all that comes before it in the file, apart from the other checksums. So a frame that is
// missing, repeated or out of place fails too.
const (
	stateMagic   = "weft queue state"
	stateVersion = 1
	maxFrame     = 1 << 20
)

func checksum(sum uint32, b []byte) uint32 {
	return crc32.Update(sum, crc32.MakeTable(crc32.Castagnoli), b)
}

// A frameWriter keeps its first error for close.
type frameWriter struct {
	to    io.Writer
	frame []byte // its length, and the bytes so far
	sum   uint32
	err   error
}

func newFrameWriter(to io.Writer) *frameWriter {
	header := binary.LittleEndian.AppendUint32([]byte(stateMagic), stateVersion)
	w := &frameWriter{to: to, frame: make([]byte, 4, 4+maxFrame+4), sum: checksum(0, header)}
	_, w.err = to.Write(header)
	return w
}

// write copies b before it computes the checksum, since a client can change the bytes of a pool at any time.
func (w *frameWriter) write(b []byte) {
	for len(b) > 0 && w.err == nil {
		n := min(len(b), 4+maxFrame-len(w.frame))
		w.frame, b = append(w.frame, b[:n]...), b[n:]
		if len(w.frame) == 4+maxFrame {
			w.flush()
		}
	}
}

func (w *frameWriter) flush() {
	if w.err != nil {
		return
	}
	binary.LittleEndian.PutUint32(w.frame, uint32(len(w.frame)-4))
	w.sum = checksum(w.sum, w.frame)
	_, w.err = w.to.Write(binary.LittleEndian.AppendUint32(w.frame, w.sum))
	w.frame = w.frame[:4]
}

func (w *frameWriter) close() error {
	if len(w.frame) > 4 {
		w.flush()
	}
	w.flush()
	return w.err
}

var errCutShort = damaged("it is cut short")

func damaged(how string) error { return errors.New("it is damaged: " + how) }

// A frameReader reads the contents of a state file. It gives io.EOF only at the end of a whole file.
type frameReader struct {
	from   io.Reader
	buffer []byte
	unread bytes.Reader // of the current frame
	offset int64        // of the next frame
	sum    uint32
}

func newFrameReader(from io.Reader) (*frameReader, error) {
	header, err := io.ReadAll(io.LimitReader(from, int64(len(stateMagic)+4)))
	switch {
	case err != nil:
		return nil, err
	case len(header) == 0:
		return nil, errors.New("it is empty; remove it to start without queues")
	case !bytes.HasPrefix(header, []byte(stateMagic)):
		return nil, errors.New("it is not a state file of Weft's queues, or its start is damaged")
	case len(header) < len(stateMagic)+4:
		return nil, errCutShort
	}
	if version := binary.LittleEndian.Uint32(header[len(stateMagic):]); version != stateVersion {
		return nil, fmt.Errorf("it has version %d, and this build reads version %d", version, stateVersion)
	}
	return &frameReader{from: from, offset: int64(len(header)), sum: checksum(0, header)}, nil
}

func (r *frameReader) Read(b []byte) (int, error) {
	if err := r.fill(); err != nil {
		return 0, err
	}
	return r.unread.Read(b)
}

func (r *frameReader) ReadByte() (byte, error) {
	if err := r.fill(); err != nil {
		return 0, err
	}
	return r.unread.ReadByte()
}

// fill reads the next frame if nothing is left of the current one.
func (r *frameReader) fill() error {
	if r.unread.Len() > 0 {
		return nil
	}
	b, err := r.read(4)
	if err != nil {
		return err
	}
	length := binary.LittleEndian.Uint32(b)
	if length > maxFrame {
		return damaged(fmt.Sprintf("the frame at byte %d has a wrong length", r.offset))
	}
	r.sum = checksum(r.sum, b)
	if b, err = r.read(int(length) + 4); err != nil {
		return err
	}
	r.sum = checksum(r.sum, b[:length])
	if binary.LittleEndian.Uint32(b[length:]) != r.sum {
		return damaged(fmt.Sprintf("the frame at byte %d has a wrong checksum", r.offset))
	}
	r.offset += 4 + int64(len(b))
	r.unread.Reset(b[:length])
	if length == 0 {
		return r.end()
	}
	return nil
}

// read returns bytes that are valid until the next call.
func (r *frameReader) read(n int) ([]byte, error) {
	if len(r.buffer) < n {
		r.buffer = make([]byte, n)
	}
	_, err := io.ReadFull(r.from, r.buffer[:n])
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		err = errCutShort
	}
	return r.buffer[:n], err
}

func (r *frameReader) end() error {
	_, err := io.ReadFull(r.from, make([]byte, 1))
	if err == nil {
		return damaged(fmt.Sprintf("more follows its end at byte %d", r.offset))
	}
	return err
}
